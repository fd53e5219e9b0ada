package owned_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/owned"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

func TestASharedObjectStaysUntilItsLastOwnerLetsGo(t *testing.T) {
	w := newWorld(t, home)
	a, b := owned.Config{Owner: w.newOwner("a")}, owned.Config{Owner: w.newOwner("b")}
	w.apply(w.set(a), configMap("settings", "a", "1"))
	w.expectRefusal(router.ErrOwned, "Rollout", w.set(b), configMap("settings", "a", "2"))
	w.apply(w.set(b), configMap("settings", "b", "2"))
	w.remove(a.Owner)
	if live := get[corev1.ConfigMap](w, "settings"); live == nil || live.Data["b"] != "2" {
		t.Fatalf("got %v", live)
	}
	if w.finalize(w.set(b)); get[corev1.ConfigMap](w, "settings") != nil {
		t.Error("the last owner has left it")
	}
}

func TestWhatIsAdoptedIsHandedBackAsItWas(t *testing.T) {
	w := newWorld(t, home)
	config, boss := owned.Config{Owner: w.newOwner("a")}, w.newOwner("boss")
	theirs := configMap("settings", "level", "warn", "same", "1", "other", "x")
	theirs.OwnerReferences = []metav1.OwnerReference{{APIVersion: boss.APIVersion, Kind: boss.Kind, Name: boss.Name, UID: types.UID(boss.UID), Controller: new(true)}}
	w.create(theirs)
	w.create(configMap("plain"))
	ours := configMap("settings", "level", "debug", "same", "1", "new", "y")
	w.expectRefusal(router.ErrOwned, "another controller", w.set(config), ours)
	w.expectRefusal(router.ErrOwned, "Adopt", w.set(config), configMap("plain", "a", "b"))
	config.Adopt = true
	w.expectRefusal(router.ErrOwned, "TakeFields", w.set(config), ours)
	config.TakeFields = true
	if w.apply(w.set(config), ours); get[corev1.ConfigMap](w, "settings").Data["level"] != "debug" {
		t.Fatal("the field was not taken")
	}
	w.expectNoOp(w.set(config), ours)
	w.finalize(w.set(config))
	live := get[corev1.ConfigMap](w, "settings")
	if !maps.Equal(live.Data, theirs.Data) || hasMarks(live) || len(live.OwnerReferences) != 1 || !strings.Contains(live.ManagedFields[0].FieldsV1.String(), "f:level") {
		t.Errorf("got %v", live)
	}
}

func TestASweepFindsWhatAVanishedOwnerLeftInARemoteCluster(t *testing.T) {
	w := newWorld(t, remote)
	for _, name := range []string{"gone", "alive"} {
		owner := w.newOwner(name)
		owner.Installation = w.ns
		w.apply(w.set(owned.Config{Owner: owner}), configMap(name), configMap("shared", name, "1"))
		if refs := get[corev1.ConfigMap](w, name).OwnerReferences; len(refs) > 0 {
			t.Fatalf("the remote garbage collector would take it: %v", refs)
		}
	}
	sweep := router.Sweep{Installation: w.ns, Gone: func(_ context.Context, owner ownership.Owner) (bool, error) { return owner.Name == "gone", nil }}
	for _, sweep.DryRun = range []bool{true, false} {
		swept, err := owned.Sweep(t.Context(), w.connect(), sweep)
		if err != nil || len(swept) != 1 || len(swept[0].Plan) != 2 || (get[corev1.ConfigMap](w, "gone") != nil) != sweep.DryRun {
			t.Fatalf("dry run %t: got %v, %v", sweep.DryRun, swept, err)
		}
	}
	if get[corev1.ConfigMap](w, "alive") == nil || !maps.Equal(get[corev1.ConfigMap](w, "shared").Data, map[string]string{"alive": "1"}) {
		t.Error("the other owner's objects were harmed")
	}
}

