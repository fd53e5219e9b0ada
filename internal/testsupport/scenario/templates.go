package scenario

import (
	"errors"
	"strings"
	"time"

	networkingv1beta1 "istio.io/client-go/pkg/apis/networking/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

func templateScenarios() []func(*World) {
	return []func(*World){
		delegation, aStrangersObjectIsNotOverwritten, generatedObjectsAreCollectedWithTheirOwner, anUnsafeReferenceIsHealed,
		templatesThatIstiodRefusesAreInvalid, ruleTemplatesKeepOurSubsets, hooksAdjustWhatIsGenerated, templateMetadataComesAndGoes,
	}
}

// Typed decodes YAML.
func Typed[V any](w *World, text string) *V {
	value := new(V)
	w.Must(yaml.Unmarshal([]byte(text), value))
	return value
}

// Template has the VirtualService web generated from YAML.
func (w *World) Template(text string) func(*istio.Config) {
	return func(c *istio.Config) {
		c.VirtualServices[0].Template = Typed[networkingv1beta1.VirtualService](w, text)
	}
}

func delegation(w *World) {
	const routes = "http: [{retries: {attempts: 0}, timeout: 3s}]"
	root := w.Template("spec: {hosts: [app1.example, app1], gateways: [app1], " + routes + "}")
	delegate := func(c *istio.Config) { c.VirtualServices[0].Delegate = true }
	before := w.Snapshot()
	w.Shift(w.Istio(root), Hosts(10))
	attached := w.Snapshot()
	w.Writes()
	w.Shift(w.Istio(w.Template("spec: {"+routes+"}"), delegate), Hosts(10))
	spec := jsontree.Map(w.Get("VirtualService", "web"), "spec")
	w.Check(len(w.Writes()) == 1 && len(spec) == 1 && w.Route("web", Get("/")).Route["retries"] != nil, "got %v", spec)
	w.Expect("v1=90 v2=10")
	w.Shift(w.Istio(root), Hosts(10))
	w.Check(w.Snapshot() == attached, "got\n%s", w.Snapshot())
	w.Restores(w.Istio(root), before)
}

const bareTemplate = "spec: {hosts: [shared]}"

func aStrangersObjectIsNotOverwritten(w *World) {
	before := plain(w, Meshes()[0], "web")
	w.Refuses(w.Istio(w.Template(bareTemplate)), Hosts(10), router.ErrOwned, "Adopt")
	r := w.Istio(w.Template(bareTemplate), func(c *istio.Config) { c.Settings.Adopt = true })
	w.Shift(r, Hosts(10))
	w.Restores(r, before)
}

// Eventually waits for the garbage collector.
func (w *World) Eventually(what string, condition func() bool) {
	w.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		w.Check(time.Now().Before(deadline), "it never came true that %s:\n%s", what, w.Snapshot())
	}
}

func generatedObjectsAreCollectedWithTheirOwner(w *World) {
	w.CreateOwner()
	before := w.Snapshot()
	w.Shift(w.Istio(w.Template(bareTemplate)), Subsets("v1", "v2", 10))
	w.Expect("v1=90 v2=10")
	w.Delete("Rollout", "web")
	w.Eventually("all is collected", func() bool { return w.Snapshot() == before })
}

func anUnsafeReferenceIsHealed(w *World) {
	w.CreateOwner()
	w.Shift(w.Istio(w.Template(bareTemplate)), Subsets("v1", "v2", 10))
	w.Create(Meshes()[0].Object("users", Meshes()[0].Rule("", "", "shared")))
	both := func(c *istio.Config) {
		c.VirtualServices = append(c.VirtualServices, istio.VirtualService{Name: "users"})
	}
	w.Refuses(w.Istio(w.Template(bareTemplate), both, func(c *istio.Config) { c.Settings.Ownership = ownership.Force(ownership.OwnerReference) }),
		Subsets("v1", "v2", 10), ownership.ErrUnsafe)
	w.Shift(w.Istio(w.Template(bareTemplate), both), Subsets("v1", "v2", 10))
	w.Delete("Rollout", "web")
	w.Eventually("the generated routes are collected", func() bool { return w.Get("VirtualService", "web") == nil })
	w.Check(w.spell(w.state(), w.Route("users", Get("/")).Destinations) == "v1=90 v2=10", "got\n%s", w.Snapshot())
}

