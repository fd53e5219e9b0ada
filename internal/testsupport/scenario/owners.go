package scenario

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

func ownerScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){
		twoOwnersShareAnObject, manyOwnersDoNotStorm, aConflictIsRebuilt, aRestoredOwnerTakesItsObjectsBack,
		theCollectorNeverTakesARoutesDestination, aDamagedRecordIsRefused, aSweepFinalizesOnlyWhatIsGoneAndOurs, objectsMapBackToOwners,
	}
}

// as returns a router of another owner.
func (w *World) as(owner ownership.Owner, m Mesh, adjust ...func(*Setup)) router.Router {
	own := w.Owner
	defer func() { w.Owner = own }()
	w.Owner = owner
	return w.Router(m, adjust...)
}

func (w *World) otherOwner(name string) ownership.Owner {
	owner := w.Owner
	owner.Name, owner.UID = name, owner.UID+"-"+name
	return owner
}

func twoOwnersShareAnObject(w *World, m Mesh) {
	before := threeRoutes(w, m)
	first, second := w.Router(m, routes("foo")), w.as(w.otherOwner("second"), m, routes("baz"))
	w.Shift(second, Hosts(20, toCanary()))
	alone := w.Snapshot()
	w.Shift(first, Hosts(10, toCanary()))
	err := w.Refuses(w.Router(m), Hosts(10, toCanary()), router.ErrOwned, "second", "baz")
	w.Check(err.Holder.Name == "second", "got %v", err.Holder)
	w.Restores(first, alone)
	w.Restores(second, before)
}

func manyOwnersDoNotStorm(w *World, m Mesh) {
	w.Unwatch()
	owners := map[string]int{"VirtualService": 20, "HTTPRoute": 16}[m.Kind]
	var rules []string
	var routers []router.Router
	for i := range owners {
		name := fmt.Sprintf("r%02d", i)
		rules, routers = append(rules, m.Rule(name, "/"+name, "web")), append(routers, w.as(w.otherOwner(name), m, routes(name)))
	}
	w.Create(m.Object("web", rules...))
	var group sync.WaitGroup
	for i, r := range routers {
		group.Add(1)
		go func() {
			defer group.Done()
			if result, err := r.Apply(w.Context(), Hosts(float64(i+1))); err != nil || !result.Done {
				w.Errorf("owner %d: %+v, %v", i, result, err)
			}
		}()
	}
	group.Wait()
	writes := len(w.Writes())
	w.Check(writes <= 2*owners, "%d owners took %d writes", owners, writes)
	for i := range owners {
		w.Expect(fmt.Sprintf("v1=%d v2=%d", 99-i, i+1), Get(fmt.Sprintf("/r%02d", i)))
	}
}

func aConflictIsRebuilt(w *World, m Mesh) {
	plain(w, m, "web")
	edits := 0
	interfere := func(times int) {
		w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			if request.Method == http.MethodPut && times > 0 {
				times, edits = times-1, edits+1
				w.Edit(m.Kind, "web", func(object kube.Tree) {
					object["metadata"] = jsontree.With(jsontree.Map(object, "metadata"), fmt.Sprint(edits), "labels", "edit")
				})
			}
			return send()
		}
	}
	interfere(2)
	w.Shift(w.Router(m), Hosts(10))
	w.Check(jsontree.Get(w.Get(m.Kind, "web"), "metadata", "labels", "edit") == "2", "the other writer's edit is lost")
	interfere(100)
	_, err := w.Router(m).Apply(w.Context(), Hosts(20))
	w.Check(errors.Is(err, router.ErrRetry) && edits < 20, "got %v after %d conflicts", err, edits)
}

func aRestoredOwnerTakesItsObjectsBack(w *World, m Mesh) {
	before := plain(w, m, "shared")
	w.Owner.Installation = "blue"
	w.Shift(w.Router(m), Clones("v1", "v2", 10))
	w.Owner.UID += "-restored"
	for _, installation := range []string{"green", ""} {
		namesake := w.Owner
		namesake.Installation = installation
		w.Refuses(w.as(namesake, m), Clones("v1", "v2", 20), router.ErrOwned)
		w.Finalize(w.as(namesake, m))
	}
	w.Expect("v1=90 v2=10")
	w.Shift(w.Router(m), Clones("v1", "v2", 20))
	w.Restores(w.Router(m), before)
}

// CreateOwner makes the world's owner a real object.
func (w *World) CreateOwner() {
	w.Create("{apiVersion: acme.io/v1, kind: Rollout, metadata: {name: web, namespace: $NS}}")
	w.Owner.UID = jsontree.String(w.Get("Rollout", "web"), "metadata", "uid")
}

func theCollectorNeverTakesARoutesDestination(w *World, m Mesh) {
	w.CreateOwner()
	plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 10))
	w.Check(!strings.Contains(w.Snapshot(), w.Owner.UID), "there is an owner reference:\n%s", w.Snapshot())
	w.Delete("Rollout", "web")
	w.Expect("v1=90 v2=10")
}

