package scenario

import (
	"context"
	"net/http"
	"strings"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Each scenario in this file holds one safeguard that an ordinary rollout never needs.

func guardScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){
		aSweepSparesANamesakeThatTookOver, aCloneThatIsBeingDeletedGainsNoTraffic, aChangedNamespaceIsRefused,
		aShareThatStableCannotTakeGoesToAWantedCanary, aShareThatNobodyCanTakeStaysWhereItIs,
	}
}

func istioGuardScenarios() []func(*World) {
	return []func(*World){
		aCopiedManifestIsTheUsers, anUnprovenUIDGetsNoReference, aSharedObjectNeverRegainsAReference, anOwnerThatIsBeingDeletedGetsNoReference,
		keepReleasesDestinationsBeforeRoutes, aPolicySeesOnlyTrueFacts, stepsGiveOwnershipsReason,
	}
}

func gatewayGuardScenarios() []func(*World) {
	return []func(*World){aCloneStaysUntilTheGatewayAcceptsItsRemoval, aCombinationsDestinationGetsNoReference}
}

// hasOwnerReference reports whether the garbage collector may take an object.
func (w *World) hasOwnerReference(kind, name string) bool {
	return len(jsontree.List(w.Get(kind, name), "metadata", "ownerReferences")) > 0
}

// afterEachWrite calls check at every point at which the process could die.
func (w *World) afterEachWrite(check func()) {
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		response, err := send()
		if request.Method != http.MethodGet {
			check()
		}
		return response, err
	}
}

// startDeleting deletes an object, which a finalizer holds in place until finish is called.
func (w *World) startDeleting(kind, name string) (finish func()) {
	w.Edit(kind, name, func(object kube.Tree) { jsontree.Map(object, "metadata")["finalizers"] = []any{"acme.io/hold"} })
	w.Delete(kind, name)
	return func() {
		w.Edit(kind, name, func(object kube.Tree) { delete(jsontree.Map(object, "metadata"), "finalizers") })
		w.Eventually(kind+" "+name+" is gone", func() bool { return w.Get(kind, name) == nil })
	}
}

func aSweepSparesANamesakeThatTookOver(w *World, m Mesh) {
	plain(w, m, "web")
	w.Owner.Installation = w.Namespace
	w.Shift(w.Router(m), Hosts(10))
	gone, namesake := w.Owner, w.Owner
	namesake.UID += "-recreated"

	// The namesake takes over after the sweep has found the claim, and before it acts on it.
	request := router.Sweep{Installation: w.Namespace, Settings: w.Settings()}
	request.Gone = func(_ context.Context, owner ownership.Owner) (bool, error) {
		w.Shift(w.as(namesake, m), Hosts(20))
		return owner == gone, nil
	}
	var err error
	if m.Kind == "HTTPRoute" {
		_, err = gatewayapi.Sweep(w.Context(), w.Cluster, gatewayapi.Scope{}, request)
	} else {
		_, err = istio.Sweep(w.Context(), w.Cluster, istio.Scope{}, request)
	}
	// Other tests leave damaged records in the cluster.
	w.Check(err == nil || !strings.Contains(err.Error(), w.Namespace+"/"), "%v", err)
	w.Expect("v1=80 v2=20")
}

func aCloneThatIsBeingDeletedGainsNoTraffic(w *World, m Mesh) {
	plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 0))
	finish := w.startDeleting("Service", "shared-canary")
	w.Refuses(w.Router(m), Clones("v1", "v2", 10), router.ErrRetry, "shared-canary", "being deleted")
	w.Expect("v1=100")

	finish()
	w.Shift(w.Router(m), Clones("v1", "v2", 10))
	w.Expect("v1=90 v2=10")
}

func aChangedNamespaceIsRefused(w *World, m Mesh) {
	before := plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(10))

	// The route object is the same one. Only the namespace of the backends differs.
	elsewhere := w.Namespace + "-elsewhere"
	var moved router.Router
	if m.Kind == "HTTPRoute" {
		moved = w.Gateway(func(c *gatewayapi.Config) { c.Namespace, c.Routes[0].Namespace = elsewhere, w.Namespace })
	} else {
		moved = w.Istio(func(c *istio.Config) { c.Namespace, c.VirtualServices[0].Namespace = elsewhere, w.Namespace })
	}
	refusal := w.Refuses(moved, Hosts(20), router.ErrInvalid, "Finalize")
	w.Check(refusal.Field == "Namespace", "the error blames %q, want Namespace", refusal.Field)
	_, err := moved.Finalize(w.Context())
	w.Check(err != nil, "Finalize accepted the changed namespace")
	w.Expect("v1=90 v2=10")
	w.Restores(w.Router(m), before)
}

