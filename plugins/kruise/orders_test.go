package kruise_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/openkruise/rollouts/api/v1beta1"
	"github.com/openkruise/rollouts/pkg/trafficrouting"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	gatewayv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"
)

const (
	begin   = "initialize pin +v2 is:v1=100 "
	succeed = " unpin unroute remove -v1 is:v2=100"
	// Kruise ignores what the last of these tasks returns.
	supersede = " unroute -v2 remove-once next:v3 initialize pin +v3 is:v1=100 "
)

// Each row is an order in which Kruise's controller calls, with its own work on pods between: +v2 starts one, -v2 stops it, and !v2 is
// an unannounced death. "is" checks where requests go now, and "soon" where they go without another call.
func TestKruisesOrdersOfCalls(t *testing.T) {
	for _, row := range []struct{ name, order, only string }{
		{"success", begin + "match is:v1=100 testers:v2=100 restart route:20 is:v1=80,v2=20 testers:v1=80,v2=20" + succeed, ""},
		{"new pods start with no further call", "settle:2s restart initialize +v2 is:v1=100 route:20 is:v1=80,v2=20" + succeed, "subsets"},
		{"a step replaces every pod", begin + "route:20 unpin -v1 is:v2=100 unpin unroute remove", ""},
		{"the first step does", "initialize unpin-and-pin unpin-and-pin +v2 -v1 is:v2=100 unpin unroute remove", "gateway subsets"},
		{"a step without traffic", begin + "route:20 finalise is:v1=50,v2=50 finalise route:30 is:v1=70,v2=30" + succeed, "gateway subsets"},
		{"blue/green", begin + "route:0 route:50 all is:v2=100 unpin is:v2=100 -v1 unroute remove", ""},
		{"rollback", begin + "route:50 unroute is:v1=100 -v2 unpin remove", ""},
		{"rollback with no old pod", begin + "route:100 -v1 unroute is:v2=100 +v1 soon:v1=100 -v2 unpin remove", ""},
		{"deletion at 100%", begin + "route:100 unpin unroute remove is:v1=50,v2=50", ""},
		{"deletion before any step", "unpin unroute remove", "gateway subsets"},
		{"deletion after the route's", begin + "route:20 delete-route unpin unroute remove create-route", ""},
		{"deletion between two revisions", begin + "route:20 unroute -v2 remove-once delete-rollout restart", "gateway subsets"},
		{"a new revision", begin + "route:50" + supersede + "route:10 is:v1=90,v3=10 unpin unroute remove", ""},
		{"the canary dies in a pause", begin + "route:20 !v2 soon:v1=100 +v2 soon:v1=80,v2=20 restart !v2 soon:v1=100 unroute unpin remove", ""},
		{"stable is broken from the start", "!v1 initialize pin +v2 route:20 is:v2=100 unpin unroute remove", "gateway subsets"},
		{"a takeover", "stock " + begin + "route:20 adapter least:20 route:20 route:40 is:v1=60,v2=40 restart route:50 least:0" + succeed, "gateway nginx istio"},
		{"a takeover after a match", "stock " + begin + "match adapter route:20 testers:v1=80,v2=20 unroute -v2 unpin remove", "gateway nginx istio"},
		{"a takeover, and a new revision", "stock " + begin + "route:20 adapter route:30" + supersede + "route:10 is:v1=90,v3=10 unpin unroute remove", "gateway nginx istio"},
		{"a takeover at the end", "stock " + begin + "route:20 adapter" + succeed, "gateway nginx istio"},
		{"a takeover after the pin", "stock " + begin + "adapter route:20" + succeed, "gateway"},
		{"a rollback after Kruise's own pin", "stock " + begin + "adapter unroute -v2 unpin remove", "gateway"},
	} {
		for _, m := range meshes() {
			if row.only != "" && !strings.Contains(row.only, m.name) {
				continue
			}
			t.Run(row.name+" on "+m.name, func(t *testing.T) {
				t.Parallel()
				w := newWorld(t, m)
				written := w.snapshot()
				for word := range strings.FieldsSeq(row.order) {
					w.do(word)
				}
				w.until("handing back "+written, func() (bool, error) {
					return w.snapshot() == written || !strings.Contains(row.order, "delete-rollout"), nil
				})
				if now := w.snapshot(); now != written {
					t.Errorf("the user wrote\n%sand is left with\n%s", written, now)
				}
			})
		}
	}
}

