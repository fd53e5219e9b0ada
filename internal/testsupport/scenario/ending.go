package scenario

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/traefik"
)

// These scenarios fail if to end a rollout, or to take one over, breaks production.

func endingScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){
		finalizeLeavesAPromotionWhoseOldPodsAreGone, promotedPodsThatAreNotReadyAreKeptToo, forceRestoresRegardless, aSweepEndsAfterAPromotion,
		aPinStaysWhereTheUsersSelectorHasNoPods, aPredecessorsHashIsNeverRestored, aPinThatStaysLosesItsHash,
		aRolloutIsAbortedAfterARestore, aRolloutGoesOnAfterARestore, aNamesakeFromElsewhereInheritsNothing, aRolloutIsAbortedInAnotherNamespace,
	}
}

func istioEndingScenarios() []func(*World) {
	return []func(*World){aPromotedSubsetStays, aSubsetByHashEndsOnTheWholeService, orphanedObjectsStay, labelledObjectsOutlastAForegroundDeletion}
}

func promoteAndScaleDown(w *World, m Mesh) (before string) {
	before = plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(50))
	w.Shift(w.Router(m), only("web-canary"))
	w.Scale("v1", 0)
	return before
}

func (w *World) hasNoClaims() {
	w.Helper()
	w.Check(!strings.Contains(w.Snapshot(), ownership.KeyPrefix), "something of ours is left:\n%s", w.Snapshot())
}

func finalizeLeavesAPromotionWhoseOldPodsAreGone(w *World, m Mesh) {
	promoteAndScaleDown(w, m)
	next := only("web-canary")
	next.Canaries = []router.Canary{{Service: "legacy", Percent: 10, Match: []router.Match{toCanary()}}}
	w.Shift(w.Router(m), next)
	result := w.Finalize(w.Router(m))
	w.Check(strings.Contains(result.Message, "left on web-canary") && hasWarning(result, "NotRestored", "web-canary"), "got %+v", result)
	w.Expect("v2=100", Get("/"), marked("/"))
	w.hasNoClaims()
}

func promotedPodsThatAreNotReadyAreKeptToo(w *World, m Mesh) {
	promoteAndScaleDown(w, m)
	w.Scale("v2", 0)
	w.Create("{apiVersion: v1, kind: Pod, metadata: {name: starting, namespace: $NS, labels: {app: web, version: v2}}, spec: {containers: [{name: app, image: app}]}}")
	w.Finalize(w.Router(m))
	w.Delete("Pod", "starting")
	w.Scale("v2", 1)
	w.Expect("v2=100")
}

func forceRestoresRegardless(w *World, m Mesh) {
	before := promoteAndScaleDown(w, m)
	w.Unwatch()
	w.Finalize(w.Router(m), router.Force())
	w.Check(w.Snapshot() == before, "got\n%s", w.Snapshot())
}

func aSweepEndsAfterAPromotion(w *World, m Mesh) {
	w.Owner.Installation = w.Namespace
	promoteAndScaleDown(w, m)
	sweep := router.Sweep{Installation: w.Namespace, Settings: w.Settings(), Gone: func(context.Context, ownership.Owner) (bool, error) { return true, nil }}
	result := w.Run(func() (router.Result, error) {
		swept, _ := map[string]func() ([]router.Swept, error){ // Other tests leave damaged records in the cluster.
			"Istio": func() ([]router.Swept, error) { return istio.Sweep(w.Context(), w.Cluster, istio.Scope{}, sweep) },
			"GatewayAPI": func() ([]router.Swept, error) {
				return gatewayapi.Sweep(w.Context(), w.Cluster, gatewayapi.Scope{}, sweep)
			},
			"Nginx":   func() ([]router.Swept, error) { return nginx.Sweep(w.Context(), w.Cluster, nginx.Scope{}, sweep) },
			"Traefik": func() ([]router.Swept, error) { return traefik.Sweep(w.Context(), w.Cluster, traefik.Scope{}, sweep) },
		}[m.Name]()
		w.Check(len(swept) == 1, "swept %+v", swept)
		return swept[0].Result, nil
	})
	w.Check(result.Done, "got %+v", result)
	w.Expect("v2=100")
	w.hasNoClaims()
}

