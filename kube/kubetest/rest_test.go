package kubetest_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube/kubetest"
)

func TestCreateAndUpdate(t *testing.T) {
	c, ctx := newCluster(t), t.Context()
	created, err := c.virtual.Create(ctx, parse(t, virtual("web, uid: mine", "spec: {hosts: [a]}\nstatus: {a: b}")), metav1.CreateOptions{})
	must(t, err)
	if created.GetUID() == "mine" || created.GetUID() == "" || created.GetGeneration() != 1 || created.Object["status"] != nil {
		t.Errorf("created %v", created)
	}
	_, err = c.virtual.Create(ctx, parse(t, virtual("web", "")), metav1.CreateOptions{})
	failsWith(t, err, apierrors.IsAlreadyExists)

	c.apply(virtual("web", "spec: {hosts: [a]}\nstatus: {seen: true}"))
	live, err := c.virtual.Get(ctx, "web", metav1.GetOptions{})
	must(t, err)
	for _, step := range []struct {
		name       string
		value      any
		path       []string
		written    bool
		generation int64
	}{
		{"nothing", []any{"a"}, []string{"spec", "hosts"}, false, 1},
		{"empty labels", map[string]any{}, []string{"metadata", "labels"}, false, 1},
		{"status", false, []string{"status", "seen"}, false, 1},
		{"label", "b", []string{"metadata", "labels", "a"}, true, 1},
		{"spec", []any{"b"}, []string{"spec", "hosts"}, true, 2},
	} {
		before, _ := strconv.Atoi(live.GetResourceVersion())
		live, err = c.virtual.Update(ctx, &unstructured.Unstructured{Object: jsontree.With(live.Object, step.value, step.path...)}, metav1.UpdateOptions{})
		must(t, err)
		after, _ := strconv.Atoi(live.GetResourceVersion())
		if (after > before) != step.written || live.GetGeneration() != step.generation {
			t.Errorf("%s: version %d to %d, generation %d", step.name, before, after, live.GetGeneration())
		}
		holds(t, live, "{seen: true}", "status")
	}
}

func TestUpdateRefusals(t *testing.T) {
	for name, tc := range map[string]struct {
		field string
		value any
		is    func(error) bool
	}{
		"stale version":   {"resourceVersion", "999", apierrors.IsConflict},
		"no version":      {"resourceVersion", nil, apierrors.IsInvalid},
		"other UID":       {"uid", "other", apierrors.IsConflict},
		"absent":          {"name", "other", apierrors.IsNotFound},
		"other namespace": {"namespace", "other", apierrors.IsBadRequest},
		"label key":       {"labels", map[string]any{"a b": "c"}, apierrors.IsInvalid},
		"label value":     {"labels", map[string]any{"a": strings.Repeat("x", 64)}, apierrors.IsInvalid},
		"label type":      {"labels", map[string]any{"a": true}, apierrors.IsBadRequest},
		"annotations":     {"annotations", map[string]any{"a": strings.Repeat("x", 256<<10)}, apierrors.IsInvalid},
		"owner":           {"ownerReferences", []any{map[string]any{"name": "a"}}, apierrors.IsInvalid},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, virtual("web", ""))
			before := c.Object("VirtualService", "shop", "web")
			edited := &unstructured.Unstructured{Object: jsontree.With(before.Object, tc.value, "metadata", tc.field)}
			_, err := c.virtual.Update(t.Context(), edited, metav1.UpdateOptions{})
			failsWith(t, err, tc.is)
			equal(t, c.Object("VirtualService", "shop", "web"), before)
		})
	}
}

func TestNames(t *testing.T) {
	c := newCluster(t, virtual("web.v1", ""))
	for _, name := range []string{"web.v1", "Web", strings.Repeat("a", 64), `""`} {
		_, err := c.services.Create(t.Context(), parse(t, service(name, "")), metav1.CreateOptions{})
		failsWith(t, err, apierrors.IsInvalid)
	}
	created, err := c.services.Create(t.Context(), parse(t, service(`"", generateName: web-`, "")), metav1.CreateOptions{})
	must(t, err)
	equal(t, len(created.GetName()), len("web-12345"))
}