func TestARoleInOneNamespaceIsEnough(t *testing.T) {
	w := newWorld(t, home)
	w.must(home.Apply(t.Context(), fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {namespace: %[1]s, name: sets},
 rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, create, patch, delete]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: %[1]s, name: sets},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sets}, subjects: [{kind: User, name: %[1]s}]}`, w.ns)))
	limited, err := home.ConfigFor(w.ns)
	w.must(err)
	w.use(limited)
	config := owned.Config{Owner: w.newOwner("a")}
	w.eventually("the role is in effect", func() bool {
		_, err := w.set(config).Apply(t.Context(), configMap("one"), configMap("two"))
		return err == nil
	})
	w.expectRefusal(router.ErrForbidden, "services", w.set(config), configMap("one"), service())
	if w.apply(w.set(config), configMap("one")); get[corev1.ConfigMap](w, "two") != nil {
		t.Error("a dropped object stays")
	}
	if w.finalize(w.set(config)); get[corev1.ConfigMap](w, "one") != nil {
		t.Error("Finalize has left it")
	}
}

func TestARouterAndASetShareObjects(t *testing.T) {
	w := newWorld(t, home)
	owner := w.newOwner("a")
	route := &unstructured.Unstructured{}
	w.must(route.UnmarshalJSON([]byte(`{"apiVersion":"networking.istio.io/v1","kind":"VirtualService","metadata":{"name":"web"},
		"spec":{"hosts":["web"],"http":[{"route":[{"destination":{"host":"web"}}]}]}}`)))
	set := w.set(owned.Config{Owner: owner})
	w.apply(set, service(), route)
	for _, version := range []string{"v1", "v2"} {
		w.must(home.SetPods(t.Context(), w.ns, version, map[string]string{"app": "web", "version": version}, 1))
	}
	live := route.DeepCopy()
	read := func() string {
		w.must(home.Client.Get(t.Context(), client.ObjectKey{Namespace: w.ns, Name: "web"}, live))
		return fmt.Sprint(live.Object["spec"])
	}
	written := read()
	r, err := istio.New(w.connect(), istio.Config{Owner: owner, Settings: router.Settings{Settle: time.Millisecond}, Namespace: w.ns, VirtualServices: []istio.VirtualService{{Name: "web"}}})
	w.must(err)
	shift := func(percent float64) {
		w.eventually("the router is done", func() bool {
			result, err := r.Apply(t.Context(), router.Traffic{
				Stable:   router.Backend{Service: "web", Revision: map[string]string{"version": "v1"}},
				Canaries: []router.Canary{{Service: "web", Revision: map[string]string{"version": "v2"}, Percent: percent}},
			})
			w.must(err)
			return result.Done
		})
	}
	shift(50)
	if w.apply(set, service(), route); !strings.Contains(read(), "weight:50") {
		t.Fatalf("the set has undone the step: %s", read())
	}
	w.expectNoOp(set, service(), route)
	if _, err := set.Apply(t.Context(), service()); !errors.Is(err, router.ErrRetry) {
		t.Errorf("dropping a route in mid-rollout: %v", err)
	}

	// An operator may also store a record of its own making.
	read()
	id := owner.ClaimID("mine")
	w.must(unstructured.SetNestedField(live.Object, "x", "metadata", "labels", ownership.KeyPrefix+id))
	w.must(unstructured.SetNestedField(live.Object, `{"v":7,"keys":["a"]}`, "metadata", "annotations", ownership.KeyPrefix+id))
	live.SetAnnotations(maps.Collect(func(yield func(string, string) bool) {
		maps.All(live.GetAnnotations())(yield)
		yield(ownership.KeyPrefix+id, `{"v":7,"keys":["a"]}`)
	}))
	w.update(live)
	if shift(0); strings.Contains(read(), "weight:50") {
		t.Fatalf("the abort has left %s", read())
	}
	w.eventually("the router has let go", func() bool {
		result, err := r.Finalize(t.Context())
		w.must(err)
		return result.Done
	})
	if w.apply(set, service(), route); read() != written {
		t.Errorf("got %s, want %s", read(), written)
	}
	w.expectNoOp(set, service(), route)
}