func aPinStaysWhereTheUsersSelectorHasNoPods(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), pinned("v2"))
	w.Scale("v1", 0)
	result := w.Finalize(w.Router(m))
	w.Check(strings.Contains(result.Message, "web{version=v2}"), "got %+v", result)
	w.Expect("v2=100")
	w.hasNoClaims()
}

const hashLabel = "rollouts-pod-template-hash"

// withHashes gives the pods of v1 and v2 a revision's hash, and has the Service web select by more labels.
func withHashes(w *World, selector string) {
	w.Unwatch() // It knows no label but the version.
	for _, version := range []string{"v1", "v2"} {
		w.Must(w.SetPods(w.Context(), w.Namespace, version, map[string]string{"app": "web", "version": version, hashLabel: "h" + version}, 1))
	}
	w.Create("{apiVersion: v1, kind: Service, metadata: {name: web, namespace: $NS}, spec: {selector: {app: web, " + selector + "}, ports: [{name: http, port: 80}]}}")
}

func (w *World) hasSelector(service, want string) {
	w.Helper()
	got := fmt.Sprint(jsontree.Get(w.Get("Service", service), "spec", "selector"))
	w.Check(got == "map["+want+"]", "%s selects %s, want %s", service, got, want)
}

func aPredecessorsHashIsNeverRestored(w *World, m Mesh) {
	// The revision goes by that hash, or by another label.
	for key, prefix := range map[string]string{hashLabel: "h", "version": ""} {
		withHashes(w, hashLabel+": hv1")
		plain(w, m, "web")
		revision := func(version string) map[string]string { return map[string]string{key: prefix + version} }
		stable := router.Backend{Service: "web", Revision: revision("v1"), Pin: true}
		w.Shift(w.Router(m), router.Traffic{Stable: stable, Canaries: []router.Canary{{Service: "clone", CloneOf: "web", Revision: revision("v2"), Percent: 10}}})
		stable.Revision = revision("v2")
		w.Shift(w.Router(m), router.Traffic{Stable: stable})
		w.Finalize(w.Router(m))
		w.hasSelector("web", "app:web")
	}
}

func aPinThatStaysLosesItsHash(w *World, m Mesh) {
	withHashes(w, "version: v1")
	plain(w, m, "web")
	w.Shift(w.Router(m), router.Traffic{Stable: router.Backend{Service: "web", Pin: true, Revision: map[string]string{"version": "v2", hashLabel: "hv2"}}})
	w.Scale("v1", 0)
	w.Finalize(w.Router(m))
	w.hasSelector("web", "app:web version:v2")
}

func aPromotedSubsetStays(w *World) {
	routeBySubset(w, "")
	w.Scale("v3", 1)
	w.Shift(w.Istio(), Subsets("v3", "", 0))
	w.Scale("v1", 0)
	w.Finalize(w.Istio())
	w.Expect("v3=100")
	w.hasNoClaims()
}

func aSubsetByHashEndsOnTheWholeService(w *World) {
	routeBySubset(w, "")
	withHashes(w, "version: v1")
	w.Scale("old", 0)
	w.Shift(w.Istio(), router.Traffic{Stable: router.Backend{Service: "shared", Revision: map[string]string{"version": "v2", hashLabel: "hv2"}}})
	w.Scale("v1", 0)
	result := w.Finalize(w.Istio())
	w.Check(strings.Contains(result.Message, "left on shared,") && !strings.Contains(w.Snapshot(), "hv2"), "got %+v\n%s", result, w.Snapshot())
	w.Scale("v2", 0)
	w.Scale("v3", 1)
	w.Expect("v3=100")
}

// recreate makes an object again from a backup, with a new UID.
func (w *World) recreate(object kube.Tree, namespace string) {
	w.Helper()
	metadata := jsontree.Map(object, "metadata")
	object["metadata"] = kube.Tree{"name": metadata["name"], "namespace": namespace, "labels": metadata["labels"], "annotations": metadata["annotations"]}
	delete(object, "status")
	delete(jsontree.Map(object, "spec"), "clusterIP")
	delete(jsontree.Map(object, "spec"), "clusterIPs")
	text, err := json.Marshal(object)
	w.Must(err)
	w.Must(w.Apply(w.Context(), strings.ReplaceAll(string(text), "web."+w.Namespace, "web."+namespace)))
	w.Must(w.AwaitEndpoints(w.Context(), namespace))
}

