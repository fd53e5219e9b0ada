package argo_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	"github.com/argoproj/argo-rollouts/rollout/trafficrouting/plugin/rpc"
	"github.com/argoproj/argo-rollouts/utils/plugin/types"
	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8stypes "k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
)

const hashLabel = v1alpha1.DefaultRolloutUniqueLabelKey

// host plays Argo for the Rollout web. Each test is an instance of its own, so that their plugins can run side by side.
// The revisions v1 and v2 have a pod each, and the Services web and web-canary select them.
type host struct {
	*scenario.World
	t       *testing.T
	rollout *v1alpha1.Rollout
	// kinds are those of the routes, each of which is named web.
	kinds []string

	args    []string
	logFile string
	command *exec.Cmd
	client  *goplugin.Client
	plugin  rpc.TrafficRouterPlugin
}

func newHost(t *testing.T, namespace string, kinds ...string) *host {
	t.Parallel()
	h := &host{World: scenario.NewWorld(t, cp.Platform(), namespace), t: t, kinds: kinds, logFile: filepath.Join(t.TempDir(), "log")}
	h.args = []string{"--kubeconfig", program.Kubeconfig, "--instance-id", namespace}
	h.pods("v1", 1)
	h.pods("v2", 1)
	h.point("web", "v1")
	h.point("web-canary", "v2")
	t.Cleanup(func() {
		h.kill()
		if log := h.log(); t.Failed() || strings.Contains(strings.ToLower(log), "forbidden") || strings.Contains(log, "CannotRead") {
			t.Errorf("the plugin's log:\n%s", log)
		}
	})
	return h
}

// routesTo writes the routes as their user would, over whatever is there.
func (h *host) routesTo(service string) {
	istio, gateway := scenario.Meshes()[0], scenario.Meshes()[1]
	for _, kind := range h.kinds {
		h.Create(map[string]string{
			"VirtualService": istio.Object("web", istio.Rule("all", "", service)),
			"HTTPRoute":      gateway.Object("web", gateway.Rule("all", "", service)),
			"Ingress":        scenario.Ingress("web", "", h.Namespace+"/="+service),
			"IngressRoute":   scenario.IngressRoute("web", scenario.TraefikRoute(`Host("`+h.Namespace+`")`, 0, service)),
		}[kind])
	}
}

func (h *host) pods(hash string, n int) {
	h.Must(cp.SetPods(h.Context(), h.Namespace, hash, map[string]string{"app": "web", hashLabel: hash}, n))
}

func (h *host) point(service, hash string) {
	h.Edit("Service", service, func(object kube.Tree) {
		jsontree.Map(object, "spec")["selector"] = kube.Tree{"app": "web", hashLabel: hash}
	})
	h.Must(cp.AwaitEndpoints(h.Context(), h.Namespace))
}

