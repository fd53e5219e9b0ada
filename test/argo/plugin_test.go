package argo_test

import (
	"slices"

	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	"github.com/argoproj/argo-rollouts/utils/plugin/types"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
)

const (
	services   = "stableService: web, canaryService: web-canary, "
	headerStep = "{setHeaderRoute: {name: beta, match: [{headerName: x-beta, headerValue: {exact: always}}]}}"
	releasing  = "stableRS: v1, currentPodHash: v2, currentStepIndex: 0"
	bySubset   = "service: shared"
)

func everyKind() []string { return []string{"VirtualService", "HTTPRoute", "Ingress", "IngressRoute"} }

func TestEveryProviderAtOnceKeepsGoingWithoutArgo(t *testing.T) {
	h := newHost(t, "every-provider", everyKind()...)
	h.routesTo("web")
	h.spec(services+"steps: [{setWeight: 25}, "+headerStep+", {pause: {}}]", "", "")
	h.status(releasing)
	h.pods("v2", 0)
	h.start()
	verified, err := h.reconcile(25)
	h.Check(!verified && err == nil && h.where() == "web=100", "with no pods: %t, %v, %s", verified, err, h.where())
	h.pods("v2", 1)
	h.await("web-canary=25 web=75")
	h.reach(25, "web-canary=25 web=75")

	h.status("currentStepIndex: 1")
	h.Check(h.reach(25, "web-canary=25 web=75"), "Argo was not held for the header route")
	h.Check(h.where("x-beta", "always") == "web-canary=100", "the header leads to %s", h.where("x-beta", "always"))
	h.status("currentStepIndex: 2")
	h.reach(25, "web-canary=25 web=75")

	h.routesTo("web") // as when a manifest is applied again
	h.await("web-canary=25 web=75")
	h.await("web-canary=100", "x-beta", "always")

	h.pods("v2", 0)
	h.await("web=100")
	h.await("web=100", "x-beta", "always")
	verified, err = h.reconcile(25)
	h.Check(!verified && err == nil, "while diverted: %t, %v", verified, err)
	h.pods("v2", 1)
	h.await("web-canary=25 web=75")

	h.status("abort: true, currentStepIndex: 0")
	h.Must(errorOf(h.plugin.RemoveManagedRoutes(h.rollout))) // No other call follows while stable is short of pods.
	h.await("web-canary=25 web=75", "x-beta", "always")
	h.reach(0, "web=100")

	h.kinds = everyKind()[:2]
	h.spec(services, "", "")
	h.reach(0, "web=100")
	h.awaitNoClaims("Ingress", "IngressRoute", "TraefikService")
	h.Check(len(h.List("Ingress")) == 1 && len(h.List("IngressRoute")) == 1, "generated objects are left")
}

func TestStableKeepsItsShareUnlessTheRolloutSaysOtherwise(t *testing.T) {
	h := newHost(t, "divert", "HTTPRoute")
	h.routesTo("web")
	h.spec(services, "", "")
	h.status(releasing)
	h.start()
	h.reach(10, "web-canary=10 web=90")
	h.pods("v1", 0)
	h.Eventually("the plugin has noticed", func() bool { return strings.Contains(h.log(), "Emptied") })
	h.Check(h.where() == "web-canary=10 web=90", "requests go to %s", h.where())
	h.spec(services, "", "divert: anywhere")
	_, err := h.reconcile(10)
	h.Must(err)
	h.await("web-canary=100")
}

func TestVerifyWeightIsTrueOnlyWhenTrafficIsSo(t *testing.T) {
	h := newHost(t, "verify", "HTTPRoute")
	h.routesTo("web")
	h.spec(services, "", "")
	h.status(releasing)
	h.start()
	h.reach(10, "web-canary=10 web=90")
	expect := func(why string, weight int32, want types.RpcVerified) {
		t.Helper()
		got, failure := h.plugin.VerifyWeight(h.rollout, weight, nil)
		h.Check(got == want && !failure.HasError(), "%s: got %v, %v", why, got, failure)
	}
	expect("the weight that was set", 10, types.Verified)
	expect("another weight", 20, types.NotVerified)
	h.point("web-canary", "v1")
	expect("a canary Service that selects stable", 10, types.NotVerified)
	h.point("web-canary", "v2")
	h.point("web", "v2")
	expect("a stable Service that selects the canary", 10, types.NotVerified)
	h.point("web", "v1")
	h.kill()
	h.start()
	expect("after a restart", 10, types.Verified)
}