func templatesThatIstiodRefusesAreInvalid(w *World) {
	for _, spec := range []string{
		"", "hosts: ['*']", "hosts: [a, a]", "hosts: [a], http: [{timeout: 0s}]", "hosts: [a], http: [{retries: {attempts: 0, retryOn: 5xx}}]",
		"hosts: [a], http: [{match: [{uri: {regex: '('}}]}]", "hosts: [a], http: [{mirror: {host: b}, mirrorPercentage: {value: 150}}]",
		"hosts: [a], http: [{route: [{destination: {host: b}}, {destination: {host: c}}]}]", "hosts: [a], tls: [{}]",
		"hosts: [a], http: [{headers: {request: {set: {a: 5%}}}}]", "gateways: [delegate]",
	} {
		template := Typed[networkingv1beta1.VirtualService](w, "spec: {"+spec+"}")
		_, err := istio.New(w.Cluster, istio.Config{Owner: w.Owner, Namespace: w.Namespace,
			VirtualServices: []istio.VirtualService{{Name: "web", Template: template, Delegate: strings.Contains(spec, "delegate")}}})
		w.Check(errors.Is(err, router.ErrInvalid), "{%s} gave %v", spec, err)
	}
}

func ruleTemplatesKeepOurSubsets(w *World) {
	before := w.Snapshot()
	with := func(mode string) router.Router {
		return w.Istio(w.Template(bareTemplate), func(c *istio.Config) {
			c.DestinationRules = append(c.DestinationRules, Typed[networkingv1beta1.DestinationRule](w,
				"{metadata: {name: web}, spec: {host: shared, trafficPolicy: {loadBalancer: {simple: "+mode+"}}, subsets: [{name: first, labels: {version: v1}}]}}"))
		})
	}
	w.Shift(with("RANDOM"), Subsets("v1", "v2", 10))
	w.Check(len(w.Shift(with("LEAST_REQUEST"), Subsets("v1", "v2", 10)).Changes) == 1, "a new policy is one write")
	w.Expect("v1=90 v2=10")
	expectSamePolicy(w, "map[loadBalancer:map[simple:LEAST_REQUEST]]")
	w.Shift(with("RANDOM"), Subsets("v2", "", 0))
	w.Expect("v2=100")
	w.Restores(with("RANDOM"), before)
}

func hooksAdjustWhatIsGenerated(w *World) {
	hooked := func(hook func(*networkingv1beta1.VirtualService)) router.Router {
		return w.Istio(w.Template(bareTemplate), func(c *istio.Config) {
			c.Hook.VirtualService = kube.HookOf(func(vs *networkingv1beta1.VirtualService) error { hook(vs); return nil })
			c.Hook.DestinationRule = kube.HookOf(func(rule *networkingv1beta1.DestinationRule) error { rule.Spec.ExportTo = []string{"."}; return nil })
		})
	}
	w.Refuses(hooked(func(vs *networkingv1beta1.VirtualService) { vs.Spec.Http[0].Route[0].Weight++ }), Hosts(10), router.ErrInvalid, "Hook")
	w.Shift(hooked(func(vs *networkingv1beta1.VirtualService) { vs.Spec.ExportTo = []string{"."} }), Subsets("v1", "v2", 10, toCanary()))
	w.Check(strings.Count(w.Snapshot(), "exportTo") == 2, "got\n%s", w.Snapshot())
}

func templateMetadataComesAndGoes(w *World) {
	w.Shift(w.Istio(w.Template("{metadata: {labels: {a: x, helm.sh/chart: x}}, "+bareTemplate+"}")), Hosts(10))
	labels := func() kube.Tree { return jsontree.Map(w.Get("VirtualService", "web"), "metadata", "labels") }
	w.Check(labels()["a"] == "x" && labels()["helm.sh/chart"] == nil, "got %v", labels())
	w.Edit("VirtualService", "web", func(object kube.Tree) { jsontree.Map(object, "metadata", "labels")["theirs"] = "x" })
	w.Shift(w.Istio(w.Template(bareTemplate)), Hosts(10))
	w.Check(labels()["a"] == nil && labels()["theirs"] == "x", "got %v", labels())
}