func (w *world) do(word string) {
	verb, argument, _ := strings.Cut(word, ":")
	percent := argument + "%"
	step := v1beta1.TrafficRoutingStrategy{Traffic: &percent}
	type task func(*trafficrouting.TrafficRoutingContext) (bool, error)
	repeat := func(task task, while bool) {
		w.until(word, func() (bool, error) {
			got, err := task(w.routingContext(step))
			return got != while, err
		})
	}
	switch verb {
	case "initialize":
		repeat(func(c *trafficrouting.TrafficRoutingContext) (bool, error) {
			return true, w.tasks.InitializeTrafficRouting(c)
		}, false)
	case "pin":
		repeat(w.tasks.PatchStableService, true)
	case "unpin":
		repeat(w.tasks.RestoreStableService, true)
	case "unpin-and-pin":
		repeat(func(c *trafficrouting.TrafficRoutingContext) (bool, error) {
			if retry, err := w.tasks.RestoreStableService(c); retry || err != nil {
				return true, err
			}
			return w.tasks.PatchStableService(c)
		}, true)
	case "match":
		header := gatewayv1beta1.HTTPHeaderMatch{Name: "x-beta", Value: "yes"}
		if w.kind == "Ingress" {
			header = gatewayv1beta1.HTTPHeaderMatch{Name: "canary-by-cookie", Value: "beta"}
		}
		exact := gatewayv1beta1.HeaderMatchExact
		header.Type, percent, step.Matches = &exact, "0%", []v1beta1.HttpRouteMatch{{}}
		step.Matches[0].Headers = append(step.Matches[0].Headers, header)
		repeat(w.tasks.DoTrafficRouting, false)
	case "route":
		repeat(w.tasks.DoTrafficRouting, false)
	case "all":
		repeat(w.tasks.RouteAllTrafficToNewVersion, true)
	case "unroute":
		repeat(w.tasks.RestoreGateway, true)
	case "remove":
		repeat(w.tasks.RemoveCanaryService, true)
	case "remove-once":
		_, err := w.tasks.RemoveCanaryService(w.routingContext(step))
		w.must(err)
	case "finalise":
		repeat(w.tasks.FinalisingTrafficRouting, false)
	default:
		w.happen(verb, argument)
	}
}

// happen does what is not a task.
func (w *world) happen(verb, argument string) {
	locked := func(change func()) {
		w.mu.Lock()
		defer w.mu.Unlock()
		change()
	}
	switch verb {
	case "is", "testers":
		if got := w.where(map[string]map[string]string{"testers": testers()}[verb]); got != argument {
			w.Fatalf("%s: requests go to %s, want %s\n%s", verb, got, argument, w.snapshot())
		}
		locked(func() { w.isInOutage = false })
	case "soon":
		w.until("the keeper's move to "+argument, func() (bool, error) { return w.where(nil) == argument, nil })
		locked(func() { w.isInOutage = false })
	case "least":
		locked(func() { w.least, _ = strconv.ParseFloat(argument, 64) })
	case "settle":
		w.settle = argument
	case "next":
		locked(func() { w.canary = argument })
	case "restart", "adapter":
		w.stop()
		w.start()
	case "stock":
		w.tasks = trafficrouting.NewTrafficRoutingManager(w.client)
	case "delete-rollout":
		w.must(w.client.Delete(w.Context(), w.rollout))
	case "delete-route":
		locked(func() {
			w.isInOutage = true
			w.must(w.client.Delete(w.Context(), &unstructured.Unstructured{Object: w.list(w.apiVersion, w.kind)[0]}))
		})
	case "create-route":
		w.create(w.apiVersion, w.kind, w.spec)
	default:
		locked(func() { w.isInOutage = w.isInOutage || verb[0] == '!' })
		w.setPod(verb[1:], verb[0] == '+')
		if got := w.where(nil); verb[0] == '-' && strings.Contains(got, nobody) {
			w.Fatalf("Kruise has stopped %s, and requests go to %s", verb[1:], got)
		}
	}
}

func TestWhatNoRouterCanExpressGoesToKruisesOwnManager(t *testing.T) {
	edit := &gatewayv1beta1.HTTPHeaderFilter{Set: []gatewayv1beta1.HTTPHeader{{Name: "a", Value: "b"}}}
	for name, change := range map[string]func(*v1beta1.CanaryStrategy){
		"nothing":            func(*v1beta1.CanaryStrategy) {},
		"another class":      func(s *v1beta1.CanaryStrategy) { s.TrafficRoutings[0].Ingress.ClassType = "higress" },
		"an edit of headers": func(s *v1beta1.CanaryStrategy) { s.Steps[0].RequestHeaderModifier = edit },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, meshes()[1])
			change(w.rollout.Spec.Strategy.Canary)
			w.must(w.client.Update(t.Context(), w.rollout))
			for word := range strings.FieldsSeq("restart " + begin + "route:20 is:v1=80,v2=20") {
				w.do(word)
			}
			if isOurs := strings.Contains(w.snapshot(), "trafficshift"); isOurs != (name == "nothing") {
				t.Errorf("got\n%s", w.snapshot())
			}
		})
	}
}