func TestSubsets(t *testing.T) {
	h := newHost(t, "subsets", "VirtualService")
	h.routesTo("shared")
	mirror := func(percentage int) string {
		return fmt.Sprintf("{setMirrorRoute: {name: copy, percentage: %d, match: [{method: {exact: GET}}]}}", percentage)
	}
	h.spec("scaleDownDelaySeconds: 0, steps: [{setWeight: 5}, "+mirror(20)+", "+mirror(0)+"]", "maxTrafficWeight: 1000", bySubset)
	h.status("currentPodHash: v1")
	h.start()
	h.Must(errorOf(h.plugin.SetWeight(h.rollout, 0, nil)))
	h.Check(h.where() == "shared=100", "with no stable revision, requests go to %s", h.where())
	h.status("stableRS: v1")
	h.reach(0, "v1=100")

	h.status(releasing)
	h.reach(5, "v1=99.5 v2=0.5")
	h.status("currentStepIndex: 1")
	h.reach(5, "v1=99.5 v2=0.5, copied to v2=20")
	h.status("currentStepIndex: 2")
	h.reach(5, "v1=99.5 v2=0.5")
	h.pods("trial", 1)
	h.reach(500, "trial=10 v1=40 v2=50", v1alpha1.WeightDestination{ServiceName: "web-trial", PodTemplateHash: "trial", Weight: 100})

	h.status("currentPodHash: v3, currentStepIndex: 0")
	h.Must(errorOf(h.plugin.RemoveManagedRoutes(h.rollout)))
	err := errorOf(h.plugin.SetWeight(h.rollout, 0, nil)) // Here Argo calls this before UpdateHash.
	h.Check(err != nil && strings.Contains(err.Error(), "holding the Rollout") && h.where() == "v1=100", "when v2 is superseded: %v, %s", err, h.where())
	h.reach(0, "v1=100")

	h.pods("v3", 1)
	h.status("stableRS: v3, currentStepIndex: 3") // promote --full
	h.Check(h.reach(0, "v3=100"), "Argo was not held until v1 had drained")
}

// With dynamicStableScale, stable has no pods at 100%, and gets some only if Argo's reconcile goes on.
func TestTheWayBackFromAllTrafficLetsArgoScaleStableUp(t *testing.T) {
	h := newHost(t, "dynamic", "VirtualService")
	h.routesTo("shared")
	h.spec("dynamicStableScale: true", "", bySubset)
	h.status(releasing)
	h.start()
	h.reach(100, "v2=100")
	h.status("currentPodHash: v1") // An undo, in which Argo calls SetWeight before UpdateHash.
	h.Must(errorOf(h.plugin.SetWeight(h.rollout, 100, nil)))
	h.Check(h.where() == "v2=100", "requests go to %s", h.where())

	h.status(releasing)
	h.pods("v1", 0)
	h.Must(errorOf(h.plugin.SetWeight(h.rollout, 80, nil)))

	h.pods("v2", 0)
	h.status("currentPodHash: v2, abort: true")
	h.Eventually("Argo is told that the weight cannot be verified", func() bool {
		answer, failure := h.plugin.VerifyWeight(h.rollout, 100, nil)
		return answer == types.NotImplemented && !failure.HasError()
	})
}

func TestARolloutDoesNotInheritTheGoalOfADeletedNamesake(t *testing.T) {
	h := newHost(t, "namesake", "VirtualService")
	h.routesTo("shared")
	h.spec("", "", bySubset)
	h.status(releasing)
	h.start()
	h.reach(50, "v1=50 v2=50")
	h.kill()
	h.deleteRollout()
	h.pods("v1", 0)
	h.pods("v2", 0)
	h.spec("", "", bySubset)
	h.status("stableRS: v3, currentPodHash: v3")
	h.pods("v3", 1)
	h.start()
	h.await("v3=100")
}

func TestPingPong(t *testing.T) {
	h := newHost(t, "ping-pong", everyKind()...)
	h.routesTo("web")
	h.spec("pingPong: {pingService: web, pongService: web-canary}", "", "")
	h.status(releasing + ", canary: {stablePingPong: ping}")
	h.start()
	h.reach(30, "web-canary=30 web=70")
	h.reach(100, "web-canary=100")
	h.status("stableRS: v2, canary: {stablePingPong: pong}")
	h.reach(0, "web-canary=100")
	h.pods("v1", 0)
	h.routesTo("web")
	h.await("web-canary=100")

	h.pods("v3", 1)
	h.point("web", "v3")
	h.status("currentPodHash: v3")
	h.reach(30, "web-canary=70 web=30")
	h.deleteRollout()
	h.awaitNoClaims(everyKind()...)
	h.Check(h.where() == "web-canary=100", "after the deletion, requests go to %s", h.where())
}