func aDamagedRecordIsRefused(w *World, m Mesh) {
	plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 10))
	key := ownership.KeyPrefix + w.Owner.ClaimID(strings.ToLower(m.Name))
	record := jsontree.String(w.Get(m.Kind, "web"), "metadata", "annotations", key)
	for text, word := range map[string]string{
		record[:len(record)/2]: "damaged", "null": "damaged", strings.Replace(record, `"format":`, `"format":9`, 1): "upgrade",
		strings.Replace(record, `"strategy":"Shared"`, `"strategy":"Label","created":true`, 1): "damaged",
	} {
		w.Edit(m.Kind, "web", func(object kube.Tree) { jsontree.Map(object, "metadata", "annotations")[key] = text })
		w.Refuses(w.Router(m), Clones("v1", "v2", 20), router.ErrRecord, key, word)
		_, err := w.Router(m).Finalize(w.Context())
		w.Check(errors.Is(err, router.ErrRecord) && len(w.Writes()) == 0, "Finalize gave %v", err)
	}
	wipe(w, m, "annotations") // the documented way out
	w.Shift(w.Router(m), Clones("v1", "v2", 20))
	w.Finalize(w.Router(m))
	w.Expect("old+v1+v2=100")
	w.Check(w.Get("Service", "shared-canary") == nil, "the clone leaks")
}

func aSweepFinalizesOnlyWhatIsGoneAndOurs(w *World, m Mesh) {
	w.Create(m.Object("web", m.Rule("a", "/a", "web"), m.Rule("b", "/b", "web"), m.Rule("main", "", "shared")))
	w.Owner.Installation = w.Namespace
	alive, foreign := w.otherOwner("alive"), w.otherOwner("foreign")
	foreign.Installation = "elsewhere"
	w.Shift(w.as(alive, m, routes("a")), Hosts(10))
	w.Shift(w.as(foreign, m, routes("b")), Hosts(10))
	before := w.Snapshot()
	w.Shift(w.Router(m), Clones("v1", "v2", 10, toCanary()))
	sweep := func(dry bool) router.Swept {
		request := router.Sweep{Installation: w.Namespace, DryRun: dry, Settings: w.Settings(),
			Gone: func(_ context.Context, owner ownership.Owner) (bool, error) { return owner.Name != "alive", nil }}
		swept, err := istio.Sweep(w.Context(), w.Cluster, istio.Scope{}, request)
		more, moreErr := gatewayapi.Sweep(w.Context(), w.Cluster, gatewayapi.Scope{}, request)
		// Other tests leave damaged records in the cluster.
		for _, err := range []error{err, moreErr} {
			w.Check(err == nil || !strings.Contains(err.Error(), w.Namespace+"/"), "%v", err)
		}
		swept = append(swept, more...)
		w.Check(len(swept) == 1 && swept[0].Owner == w.Owner, "swept %+v", swept)
		return swept[0]
	}
	w.Writes()
	w.Check(len(sweep(true).Plan) > 0 && len(w.Writes()) == 0, "the dry run wrote, or planned nothing")
	w.Run(func() (router.Result, error) { return sweep(false).Result, nil })
	w.Check(w.Snapshot() == before, "the sweep left\n%s", w.Snapshot())
}

func objectsMapBackToOwners(w *World, m Mesh) {
	plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 10))
	watch := kube.Watch{Cluster: w.Cluster, Kinds: append(istio.Kinds(), gatewayapi.Kinds()...)}
	expect := func(kind string, object kube.Tree, want ...ownership.Owner) {
		owners, err := watch.Owners(w.Context(), kind, &unstructured.Unstructured{Object: object})
		// On a shared cluster, the routes of other scenarios are neighbours on the same host.
		owners = slices.DeleteFunc(owners, func(owner ownership.Owner) bool { return owner.Namespace != w.Namespace })
		w.Check(err == nil && slices.Equal(owners, want), "got %v, %v for %v", owners, err, object)
	}
	expect(m.Kind, w.Get(m.Kind, "web"), w.Owner)
	expect("Service", w.Get("Service", "shared-canary"), w.Owner)
	expect("Service", w.Get("Service", "legacy"))
	expect("Pod", w.Get("Pod", "v2-0"), w.Owner)
	for _, slice := range w.List("EndpointSlice") {
		if strings.HasPrefix(jsontree.String(slice, "metadata", "labels", "kubernetes.io/service-name"), "shared") {
			expect("EndpointSlice", slice, w.Owner)
		} else {
			expect("EndpointSlice", slice)
		}
	}
}

// Wakes reports whether an event for an object would wake the owner.
func (w *World) Wakes(kinds []kube.Kind, kind, name string) bool {
	w.Helper()
	owners, err := kube.Watch{Cluster: w.Cluster, Kinds: kinds}.Owners(w.Context(), kind, &unstructured.Unstructured{Object: w.Get(kind, name)})
	w.Must(err)
	return slices.Contains(owners, w.Owner)
}