// restoredAtThirty shifts to a clone at 30%, and then gives the owner a new UID. No record names another object's.
func restoredAtThirty(w *World, m Mesh) (before string) {
	w.CreateOwner()
	before = plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 30, toCanary()))
	w.Delete("Rollout", "web")
	w.CreateOwner()
	w.Restart()
	return before
}

func aRolloutIsAbortedAfterARestore(w *World, m Mesh) {
	before := restoredAtThirty(w, m)
	w.Shift(w.Router(m), Clones("v1", "", 0))
	w.Expect("v1=100", Get("/"), marked("/"))
	w.Restores(w.Router(m), before)

	restoredAtThirty(w, m)
	w.Restores(w.Router(m), before)
}

func aRolloutGoesOnAfterARestore(w *World, m Mesh) {
	before := restoredAtThirty(w, m)
	w.Shift(w.Router(m), Clones("v1", "v2", 60, toCanary()))
	w.Expect("v1=40 v2=60")
	w.Expect("v2=100", marked("/"))
	w.Restores(w.Router(m), before)
}

// Several clusters may share a mesh, and have owners of one name.
func aNamesakeFromElsewhereInheritsNothing(w *World, m Mesh) {
	plain(w, m, "web")
	elsewhere := w.Owner
	w.Shift(w.Router(m), Hosts(30))
	w.CreateOwner()
	w.Refuses(w.Router(m), Hosts(60), router.ErrOwned)

	w.Finalize(w.as(elsewhere, m))
	w.Shift(w.Router(m), Hosts(30))
	w.Refuses(w.as(elsewhere, m), Hosts(60), router.ErrOwned)
}

func aRolloutIsAbortedInAnotherNamespace(w *World, m Mesh) {
	plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 30))
	moved := NewWorld(w.T, w.Platform, w.Namespace+"-restored")
	moved.mesh = m
	moved.Advance(time.Hour)
	for _, object := range slices.Concat([]kube.Tree{w.Get("Service", "shared"), w.Get("Service", "shared-canary")}, w.List(m.Kind)) {
		w.recreate(object, moved.Namespace)
	}
	moved.Expect("v1=70 v2=30")
	moved.Shift(moved.Router(m), Clones("v1", "", 0))
	moved.Expect("v1=100")
	moved.Finalize(moved.Router(m))
	moved.hasNoClaims()
	w.Expect("v1=70 v2=30")
}

// deleteOwner deletes one that its controller's finalizer keeps, and waits for the garbage collector.
func deleteOwner(w *World, policy metav1.DeletionPropagation) {
	w.Edit("Rollout", "web", func(owner kube.Tree) { jsontree.Map(owner, "metadata")["finalizers"] = []any{"acme.io/traffic"} })
	w.Must(w.resource("Rollout").Delete(w.Context(), "web", metav1.DeleteOptions{PropagationPolicy: &policy}))
	w.Eventually("the collector is done", func() bool { return len(jsontree.List(w.Get("Rollout", "web"), "metadata", "finalizers")) == 1 })
}

func orphanedObjectsStay(w *World) {
	w.CreateOwner()
	r := w.Istio(w.Template(bareTemplate))
	w.Shift(r, Clones("v1", "v2", 10))
	deleteOwner(w, metav1.DeletePropagationOrphan)
	w.Shift(r, Clones("v1", "v2", 10)) // A controller may not have noticed yet.
	w.Finalize(r)
	w.Expect("v1=90 v2=10")
	w.hasNoClaims()
}

// The collector takes whatever refers to such an owner before its controller is asked.
func labelledObjectsOutlastAForegroundDeletion(w *World) {
	w.CreateOwner()
	r := w.Istio(w.Template(bareTemplate), func(c *istio.Config) { c.Settings.Ownership = ownership.Force(ownership.Label) })
	w.Shift(r, Clones("v1", "v2", 10))
	deleteOwner(w, metav1.DeletePropagationForeground)
	w.Finalize(r, router.Keep())
	w.Expect("v1=90 v2=10")
}