func TestPingPongPinsAStableServiceThatSelectsEveryRevision(t *testing.T) {
	h := newHost(t, "ping-pong-first", "HTTPRoute")
	h.routesTo("web")
	h.Edit("Service", "web", func(object kube.Tree) { jsontree.Map(object, "spec")["selector"] = kube.Tree{"app": "web"} })
	selectedHash := func() string { return jsontree.String(h.Get("Service", "web"), "spec", "selector", hashLabel) }
	h.spec("pingPong: {pingService: web, pongService: web-canary}", "", "")
	h.status(releasing + ", canary: {stablePingPong: ping}")
	h.start()
	h.reach(30, "web-canary=30 web=70")
	h.Check(selectedHash() == "v1", "stable selects the hash %q", selectedHash())
	h.status("stableRS: v2, canary: {stablePingPong: pong}")
	h.reach(0, "web-canary=100")
	h.Check(selectedHash() == "", "the pin on %q has outlasted the release", selectedHash())
}

func TestAWrongSettingIsNamedAndBlocksNoWayOut(t *testing.T) {
	h := newHost(t, "wrong-setting", "HTTPRoute")
	h.args = append(h.args, "--namespace", h.Namespace)
	h.routesTo("web")
	h.spec(services, "", "")
	h.status(releasing)
	h.start()
	h.reach(10, "web-canary=10 web=90")
	h.spec(services, "", "setle: 1s")
	_, err := h.reconcile(50)
	h.Check(err != nil && strings.Contains(err.Error(), "plugins[trafficshift/router].setle: there is no such field"), "got %v", err)
	h.pods("v2", 0)
	h.await("web=100")
	h.pods("v2", 1)
	h.await("web-canary=10 web=90")

	h.status("abort: true")
	h.Must(errorOf(h.plugin.SetWeight(h.rollout, 5, nil))) // as under dynamicStableScale
	h.Check(h.where() == "web-canary=5 web=95", "on the way back: %s", h.where())

	h.kill()
	h.pods("v2", 0)
	h.start()
	h.await("web=100")
	h.pods("v2", 1)
	h.await("web-canary=5 web=95")
	h.Must(errorOf(h.plugin.SetWeight(h.rollout, 0, nil)))
	h.Check(h.where() == "web=100", "after an abort: %s", h.where())

	h.rollout.Labels = nil
	_, err = h.reconcile(0)
	h.Check(err != nil && strings.Contains(err.Error(), "--instance-id"), "for another instance: %v", err)
}

func TestAKilledPluginLosesNothing(t *testing.T) {
	h := newHost(t, "killed", "VirtualService")
	h.routesTo("shared")
	h.spec("steps: ["+headerStep+", {pause: {}}]", "", bySubset)
	h.status("stableRS: v1, currentPodHash: v2, currentStepIndex: 1")
	h.pods("v2", 0)
	h.start()
	h.Must(errorOf(h.plugin.SetWeight(h.rollout, 10, nil))) // It is killed before Argo has stored the weight.
	h.kill()
	h.pods("v2", 1)
	h.start()
	h.await("v1=90 v2=10")
	h.reach(10, "v1=90 v2=10")

	h.kill()
	h.routesTo("shared") // The route's record goes too, so only Argo's status is left.
	h.start()
	h.await("v1=90 v2=10")
	h.await("v2=100", "x-beta", "always")

	random := rand.New(rand.NewPCG(16, 1))
	for weight := int32(11); weight < 20; weight++ {
		process, killed := h.command.Process, make(chan error)
		time.AfterFunc(time.Duration(random.IntN(30))*time.Millisecond, func() { killed <- process.Kill() })
		_, _ = h.reconcile(weight) // It fails or not, according to the moment.
		h.Must(<-killed)
		h.kill()
		h.start()
		h.reach(weight, fmt.Sprintf("v1=%d v2=%d", 100-weight, weight))
	}
	h.await("v2=100", "x-beta", "always")
}

