package istio_test

import (
	"errors"
	"strings"
	"testing"

	istiov1beta1 "istio.io/client-go/pkg/apis/networking/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/router"
)

func newRouter(w *scenario.World, template runtime.Object, rules ...runtime.Object) (router.Router, error) {
	return istio.New(w.Cluster, istio.Config{
		Owner: w.Owner, Namespace: w.Namespace, Settings: w.Settings(),
		VirtualServices: []istio.VirtualService{{Name: "web", Template: template}}, DestinationRules: rules,
	})
}

func TestTemplatesThatIstiodWouldRejectAreRefused(t *testing.T) {
	w := worldOf(t, "")
	const host = "hosts: [web], "
	for spec, word := range map[string]string{
		host + "http: [{timeout: 1s, retries: {attempts: 2}, match: [{headers: {a: {regex: b}}}], mirror: {host: a}}]": "",
		host + "tls: [{match: [{sniHosts: [web]}]}]": "",
		"http: [{}]":                                             "there are none",
		"hosts: ['*']":                                           "only on a gateway",
		"hosts: ['*.example', a.example]":                        "overlaps",
		host + "http: [{timeout: 1us}]":                          "milliseconds",
		host + "http: [{retries: {retryOn: 5xx}}]":               "attempts",
		host + "http: [{fault: {}}]":                             "delay or an abort",
		host + "http: [{match: [{uri: {regex: '('}}]}]":          "RE2",
		host + "http: [{headers: {request: {set: {a: '5%'}}}}]":  "stray",
		host + "http: [{headers: {response: {remove: [':a']}}}]": "may not be removed",
		host + "tls: [{match: [{sniHosts: [other]}]}]":           "not among the hosts",
	} {
		_, err := newRouter(w, scenario.Typed[unstructured.Unstructured](w, "{kind: VirtualService, spec: {"+spec+"}}"))
		if word == "" && err != nil || word != "" && (!errors.Is(err, router.ErrInvalid) || !strings.Contains(err.Error(), word)) {
			t.Errorf("%s: got %v, want %q", spec, err, word)
		}
	}
}

func TestATemplateIsOfAnyTypeForItsKind(t *testing.T) {
	for name, c := range map[string]struct {
		template func(*scenario.World) runtime.Object
		err      error
	}{
		"typed": {template: func(w *scenario.World) runtime.Object {
			return scenario.Typed[istiov1beta1.VirtualService](w, "spec: {hosts: [web]}")
		}},
		"unstructured": {template: func(w *scenario.World) runtime.Object {
			return scenario.Typed[unstructured.Unstructured](w, "{kind: VirtualService, spec: {hosts: [web]}}")
		}},
		"a nil pointer is none": {func(*scenario.World) runtime.Object { return (*istiov1beta1.VirtualService)(nil) }, router.ErrNoRoute},
		"another kind":          {func(*scenario.World) runtime.Object { return new(corev1.Service) }, router.ErrInvalid},
	} {
		t.Run(name, func(t *testing.T) {
			w := worldOf(t, "")
			rule := scenario.Typed[istiov1beta1.DestinationRule](w, "{metadata: {name: web}, spec: {host: web, subsets: [{name: a, labels: {a: b}}]}}")
			r, err := newRouter(w, c.template(w), rule)
			if err == nil {
				_, err = r.Plan(t.Context(), scenario.Hosts(10))
			}
			if w.Check(errors.Is(err, c.err), "got %v, want %v", err, c.err); err == nil {
				w.Shift(r, scenario.Hosts(10))
				w.Expect("v1=90 v2=10")
			}
		})
	}
}

func TestAHookLosesNoFieldThatItsTypeLacks(t *testing.T) {
	type olderType struct {
		Spec struct {
			Hosts    []string `json:"hosts"`
			ExportTo []string `json:"exportTo"`
			HTTP     []struct {
				Route []kube.Tree `json:"route"`
			} `json:"http"`
		} `json:"spec"`
		Metadata kube.Tree `json:"metadata"`
	}
	w := worldOf(t, "")
	r := w.Istio(w.Template("spec: {hosts: [web]}"), func(c *istio.Config) {
		c.Hook.VirtualService = kube.HookOf(func(vs *olderType) error { vs.Spec.ExportTo = []string{"."}; return nil })
	})
	w.Shift(r, scenario.Hosts(10))
	w.Check(len(jsontree.List(w.Get("VirtualService", "web"), "spec", "exportTo")) == 1, "the hook has not run")
	w.Refuses(r, with(scenario.Hosts(10), func(c *router.Canary) { c.Mirror = &router.Mirror{Percent: 5} }), router.ErrUnsupported, "spec.http[0].mirrors")
}

func TestAHookKeepsAnEnumThatItsTypeLeavesOut(t *testing.T) {
	hook := kube.HookOf(func(*istiov1beta1.DestinationRule) error { return nil })
	rule := func(tls kube.Tree) kube.Tree {
		return kube.Tree{"spec": kube.Tree{"subsets": []any{kube.Tree{"name": "a", "trafficPolicy": kube.Tree{"tls": tls}}}}}
	}
	hooked, err := hook(diff.Ref{}, rule(kube.Tree{"mode": "DISABLE"}))
	// To Istio, tls without a mode is DISABLE.
	if err != nil || jsontree.Get(jsontree.List(hooked, "spec", "subsets")[0], "trafficPolicy", "tls") == nil {
		t.Errorf("got %v, %v", hooked, err)
	}
	if _, err := hook(diff.Ref{}, rule(kube.Tree{"newer": "DISABLE"})); !errors.Is(err, router.ErrUnsupported) {
		t.Errorf("for a field that the type lacks, got %v", err)
	}
}

func TestAGeneratedRouteNamesItsSuccessorBeforeThatIsClaimed(t *testing.T) {
	w := worldOf(t, "")
	w.Create("{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: next, namespace: $NS}, spec: {hosts: [next.example], http: [{route: [{destination: {host: web}}]}]}}")
	generating := w.Istio(w.Template("spec: {hosts: [web]}"))
	w.Shift(generating, scenario.Only("web"))
	w.KillAfter(func(r kubetest.Request) bool { return r.Write && r.Name == "next" })
	_, err := w.Istio(func(c *istio.Config) { c.VirtualServices[0].Name = "next" }).Apply(w.Context(), scenario.Hosts(10))
	w.Server.Intercept(nil)
	w.Check(err != nil && jsontree.Get(w.Get("VirtualService", "next"), "metadata", "labels") != nil, "it is not claimed: %v", err)
	w.Shift(generating, scenario.Only("web"))
	w.Check(jsontree.Get(w.Get("VirtualService", "next"), "metadata", "labels") == nil, "it is still claimed:\n%s", w.Snapshot())
}
