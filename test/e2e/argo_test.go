//go:build e2e && !noargo

package e2e

import (
	"context"
	"fmt"
	"math"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
	"github.com/trafficshift/trafficshift/test/internal/kubelet"
	"github.com/trafficshift/trafficshift/test/internal/load"
	"github.com/trafficshift/trafficshift/test/internal/testbed"
)

func init() {
	components = append(components, testbed.NeedArgoPlugin, testbed.NeedArgo)
	startOptions = append(startOptions, testbed.WithArgoCRDs())
}

var sharedArgo = sync.OnceValues(func() (*testbed.Argo, error) { return testbed.StartArgo(context.Background(), cp) })

// argoRollout has the shortest delays that Argo allows before it removes pods. It takes more fields for the
// strategy, and the plugin's settings.
const argoRollout = `
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {namespace: $NS, name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "web:v1", ports: [{name: http, containerPort: 8080}, {name: grpc, containerPort: 7070}]}]}
  strategy:
    canary: {%s
      scaleDownDelaySeconds: 1, abortScaleDownDelaySeconds: 1,
      trafficRouting: {managedRoutes: [{name: marked}], plugins: {trafficshift/router: {settle: 2s, %s}}},
      steps: [
        {setWeight: 25}, {pause: {}},
        {setHeaderRoute: {name: marked, match: [{headerName: x-canary, headerValue: {exact: always}}]}}, {pause: {}},
        {setWeight: 50}, {pause: {}}]}
`

// underArgo is a Rollout that the real controller drives, while requests flow.
type underArgo struct {
	*rollout
	argo    *testbed.Argo
	kubelet *kubelet.Kubelet
}

func startUnderArgo(t *testing.T, namespace, manifests string) underArgo {
	argo, err := sharedArgo()
	must(t, err)
	logged := len(argo.Log())
	r := underArgo{newRollout(t, namespace, manifests), argo, kubelet.New(cp.Client, namespace)}
	ended := make(chan error, 1)
	go func() { ended <- r.kubelet.Run(t.Context()) }()
	t.Cleanup(func() {
		must(t, <-ended)
		for line := range strings.Lines(argo.Log()[logged:]) {
			isPlugins := strings.Contains(line, "plugin.router:")
			isEvent := strings.Contains(line, "event_reason") && !strings.Contains(line, "holding the Rollout")
			if strings.Contains(line, "plugin") && strings.Contains(strings.ToLower(line), "forbidden") {
				t.Error(line)
			} else if t.Failed() && (isPlugins || isEvent) {
				t.Log(strings.TrimSpace(line))
			}
		}
	})
	r.await("Healthy", -1)
	return r
}

func (r underArgo) object() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: jsontree.Tree{
		"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "metadata": jsontree.Tree{"namespace": r.namespace, "name": "web"},
	}}
}

func (r underArgo) until(try func(context.Context) error) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), 90*time.Second)
	defer cancel()
	must(r.T, testbed.Eventually(ctx, try))
}

// await waits for a phase, at a step unless that is negative.
func (r underArgo) await(phase string, step int64) {
	r.Helper()
	r.until(func(ctx context.Context) error {
		object := r.object()
		err := cp.Client.Get(ctx, client.ObjectKeyFromObject(object), object)
		status := jsontree.Map(object.Object, "status")
		isCurrent := status["observedGeneration"] == fmt.Sprint(object.GetGeneration())
		if err == nil && (!isCurrent || status["phase"] != phase || step >= 0 && status["currentStepIndex"] != step) {
			err = fmt.Errorf("the Rollout is not %s at step %d: %v", phase, step, status)
		}
		return err
	})
}

func (r underArgo) release(version string) {
	patch := fmt.Sprintf(`[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "web:%s"}]`, version)
	must(r.T, cp.Client.Patch(r.Context(), r.object(), client.RawPatch(types.JSONPatchType, []byte(patch))))
}

// What Argo's kubectl plugin writes for promote, abort and promote --full.
const (
	resume      = `"pauseConditions": null`
	abort       = `"abort": true`
	promoteFull = `"promoteFull": true`
)

