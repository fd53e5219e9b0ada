package kubetest_test

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestApplyFormats(t *testing.T) {
	c := newCluster(t, strings.ReplaceAll("# nothing\n---\n"+manifest("networking.istio.io/v1alpha3", "VirtualService", "a", "")+"---\n---\n"+
		"{\n\t\"kind\": \"List\", \"items\": [{\"apiVersion\": \"v1\", \"kind\": \"Service\", \"metadata\": {\"name\": \"b\"}}]}\n", "\n", "\r\n"))
	equal(t, names(c.Objects("", "")), []string{"b", "a"})
	equal(t, names(c.Objects("", "default")), []string{"b"})
	equal(t, c.Object("VirtualService", "shop", "a").GetAPIVersion(), istio)
}

func TestApplyKeepsALastLineThatFillsTheReadersBuffer(t *testing.T) {
	c := newCluster(t)
	const service = "{apiVersion: v1, kind: Service, metadata: {name: a}}"
	if err := c.Apply(service + strings.Repeat(" ", 4096-len(service))); err != nil {
		t.Fatal(err)
	}
	equal(t, names(c.Objects("", "")), []string{"a"})
}

func TestApplyRefusals(t *testing.T) {
	c := newCluster(t, virtual("web, uid: a", ""), "{apiVersion: acme.io/v1, kind: Fleet, metadata: {name: all}}")
	before := c.Objects("", "")
	for _, bad := range []string{
		"a: [", "just text", "kind: Service", "{kind: List, items: [1]}", "{apiVersion: v1, kind: Service, metadata: 1}",
		virtual("other", "") + "---\n: [", virtual("web, uid: b, labels: {a b: c}", ""), manifest("acme.io/v1", "Fleet", "a", ""),
	} {
		if c.Apply(bad) == nil {
			t.Errorf("applied %q", bad)
		}
	}
	equal(t, c.Objects("", ""), before)
}

func TestApplyReplaces(t *testing.T) {
	c := newCluster(t, virtual("web, uid: mine, labels: {a: b}", "spec: {hosts: [a]}\nstatus: {seen: true}"))
	c.apply(virtual("web, resourceVersion: '999'", "spec: {gateways: [b], hosts: null}"))
	live := c.Object("VirtualService", "shop", "web")
	holds(t, live, "{gateways: [b]}", "spec")
	holds(t, live, "{seen: true}", "status")
	holds(t, live, "null", "metadata", "labels")
	holds(t, live, "mine", "metadata", "uid")
}

func TestKindsThatShareAName(t *testing.T) {
	c := newCluster(t, manifest(istio, "Gateway", "old", ""), manifest(gateway, "Gateway", "new", ""))
	equal(t, names(c.Objects("Gateway", "")), []string{"new"})
	equal(t, names(c.Objects("Gateway.networking.istio.io", "")), []string{"old"})
}

func TestUpdateHelper(t *testing.T) {
	c := newCluster(t, virtual("web", "spec: {}"))
	edited := c.Object("VirtualService", "shop", "web")
	spec := edited.Object["spec"].(map[string]any)
	spec["hosts"], edited.Object["status"] = []string{"a"}, map[string]int{"seen": 1}
	holds(t, c.Object("VirtualService", "shop", "web"), "{}", "spec")
	must(t, c.Update(edited))
	spec["hosts"] = nil
	holds(t, c.Object("VirtualService", "shop", "web"), "{hosts: [a]}", "spec")
	holds(t, c.Object("VirtualService", "shop", "web"), "{seen: 1}", "status")

	failsWith(t, c.Update(edited), apierrors.IsConflict)
	failsWith(t, c.Update(parse(t, virtual("absent", ""))), apierrors.IsNotFound)
	failsWith(t, c.Update(parse(t, rollout("a", "a"))), meta.IsNoMatchError)
	failsWith(t, c.Update(c.Object("Unknown", "shop", "web")), func(err error) bool { return err != nil })
}

func TestCache(t *testing.T) {
	c, ctx := newCluster(t, virtual("a, labels: {app: web}", "")), t.Context()
	cache, gvk := c.Cache(), schema.FromAPIVersionAndKind(istio, "VirtualService")
	listed := func() (out []string) {
		objects, err := cache.List(ctx, gvk, "shop", labels.SelectorFromSet(labels.Set{"app": "web"}))
		must(t, err)
		for _, object := range objects {
			out = append(out, object.(*unstructured.Unstructured).GetName())
		}
		return out
	}
	held, err := cache.Get(ctx, gvk, "shop", "a")
	must(t, err)
	snapshot := held.DeepCopyObject()

	cache.Freeze()
	c.apply(virtual("a", "spec: {hosts: [a]}"), virtual("b, labels: {app: web}", ""))
	equal(t, listed(), []string{"a"})
	_, err = cache.Get(ctx, gvk, "shop", "b")
	failsWith(t, err, apierrors.IsNotFound)

	cache.Thaw()
	equal(t, listed(), []string{"b"})
	equal(t, held, snapshot)
	equal(t, c.Requests(), nil)

	c.Uninstall("VirtualService")
	_, err = cache.List(ctx, gvk, "", nil)
	failsWith(t, err, meta.IsNoMatchError)
}