func TestCleanup(t *testing.T) {
	for name, test := range map[string]struct {
		end  func(*host)
		want string
	}{
		"orphaned": {(*host).deleteRollout, "v2=100"},
		"orphaned-while-down": {func(h *host) {
			h.kill()
			h.deleteRollout()
			h.start()
		}, "v2=100"},
		"with-its-pods": {func(h *host) {
			h.deleteRollout()
			h.pods("v3", 0)
			h.pods("v2", 0)
		}, "shared=100"},
		"without-the-plugin": {func(h *host) {
			h.Create("{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: web, namespace: $NS}, spec: {strategy: {canary: {}}}}")
		}, "shared=100"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, name, "VirtualService")
			h.routesTo("shared")
			h.pods("v3", 1)
			h.spec("", "", bySubset)
			h.status("stableRS: v2, currentPodHash: v3") // v2 has been promoted, and v1 still has a pod.
			h.start()
			h.reach(50, "v2=50 v3=50")
			test.end(h)
			h.awaitNoClaims("VirtualService", "DestinationRule")
			h.Check(h.where() == test.want, "requests go to %s, want %s", h.where(), test.want)
		})
	}
}

func TestAnErrorIsNeverTheAnswerToVerifyWeight(t *testing.T) {
	h := newHost(t, "verify-error", "HTTPRoute")
	h.routesTo("web")
	h.spec(services, "", "")
	h.status(releasing)
	h.start()
	h.reach(100, "web-canary=100")
	for words, spoil := range map[string]func(){
		"does not exist": func() { h.spec(services, "", ""); h.Delete("HTTPRoute", "web") },
		"no such field":  func() { h.spec(services, "", "setle: 1s") },
	} {
		spoil()
		h.Eventually("an Event has the error", func() bool {
			got, failure := h.plugin.VerifyWeight(h.rollout, 100, nil)
			h.Check(!failure.HasError(), "%s: got %v", words, failure)
			var events corev1.EventList
			h.Must(cp.Client.List(t.Context(), &events, client.InNamespace(h.Namespace)))
			return got == types.NotVerified && slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, words) })
		})
	}
}

func TestStepsThatAreSkippedSetNoRoute(t *testing.T) {
	h := newHost(t, "skipped-steps", "HTTPRoute")
	h.routesTo("web")
	h.spec(services+"steps: [{setWeight: 25}, "+headerStep+"]", "", "")
	h.status(releasing)
	h.start()
	for _, step := range []struct{ status, beta string }{
		{"currentStepIndex: 0", "web-canary=25 web=75"}, {"currentStepIndex: 2", "web-canary=25 web=75"}, // a rollback within rollbackWindow
		{"currentStepIndex: 1", "web-canary=100"}, {"currentStepIndex: 2", "web-canary=100"},
	} {
		h.status(step.status)
		h.reach(25, "web-canary=25 web=75")
		h.Check(h.where("x-beta", "always") == step.beta, "%s: the header leads to %s", step.status, h.where("x-beta", "always"))
		h.kill()
		h.start()
	}
}

func TestAnExperimentIsReachedAtItsContainersPort(t *testing.T) {
	h := newHost(t, "experiment-ports", "HTTPRoute")
	h.Edit("Service", "web", func(service kube.Tree) {
		jsontree.Map(service, "spec")["ports"] = []any{kube.Tree{"name": "web", "port": int64(80), "targetPort": int64(8080)}}
	})
	h.Create(`{apiVersion: v1, kind: Service, metadata: {name: trial, namespace: $NS}, spec: {selector: {` + hashLabel + `: v3}, ports: [{name: grpc, port: 7070}, {name: http, port: 8080}]}}`)
	h.pods("v3", 1)
	h.routesTo("web")
	h.spec(services, "", "")
	h.status(releasing)
	h.start()
	h.reach(0, "trial=5 web=95", v1alpha1.WeightDestination{ServiceName: "trial", PodTemplateHash: "v3", Weight: 5})
	h.Check(strings.Contains(fmt.Sprint(h.Get("HTTPRoute", "web")["spec"]), "name:trial port:8080"), "got %v", h.Get("HTTPRoute", "web")["spec"])
	h.reach(0, "web=100")
	verified, err := h.reconcile(0, v1alpha1.WeightDestination{PodTemplateHash: "v3", Weight: 5})
	h.Check(!verified && err == nil, "without a Service: %t, %v", verified, err)
}