func TestList(t *testing.T) {
	c := newCluster(t, virtual("b, labels: {app: web, tier: x}", ""), virtual("a, labels: {app: api}", ""), virtual("c", ""),
		strings.Replace(virtual("d, labels: {app: web}", ""), "shop", "zoo", 1))
	c.apply(virtual("c, labels: {app: web}", ""), virtual("c", ""))
	for _, tc := range []struct{ namespace, labels, fields, want string }{
		{"", "", "", "abcd"},
		{"shop", "", "", "abc"},
		{"", "app=web", "", "bd"},
		{"shop", "app=web", "", "b"},
		{"", "app", "", "abd"},
		{"", "!app", "", "c"},
		{"", "app!=web", "", "ac"},
		{"shop", "app in (web,api)", "", "ab"},
		{"", "app=web,tier", "", "b"},
		{"", "app=none", "", ""},
		{"", "", "metadata.name=c", "c"},
	} {
		list, err := c.resource(istio, "virtualservices").Namespace(tc.namespace).List(t.Context(),
			metav1.ListOptions{LabelSelector: tc.labels, FieldSelector: tc.fields})
		must(t, err)
		got := ""
		for _, item := range list.Items {
			got += item.GetName()
		}
		if got != tc.want {
			t.Errorf("%+v: got %q", tc, got)
		}
	}
	for _, options := range []metav1.ListOptions{{LabelSelector: "a b"}, {FieldSelector: "spec.a=b"}} {
		_, err := c.virtual.List(t.Context(), options)
		failsWith(t, err, apierrors.IsBadRequest)
	}
}

func TestDelete(t *testing.T) {
	c, ctx := newCluster(t, virtual("web", "")), t.Context()
	live := c.Object("VirtualService", "shop", "web")
	for _, wrong := range []metav1.Preconditions{{UID: ptr.To(types.UID("other"))}, {ResourceVersion: ptr.To("999")}} {
		failsWith(t, c.virtual.Delete(ctx, "web", metav1.DeleteOptions{Preconditions: &wrong}), apierrors.IsConflict)
	}
	right := &metav1.Preconditions{UID: ptr.To(live.GetUID()), ResourceVersion: ptr.To(live.GetResourceVersion())}
	must(t, c.virtual.Delete(ctx, "web", metav1.DeleteOptions{Preconditions: right}))
	failsWith(t, c.virtual.Delete(ctx, "web", metav1.DeleteOptions{}), apierrors.IsNotFound)
}

func TestFinalizers(t *testing.T) {
	c, ctx := newCluster(t, virtual("web, finalizers: [acme.io/hold]", "")), t.Context()
	must(t, c.virtual.Delete(ctx, "web", metav1.DeleteOptions{}))
	live, err := c.virtual.Get(ctx, "web", metav1.GetOptions{})
	must(t, err)
	if live.GetDeletionTimestamp() == nil {
		t.Error("no deletionTimestamp")
	}
	live.SetFinalizers([]string{"acme.io/hold", "acme.io/more"})
	_, err = c.virtual.Update(ctx, live, metav1.UpdateOptions{})
	failsWith(t, err, apierrors.IsInvalid)
	live.SetFinalizers(nil)
	_, err = c.virtual.Update(ctx, live, metav1.UpdateOptions{})
	must(t, err)
	equal(t, names(c.Objects("", "")), nil)
}

func TestDryRun(t *testing.T) {
	c, ctx, all := newCluster(t, virtual("web", "")), t.Context(), []string{metav1.DryRunAll}
	before := c.Objects("", "")
	_, err := c.virtual.Create(ctx, parse(t, virtual("other", "")), metav1.CreateOptions{DryRun: all})
	must(t, err)
	edited := before[0].DeepCopy()
	edited.SetLabels(map[string]string{"a": "b"})
	_, err = c.virtual.Update(ctx, edited, metav1.UpdateOptions{DryRun: all})
	must(t, err)
	must(t, c.virtual.Delete(ctx, "web", metav1.DeleteOptions{DryRun: all}))
	equal(t, c.Objects("", ""), before)
}