// spec writes the Rollout. canary, routing and settings are more fields for the strategy, its trafficRouting and the plugin.
func (h *host) spec(canary, routing, settings string) {
	var routes []string
	for _, kind := range h.kinds {
		routes = append(routes, "{kind: "+kind+", name: web}")
	}
	h.Create(fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: web, namespace: $NS, labels: {%s: $NS}},
	  spec: {replicas: 1, strategy: {canary: {trafficRouting: {plugins: {trafficshift/router: {settle: 1s, routes: [%s], %s}}, %s}, %s}}}}`,
		v1alpha1.LabelKeyControllerInstanceID, strings.Join(routes, ", "), settings, routing, canary))
	h.status("")
}

func (h *host) object() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: kube.Tree{
		"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "metadata": kube.Tree{"namespace": h.Namespace, "name": "web"},
	}}
}

// status merges some fields into the Rollout's status, and reads it back.
func (h *host) status(fields string) {
	patch, err := yaml.YAMLToJSON([]byte("status: {" + fields + "}"))
	h.Must(err)
	object := h.object()
	h.Must(cp.Client.Status().Patch(h.Context(), object, client.RawPatch(k8stypes.MergePatchType, patch)))
	data, err := object.MarshalJSON()
	h.Must(err)
	h.rollout = &v1alpha1.Rollout{}
	h.Must(json.Unmarshal(data, h.rollout))
}

func (h *host) deleteRollout() { h.Must(cp.Client.Delete(h.Context(), h.object())) }

func (h *host) start() {
	log, err := os.OpenFile(h.logFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	h.Must(err)
	h.t.Cleanup(func() { _ = log.Close() })
	h.command = exec.Command(program.Path, h.args...)
	h.client = goplugin.NewClient(&goplugin.ClientConfig{
		HandshakeConfig: goplugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "ARGO_ROLLOUTS_RPC_PLUGIN", MagicCookieValue: "trafficrouter"},
		Plugins:         goplugin.PluginSet{"RpcTrafficRouterPlugin": &rpc.RpcTrafficRouterPlugin{}},
		Cmd:             h.command, Stderr: log, Logger: hclog.NewNullLogger(),
	})
	connection, err := h.client.Client()
	h.Must(err)
	plugin, err := connection.Dispense("RpcTrafficRouterPlugin")
	h.Must(err)
	h.plugin = plugin.(rpc.TrafficRouterPlugin)
	h.Must(errorOf(h.plugin.InitPlugin()))
}

func (h *host) kill() {
	if h.command != nil {
		_ = h.command.Process.Kill() // It may be dead already.
		h.client.Kill()
	}
}

func (h *host) log() string {
	data, _ := os.ReadFile(h.logFile)
	return string(data)
}

func errorOf(reply types.RpcError) error {
	if reply.HasError() {
		return errors.New(reply.ErrorString)
	}
	return nil
}

// reconcile makes the calls of one of Argo's reconciles, and stores the weights if none fails.
func (h *host) reconcile(weight int32, experiments ...v1alpha1.WeightDestination) (verified bool, _ error) {
	rollout, status := h.rollout, h.rollout.Status
	var replies []func() types.RpcError
	if status.Abort || status.PromoteFull || status.StableRS == status.CurrentPodHash {
		replies = append(replies, func() types.RpcError { return h.plugin.RemoveManagedRoutes(rollout) })
	}
	if steps, at := rollout.Spec.Strategy.Canary.Steps, status.CurrentStepIndex; at != nil && int(*at) < len(steps) {
		if route := steps[*at].SetHeaderRoute; route != nil {
			replies = append(replies, func() types.RpcError { return h.plugin.SetHeaderRoute(rollout, route) })
		}
		if route := steps[*at].SetMirrorRoute; route != nil {
			replies = append(replies, func() types.RpcError { return h.plugin.SetMirrorRoute(rollout, route) })
		}
	}
	replies = append(replies,
		func() types.RpcError {
			return h.plugin.UpdateHash(rollout, status.CurrentPodHash, status.StableRS, experiments)
		},
		func() types.RpcError { return h.plugin.SetWeight(rollout, weight, experiments) },
		func() types.RpcError {
			answer, failure := h.plugin.VerifyWeight(rollout, weight, experiments)
			verified = answer == types.Verified
			return failure
		})
	for _, reply := range replies {
		if err := errorOf(reply()); err != nil {
			return false, err
		}
	}
	h.status(fmt.Sprintf("canary: {weights: {stable: {weight: 0, podTemplateHash: %s}, canary: {weight: %d, podTemplateHash: %s}}}", status.StableRS, weight, status.CurrentPodHash))
	return verified, nil
}

// reach reconciles until a weight is verified. At that moment the routes must be as wanted. It reports whether Argo was held.
func (h *host) reach(weight int32, want string, experiments ...v1alpha1.WeightDestination) (held bool) {
	h.Helper()
	h.Eventually("the weight is verified", func() bool {
		verified, err := h.reconcile(weight, experiments...)
		if err != nil && strings.Contains(err.Error(), "holding the Rollout") {
			held = true
			return false
		}
		h.Must(err)
		return verified
	})
	h.Check(h.where() == want, "it is verified, and requests go to %s, want %s", h.where(), want)
	return held
}

// await makes no call, and allows less time than Argo's retry takes.
func (h *host) await(want string, headers ...string) {
	h.Helper()
	for deadline := time.Now().Add(9 * time.Second); h.where(headers...) != want; time.Sleep(50 * time.Millisecond) {
		h.Check(time.Now().Before(deadline), "requests go to %s, want %s", h.where(headers...), want)
	}
}

// where says which Services or revisions get a request, such as "web=90 web-canary=10". If the routes disagree, it gives each answer.
func (h *host) where(headers ...string) string {
	request := scenario.Get("/", headers...)
	request.Host = h.Namespace
	var answers []string
	for _, kind := range h.kinds {
		var outcome meshsim.Outcome
		switch kind {
		case "VirtualService":
			outcome = meshsim.Istio(h.Get(kind, "web"), h.List("DestinationRule"), request)
		case "HTTPRoute":
			outcome = meshsim.Gateway(h.Get(kind, "web"), request)
		case "Ingress":
			outcome = meshsim.Nginx(h.List(kind), request)
		default:
			var err error
			outcome, err = meshsim.Traefik(slices.Concat(h.List(kind), h.List("TraefikService"), h.List("Middleware")), request)
			h.Must(err)
		}
		answer := spell(outcome.Destinations)
		if len(outcome.Mirrors) > 0 {
			answer += ", copied to " + spell(outcome.Mirrors)
		}
		answers = append(answers, answer)
	}
	return strings.Join(slices.Compact(answers), " | ")
}

func spell(destinations []meshsim.Destination) string {
	var words []string
	for _, d := range destinations {
		if d.MissingSubset {
			d.Service = "nowhere"
		}
		words = append(words, fmt.Sprintf("%s=%.4g", cmp.Or(d.Labels[hashLabel], d.Service), d.Percent))
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

// awaitNoClaims waits until no object of some kinds has one.
func (h *host) awaitNoClaims(kinds ...string) {
	h.Helper()
	h.Eventually("no claim is left", func() bool {
		return !slices.ContainsFunc(kinds, func(kind string) bool {
			return slices.ContainsFunc(h.List(kind), func(object kube.Tree) bool {
				return jsontree.Get(object, "metadata", "labels", ownership.ClaimedLabel) != nil
			})
		})
	})
}