// withFullStable returns a router to which the Service web has no capacity for more traffic.
func (w *World) withFullStable(m Mesh, noDivert bool) router.Router {
	readiness := router.ReadinessFunc(func(ctx context.Context, probe router.Probe) (router.Health, error) {
		if probe.Backend.Service == "web" {
			return router.Limited, nil
		}
		return w.Cluster.Readiness().Check(ctx, probe)
	})
	return w.Router(m, func(s *Setup) { s.Settings.Readiness, s.Settings.NoDivert = readiness, noDivert })
}

// The new canary gets more than was asked for, since the old one has no pods to serve the rest.
func aShareThatStableCannotTakeGoesToAWantedCanary(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(40))
	w.Scale("v2", 0)
	want := Hosts(10)
	want.Canaries[0].Service = "legacy"
	w.Try(w.withFullStable(m, false), want, router.ReasonNotReady)
	w.Expect("old=40 v1=60")

	w.Shift(w.Router(m), want)
	w.Expect("old=10 v1=90")
}

// Weights are relative, so to drop the emptied canary's share would be to give it to stable.
func aShareThatNobodyCanTakeStaysWhereItIs(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(40))
	w.Scale("v2", 0)
	w.Try(w.withFullStable(m, true), Hosts(0), router.ReasonNotReady)
	w.Expect(Nobody + "=40 v1=60")

	w.Shift(w.withFullStable(m, false), Hosts(0))
	w.Expect("v1=100")
}

func aCopiedManifestIsTheUsers(w *World) {
	w.Shift(w.Istio(w.Template(bareTemplate)), Hosts(10))
	original := w.Get("VirtualService", "web")
	w.Create(Meshes()[0].Object("copy", Meshes()[0].Rule("", "", "web")))
	w.Edit("VirtualService", "copy", func(object kube.Tree) {
		object["spec"] = original["spec"]
		for _, field := range []string{"labels", "annotations"} {
			jsontree.Map(object, "metadata")[field] = jsontree.Get(original, "metadata", field)
		}
	})

	both := w.Istio(w.Template(bareTemplate), func(c *istio.Config) {
		c.VirtualServices = append(c.VirtualServices, istio.VirtualService{Name: "copy"})
	})
	w.Shift(both, Hosts(20))
	w.Finalize(both)
	w.Check(w.Get("VirtualService", "web") == nil, "the generated object is left")
	w.Check(w.Get("VirtualService", "copy") != nil, "the user's copy was deleted")
	got := w.spell(w.state(), w.Route("copy", Get("/")).Destinations)
	w.Check(got == "v1=100", "the copy leads to %s, want v1=100", got)
}

// Finalize does not look the owner up. A reference to a UID that is not in the cluster would
// have the collector take the object, and with it the route of the second owner.
func anUnprovenUIDGetsNoReference(w *World) { finalizeASharedObject(w, "-restored") }

func aSharedObjectNeverRegainsAReference(w *World) { finalizeASharedObject(w, "") }

// finalizeASharedObject checks that no write of Finalize lets the garbage collector take an object
// that another owner uses. The owner's UID first gains a suffix.
func finalizeASharedObject(w *World, uidSuffix string) {
	m := Meshes()[0]
	w.CreateOwner()
	w.Owner.Installation = w.Namespace
	template := w.Template("spec: {hosts: [shared], http: [" + m.Rule("foo", "/foo", "web") + ", " + m.Rule("main", "", "web") + "]}")
	w.Shift(w.Istio(template, func(c *istio.Config) { c.VirtualServices[0].Routes = []string{"foo"} }), Hosts(10))
	// Once the template is dropped, others may share the object. Finalize then edits it, where
	// it would otherwise delete it.
	w.Shift(w.Router(m, routes("foo")), Hosts(10))
	w.Check(w.hasOwnerReference("VirtualService", "web"), "the proven UID got no reference")
	w.Shift(w.as(w.otherOwner("second"), m, routes("main")), Hosts(20))

	w.Owner.UID += uidSuffix
	w.afterEachWrite(func() {
		w.Check(w.Get("VirtualService", "web") != nil, "the shared object is gone")
		w.Check(!w.hasOwnerReference("VirtualService", "web"), "there is an owner reference:\n%s", w.Snapshot())
	})
	w.Finalize(w.Router(m, routes("foo")))
	w.Expect("v1=100", Get("/foo"))
	w.Expect("v1=80 v2=20")
}