func (c *cluster) get(path, accept string) (int, string) {
	c.t.Helper()
	req, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, c.Config().Host+path, nil)
	must(c.t, err)
	req.Header.Set("Accept", accept)
	resp, err := c.RoundTrip(req)
	must(c.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(c.t, err)
	return resp.StatusCode, string(body)
}

func TestDiscovery(t *testing.T) {
	c := newCluster(t, manifest("acme.io/v1alpha1", "Policy", "a", ""), "{apiVersion: acme.io/v1alpha1, kind: Fleet, metadata: {name: a}}")
	for path, want := range map[string]map[string]bool{
		"/api/v1":                {"namespaces": false, "pods": true, "services": true},
		"/apis/acme.io/v1alpha1": {"policies": true, "fleets": false},
		"/apis/" + gateway: {
			"gatewayclasses": false, "gateways": true, "grpcroutes": true, "httproutes": true, "referencegrants": true, "tcproutes": true, "tlsroutes": true,
		},
	} {
		_, body := c.get(path, "")
		var list metav1.APIResourceList
		must(t, json.Unmarshal([]byte(body), &list))
		got := map[string]bool{}
		for _, r := range list.APIResources {
			got[r.Name] = r.Namespaced
		}
		equal(t, got, want)
	}
	_, err := c.resource("acme.io/v1alpha1", "fleets").Get(t.Context(), "a", metav1.GetOptions{})
	must(t, err)
}

func TestUnservedPathsArePlainText(t *testing.T) {
	c := newCluster(t, virtual("web", ""), service("web", ""))
	c.Uninstall("VirtualService")
	for _, path := range []string{
		"/", "/apis/acme.io/v1", "/apis/" + istio + "/namespaces/shop/virtualservices/web",
		"/apis/networking.istio.io/v1beta1/destinationrules", "/api/v1/services/web", "/api/v1/namespaces/shop/services/web/status",
	} {
		if code, body := c.get(path, ""); code != http.StatusNotFound || body != "404 page not found\n" {
			t.Errorf("%s: %d %s", path, code, body)
		}
	}
	_, err := c.virtual.Get(t.Context(), "web", metav1.GetOptions{})
	failsWith(t, err, apierrors.IsUnexpectedServerError)

	c.apply(virtual("other", ""))
	_, err = c.virtual.Get(t.Context(), "web", metav1.GetOptions{})
	failsWith(t, err, func(err error) bool { return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) })
}

func TestPartialObjectMetadata(t *testing.T) {
	c := newCluster(t, service("web", ""))
	for path, kind := range map[string]string{"/api/v1/namespaces/shop/services/web": "PartialObjectMetadata", "/api/v1/services": "PartialObjectMetadataList"} {
		_, body := c.get(path, "application/json;as="+kind+";g=meta.k8s.io;v=v1")
		if parse(t, body).GetKind() != kind || strings.Contains(body, `"spec"`) || !strings.Contains(body, `"name":"web"`) {
			t.Errorf("%s: %s", path, body)
		}
	}
}

func TestUnsupportedVerbs(t *testing.T) {
	c, ctx := newCluster(t, virtual("web", "")), t.Context()
	_, err := c.virtual.Patch(ctx, "web", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
	failsWith(t, err, apierrors.IsMethodNotSupported)
	_, err = c.virtual.Watch(ctx, metav1.ListOptions{})
	failsWith(t, err, apierrors.IsMethodNotSupported)
	failsWith(t, c.virtual.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}), apierrors.IsMethodNotSupported)
}

func TestCancelledRequestWritesNothing(t *testing.T) {
	c := newCluster(t, virtual("web", ""))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	failsWith(t, c.virtual.Delete(ctx, "web", metav1.DeleteOptions{}), func(err error) bool { return errors.Is(err, context.Canceled) })
	equal(t, names(c.Objects("", "")), []string{"web"})
}