func (r underArgo) tell(field string) {
	must(r.T, cp.Client.Status().Patch(r.Context(), r.object(), client.RawPatch(types.MergePatchType, []byte(`{"status": {`+field+`}}`))))
}

func (r underArgo) awaitNoPods(version string) {
	r.Helper()
	r.until(func(context.Context) error {
		if n := r.kubelet.Running(version); n > 0 {
			return fmt.Errorf("%s still has %d pods", version, n)
		}
		return nil
	})
}

// awaitShare waits until a run of requests is answered in roughly that proportion, and none of them fails.
func (r underArgo) awaitShare(version string, percent float64) time.Duration {
	r.Helper()
	start := time.Now()
	r.until(func(context.Context) error {
		counts, err := r.load.Next(600)
		if off := math.Abs(counts.Percent(version) - percent); err == nil && (off > min(percent, 6) || counts.Failed() > 0) {
			err = fmt.Errorf("%s does not get %v%%: %+v", version, percent, counts)
		}
		return err
	})
	return time.Since(start).Round(100 * time.Millisecond)
}

// walkUnderArgo takes a Rollout through all that can happen to it. routes are the user's manifests.
func (r underArgo) walkUnderArgo(routes string, call, markedCall load.Call) {
	for range 3 { // A call may take turns among several routes.
		r.expectAll(call, "v1")
	}
	r.start(call)
	r.release("v2")
	r.await("Paused", 1)
	r.expect("v2", 25)

	must(r.T, cp.Apply(r.Context(), strings.ReplaceAll(routes, "$NS", r.namespace)))
	time.Sleep(500 * time.Millisecond) // for the proxy to hear of it, unless it has been repaired by then
	took := r.awaitShare("v2", 25)
	if r.Logf("a manifest that was applied again had been repaired within %s", took+500*time.Millisecond); took > 8*time.Second {
		r.Error("that is no faster than Argo's own retry")
	}

	r.tell(resume)
	r.await("Paused", 3)
	r.expectAll(markedCall, "v2")

	must(r.T, r.argo.KillPlugin())
	r.tell(resume)
	r.await("Paused", 5)
	r.expect("v2", 50)
	r.expectAll(markedCall, "v2")

	alive := r.load.Counts()
	r.kubelet.Crash("v2")
	r.Logf("a canary that died had been diverted from within %s", r.awaitShare("v2", 0))
	excused := r.load.Counts().Since(alive)
	r.expect("v1", 100)
	r.kubelet.Crash("")
	r.awaitShare("v2", 50)

	r.tell(abort)
	r.awaitNoPods("v2")
	r.expect("v1", 100)
	r.expectAll(markedCall, "v1")

	r.release("v3")
	r.await("Paused", 1)
	r.awaitShare("v3", 25)
	r.release("v4")
	r.awaitNoPods("v3")
	r.await("Paused", 1)
	r.expect("v4", 25)
	r.tell(promoteFull)
	r.awaitNoPods("v1")
	r.expect("v4", 100)

	r.await("Healthy", -1)
	r.release("v5")
	for _, step := range []int64{1, 3, 5} {
		r.await("Paused", step)
		r.tell(resume)
	}
	r.awaitNoPods("v4")
	r.expect("v5", 100)

	must(r.T, cp.Client.Delete(r.Context(), r.object(), client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	r.awaitNoClaims()
	r.expect("v5", 100)
	r.finish(excused)
}

func (r underArgo) awaitNoClaims() {
	r.Helper()
	r.until(func(ctx context.Context) error {
		claims, err := routing.Claims(ctx, r.cluster, routing.Scope{}, router.ClaimQuery{Namespace: r.namespace})
		if len(claims) > 0 {
			err = fmt.Errorf("claims are left: %+v", claims)
		}
		return err
	})
}

func TestArgoThroughTraefik(t *testing.T) {
	traefik, err := sharedTraefik()
	must(t, err)
	service, gatewayRoute, _ := strings.Cut(httpRoute, "---")
	hosts := []string{"gateway", "nginx", "crd"}
	var routes string
	for i, route := range []string{gatewayRoute, nginxIngress, ingressRoute} {
		routes += strings.ReplaceAll(route, "$NS.example", hosts[i]+".argo.example") + "---\n"
	}
	// Each request takes the next of the three routes.
	with := func(name, value string) load.Call {
		var sent atomic.Int64
		var calls []load.Call
		for _, host := range hosts {
			calls = append(calls, load.HTTP(traefik.URL, map[string]string{"Host": host + ".argo.example", name: value}))
		}
		return func(ctx context.Context) (load.Reply, error) { return calls[sent.Add(1)%3](ctx) }
	}
	r := startUnderArgo(t, "argo-traefik", service+"---"+strings.Replace(service, "name: web}", "name: web-canary}", 1)+"---"+routes+
		fmt.Sprintf(argoRollout, "stableService: web, canaryService: web-canary,",
			"ingressController: traefik, routes: [{kind: HTTPRoute, name: web}, {kind: Ingress, name: web}, {kind: IngressRoute, name: web}]"))
	time.Sleep(time.Second) // for Traefik to have all three
	r.walkUnderArgo(routes, with("Accept", "*/*"), with("X-Canary", "always"))
}

func TestArgoPingPongWithAnExperimentAndAWrongSetting(t *testing.T) {
	traefik, err := sharedTraefik()
	must(t, err)
	service, _, _ := strings.Cut(httpRoute, "---")
	rollout := fmt.Sprintf(argoRollout, "pingPong: {pingService: web, pongService: pong},", "routes: [{kind: HTTPRoute, name: web}]")
	rollout = rollout[:strings.Index(rollout, "steps:")] + `steps: [
        {experiment: {duration: 25s, templates: [{name: trial, specRef: canary, weight: 10, metadata: {labels: {trial: "yes"}}}]}},
        {setWeight: 25}, {pause: {}}]}`
	// An experiment's Service has the ports of the containers, and a route can tell which is meant only if there is one.
	rollout = strings.Replace(rollout, ", {name: grpc, containerPort: 7070}", "", 1)
	r := startUnderArgo(t, "argo-ping-pong", httpRoute+"---"+strings.Replace(service, "name: web}", "name: pong}", 1)+"---"+rollout)
	r.start(load.HTTP(traefik.URL, map[string]string{"Host": r.namespace + ".example"}))
	r.release("v2")
	r.awaitShare("v2", 10)
	r.await("Paused", 2)
	r.expect("v2", 25)
	r.tell(resume)
	r.awaitNoPods("v1")
	r.expect("v2", 100)

	r.release("v3")
	r.await("Paused", 2)
	r.expect("v3", 25)
	typo := `{"spec": {"strategy": {"canary": {"trafficRouting": {"plugins": {"trafficshift/router": {"setle": "1s"}}}}}}}`
	must(t, cp.Client.Patch(t.Context(), r.object(), client.RawPatch(types.MergePatchType, []byte(typo))))
	r.tell(abort)
	r.await("Degraded", -1)
	r.expect("v2", 100)
	r.finish(load.Counts{})
}

// The manifests are those of the manual. The Rollout is then deleted with its pods.
func TestArgoPagesFirstRollout(t *testing.T) {
	traefik, err := sharedTraefik()
	must(t, err)
	page, err := os.ReadFile("../../docs/argo.md")
	must(t, err)
	r := startUnderArgo(t, "shop", string(regexp.MustCompile("(?s)# shop.yaml\n(.*?)```").FindSubmatch(page)[1]))
	call := load.HTTP(traefik.URL, map[string]string{"Host": "shop.example"})
	awaitVersion(t, call, "blue")
	r.load = load.Start(t.Context(), call, load.Options{Rate: 1500, Limit: 5 * time.Minute})
	r.release("green")
	r.await("Paused", 1)
	r.expect("green", 20)
	r.tell(resume)
	r.await("Healthy", -1)
	r.expect("green", 100)
	r.finish(load.Counts{})
	must(t, cp.Client.Delete(t.Context(), r.object()))
	r.awaitNoClaims()
}