func anOwnerThatIsBeingDeletedGetsNoReference(w *World) {
	w.CreateOwner()
	finish := w.startDeleting("Rollout", "web")
	before, r := w.Snapshot(), w.Istio(w.Template(bareTemplate))
	w.Shift(r, Subsets("v1", "v2", 10))
	w.Check(!strings.Contains(w.Snapshot(), w.Owner.UID), "there is an owner reference:\n%s", w.Snapshot())

	finish()
	w.Expect("v1=90 v2=10")
	w.Restores(r, before)
}

// If Finalize is cut short and the owner then goes, no route may outlive its subsets.
func keepReleasesDestinationsBeforeRoutes(w *World) {
	w.CreateOwner()
	r := w.Istio(w.Template(bareTemplate))
	w.Shift(r, Subsets("v1", "v2", 10))
	rule := jsontree.String(w.List("DestinationRule")[0], "metadata", "name")
	routeIsOwned := func() bool { return w.hasOwnerReference("VirtualService", "web") }
	ruleIsOwned := func() bool { return w.hasOwnerReference("DestinationRule", rule) }
	w.Check(routeIsOwned() && ruleIsOwned(), "both should start with an owner reference:\n%s", w.Snapshot())

	w.afterEachWrite(func() {
		w.Check(routeIsOwned() || !ruleIsOwned(), "the collector would take the subsets and leave the route:\n%s", w.Snapshot())
	})
	w.Finalize(r, router.Keep())
	w.Check(!routeIsOwned() && !ruleIsOwned(), "an owner reference is left:\n%s", w.Snapshot())
	w.Expect("v1=90 v2=10")
}

func aCloneStaysUntilTheGatewayAcceptsItsRemoval(w *World) {
	w.Create(gatewayRoute("HTTPRoute", "parentRefs: [{name: a}], rules: [{backendRefs: [{name: shared, port: 80}]}]"))
	report(w, "0 True")
	w.Try(w.Gateway(), Clones("v1", "v2", 10), router.ReasonPending)
	report(w, "0 True")
	w.Shift(w.Gateway(), Clones("v1", "v2", 10))

	// However long it takes, the gateway is still using the route that names the clone.
	w.Try(w.Gateway(), Clones("v1", "", 0), router.ReasonPending)
	w.Expect("v1=100")
	w.Advance(10 * router.DefaultSettle)
	w.Try(w.Gateway(), Clones("v1", "", 0), router.ReasonPending)
	w.Check(w.Get("Service", "shared-canary") != nil, "the clone went before the gateway accepted the route without it")

	report(w, "0 True")
	w.Shift(w.Gateway(), Clones("v1", "", 0))
	w.Check(w.Get("Service", "shared-canary") == nil, "the clone outlives its canary")
}

// The mesh's own route goes with the owner, but the mesh cannot see that the ingress's stays.
// The ingress would drop a reference when it claims the clone, so every write is checked.
func aCombinationsDestinationGetsNoReference(w *World) {
	w.CreateOwner()
	plain(w, Meshes()[1], "shared")
	r, err := router.Combine(
		router.Member{Name: "mesh", Router: w.Istio(w.Template(bareTemplate))},
		router.Member{Name: "ingress", Router: w.Gateway()},
	)
	w.Must(err)
	w.afterEachWrite(func() {
		w.Check(!w.hasOwnerReference("Service", "shared-canary"), "the clone has an owner reference:\n%s", w.Snapshot())
	})
	w.Shift(r, Clones("v1", "v2", 10))
	w.Check(w.hasOwnerReference("VirtualService", "web"), "the generated route has no owner reference")
	w.Expect("v1=90 v2=10")
}

func aPolicySeesOnlyTrueFacts(w *World) {
	w.CreateOwner()
	r := w.Istio(w.Template(bareTemplate), func(c *istio.Config) {
		c.Settings.Ownership = ownership.PolicyFunc(func(facts ownership.Facts, _ ownership.Decision) ownership.Decision {
			w.Check(!facts.Outlived, "no route leads to %s %s, so none can outlive the owner", facts.Kind, facts.Name)
			return ownership.Decision{Strategy: ownership.Label}
		})
	})
	w.Shift(r, only("shared"))
}

func stepsGiveOwnershipsReason(w *World) {
	w.CreateOwner()
	r := w.Istio(w.Template(bareTemplate))
	created, deleted := w.Shift(r, only("shared")).Changes[0], w.Finalize(r).Changes[0]
	w.Check(strings.Contains(created.Reason, "garbage collector"), "got %+v", created)
	w.Check(strings.Contains(deleted.Reason, "we created"), "got %+v", deleted)
}