func TestRequestLog(t *testing.T) {
	c, ctx := newCluster(t, service("other", "selector: {app: web}")), t.Context()
	var written []string
	c.AfterWrite(func(r kubetest.Request) { written = append(written, r.Verb+strconv.Itoa(len(c.Objects(r.Kind, "")))) })
	live, err := c.virtual.Create(ctx, parse(t, virtual("web", "")), metav1.CreateOptions{})
	must(t, err)
	_, err = c.virtual.Update(ctx, live, metav1.UpdateOptions{})
	must(t, err)
	_, err = c.virtual.List(ctx, metav1.ListOptions{})
	must(t, err)
	must(t, c.virtual.Delete(ctx, "web", metav1.DeleteOptions{}))
	failsWith(t, c.virtual.Delete(ctx, "web", metav1.DeleteOptions{}), apierrors.IsNotFound)
	c.get("/api/v1", "")

	write := func(verb string) kubetest.Request {
		return kubetest.Request{Verb: verb, Kind: "VirtualService", Namespace: "shop", Name: "web", Write: true}
	}
	equal(t, c.Requests(), []kubetest.Request{
		write("create"), write("update"), {Verb: "list", Kind: "VirtualService", Namespace: "shop"},
		write("delete"), write("delete"), {Verb: "get", Kind: "APIResourceList", Name: "v1"},
	})
	equal(t, written, []string{"create1", "update1", "delete0"})
	c.ResetRequests()
	equal(t, c.Requests(), nil)
}

func TestFaults(t *testing.T) {
	for status, is := range map[int]func(error) bool{
		403: apierrors.IsForbidden, 404: apierrors.IsNotFound, 409: apierrors.IsConflict, 422: apierrors.IsInvalid,
		429: apierrors.IsTooManyRequests, 500: apierrors.IsInternalError, 503: apierrors.IsServiceUnavailable,
	} {
		for _, applied := range []bool{false, true} {
			c, observed := newCluster(t, virtual("web", "")), false
			c.Intercept(func(kubetest.Request) kubetest.Fault { return kubetest.Fault{Status: status, Applied: applied} })
			c.AfterWrite(func(kubetest.Request) { observed = true })
			failsWith(t, c.virtual.Delete(t.Context(), "web", metav1.DeleteOptions{}), is)
			equal(t, []bool{c.Object("VirtualService", "shop", "web") == nil, observed}, []bool{applied, applied})
			equal(t, len(c.Requests()), 1)
		}
	}
}

func TestInterceptCanPlayAnotherWriter(t *testing.T) {
	c := newCluster(t, virtual("web", ""))
	c.Intercept(func(kubetest.Request) kubetest.Fault {
		c.apply(virtual("web", "spec: {hosts: [theirs]}"))
		return kubetest.Fault{}
	})
	_, err := c.virtual.Update(t.Context(), c.Object("VirtualService", "shop", "web"), metav1.UpdateOptions{})
	failsWith(t, err, apierrors.IsConflict)
}

func TestConcurrentWritersLoseNothing(t *testing.T) {
	c := newCluster(t, manifest(gateway, "HTTPRoute", "web", "spec: {parentRefs: [{name: edge}]}"))
	c.SetGateway(accept)
	const writers = 16
	var wg sync.WaitGroup
	for i := range writers {
		wg.Add(1)
		go func() {
			defer wg.Done()
			for {
				live := c.Object("HTTPRoute", "shop", "web")
				live.Object = jsontree.With(live.Object, append(jsontree.List(live.Object, "spec", "hostnames"), strconv.Itoa(i)), "spec", "hostnames")
				c.Cache().Freeze()
				if _, err := c.routes.Update(t.Context(), live, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
					return
				}
			}
		}()
	}
	wg.Wait()
	live := c.Object("HTTPRoute", "shop", "web")
	equal(t, len(jsontree.List(live.Object, "spec", "hostnames")), writers)
	equal(t, observedGeneration(live), writers+1)
}
