package scenario

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Backends that are not a Service of the router's namespace, and what rollouts need in practice.

func backendScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){
		aCanaryInAnotherNamespace, aDefaultThatIsSpelledOutIsTheSameBackend, eachSideHasItsOwnHost, aCloneKeepsHowToTalkToItsPods,
		aSweepCanKeepAPromotion, anUnprovenCanaryIsNeverGivenEverything,
	}
}

func gatewayBackendScenarios() []func(*World) {
	return []func(*World){theGroupCoreIsKept, twoInferencePools, twoServiceImports, anyOtherKindNeedsItsGroup, aCanaryNeedsAGrantInItsNamespace}
}

func istioBackendScenarios() []func(*World) {
	return []func(*World){subsetsOfAServiceEntry, aSubsetInAnotherNamespace, aRoutesOwnHostMakesWayForTheCanarys}
}

// expectBackends checks where a plain request goes, with each destination spelled by a function.
func (w *World) expectBackends(want string, spell func(meshsim.Destination) string) {
	w.Helper()
	var words []string
	for _, d := range w.Route("web", Get("/")).Destinations {
		words = append(words, fmt.Sprintf("%s=%v", strings.ReplaceAll(spell(d), w.Namespace, "$NS"), d.Percent))
	}
	w.Check(strings.Join(words, " ") == want, "requests go to %v, want %s\n%s", words, want, w.Snapshot())
}

func byNamespace(d meshsim.Destination) string { return d.Service + "." + d.Namespace }

func byKind(d meshsim.Destination) string { return d.Group + "/" + d.Kind + "/" + d.Service }

func byHost(d meshsim.Destination) string { return d.Service + "@" + d.RequestHeaders["host"] }

func (w *World) expectObserved(r router.Router, want router.Traffic, shares string) {
	w.Helper()
	seen, err := r.Observe(w.Context())
	w.Check(err == nil && seen.Asked.Equal(want), "observed %+v, %v", seen.Asked, err)
	var words []string
	for _, s := range seen.Routes[0].Shares {
		words = append(words, fmt.Sprintf("%s|%s|%s=%v", s.Backend.Kind, s.Backend.Service, strings.ReplaceAll(s.Backend.Namespace, w.Namespace, "$NS"), s.Percent))
	}
	w.Check(strings.Join(words, " ") == shares, "observed %v, want %s", words, shares)
}

const grantInNext = `---
{apiVersion: gateway.networking.k8s.io/v1, kind: ReferenceGrant, metadata: {name: routes, namespace: $NS-next},
  spec: {from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: $NS}], to: [{group: "", kind: Service, name: web}]}}`

// nextNamespace makes a Service web in a second namespace, and returns how to set its number of pods.
func nextNamespace(w *World) (want router.Traffic, scale func(int)) {
	w.Unwatch()
	w.Create(strings.Replace(service("web", ""), "$NS", "$NS-next", 1))
	want = only("web")
	want.Canaries = []router.Canary{{Service: "web", Namespace: w.Namespace + "-next", Percent: 10}}
	return want, func(n int) {
		w.Must(w.SetPods(w.Context(), w.Namespace+"-next", "v2", map[string]string{"app": "web", "version": "v2"}, n))
	}
}

func aCanaryInAnotherNamespace(w *World, m Mesh) {
	before, r := plain(w, m, "web"), w.Router(m)
	want, scale := nextNamespace(w)
	w.Create(grantInNext)
	held := w.Try(r, want, router.ReasonNotReady)
	w.Check(held.Backend.Service == "web" && held.Backend.Namespace == w.Namespace+"-next", "it waits for %+v", held.Backend)
	scale(1)
	w.Shift(r, want)
	w.expectBackends("web.$NS=90 web.$NS-next=10", byNamespace)
	w.expectObserved(r, want, "|web|=90 |web|$NS-next=10")
	scale(0)
	w.Try(r, want, router.ReasonDiverted)
	w.expectBackends("web.$NS=100", byNamespace)

	scale(1)
	w.Shift(r, router.Traffic{Stable: want.Canaries[0].Backend()})
	w.expectBackends("web.$NS-next=100", byNamespace)
	w.Shift(r, Hosts(10))
	w.Expect("v1=90 v2=10")
	want.Canaries[0].Revision, want.Canaries[0].CloneOf = Version("v2"), "shared"
	w.Refuses(r, want, router.ErrUnsupported, "pinned or cloned")
	w.Restores(r, before)
}

func aDefaultThatIsSpelledOutIsTheSameBackend(w *World, m Mesh) {
	before, r, want := plain(w, m, "shared"), w.Router(m), Clones("v1", "v2", 10)
	want.Stable.Kind, want.Canaries[0].Namespace = "Service", w.Namespace
	w.Shift(r, want)
	w.Expect("v1=90 v2=10")
	w.expectObserved(r, want, "|shared|=90 |shared-canary|=10")
	want = only("shared")
	want.Canaries = []router.Canary{{Service: "shared", Namespace: w.Namespace}}
	w.Check(r.Validate(want) != nil, "one Service is accepted as two backends")
	w.Restores(r, before)
}

func aCanaryNeedsAGrantInItsNamespace(w *World) {
	m := Meshes()[1]
	plain(w, m, "web")
	want, scale := nextNamespace(w)
	w.Refuses(w.Gateway(), want, router.ErrRejected, "ReferenceGrant", w.Namespace+"-next")
	w.Create(strings.Replace(grantInNext, "name: web", "name: other", 1))
	w.Refuses(w.Gateway(), want, router.ErrRejected, "Service web")

	scale(1)
	w.Create(strings.Replace(m.Object("web", m.Rule("", "", "web")), "spec: {", `spec: {parentRefs: [{group: "", kind: Service, name: web}], `, 1))
	w.Shift(w.Gateway(func(c *gatewayapi.Config) { c.Status = gatewayapi.StatusIgnored }), want) // A mesh needs no grant.
	w.expectBackends("web.$NS=90 web.$NS-next=10", byNamespace)
}

func theGroupCoreIsKept(w *World) {
	w.Create(Meshes()[1].Object("web", "{backendRefs: [{group: core, kind: Service, name: web, port: 80}]}"))
	before := w.Snapshot()
	w.Shift(w.Gateway(), Hosts(10))
	w.expectBackends("core/Service/web=90 core/Service/web-canary=10", byKind)
	w.Restores(w.Gateway(), before)
}

func ofKind(kind, stable, canary string) router.Traffic {
	return router.Traffic{Stable: router.Backend{Service: stable, Kind: kind}, Canaries: []router.Canary{{Service: canary, Kind: kind, Percent: 10}}}
}

func inferencePool(name, version string) string {
	return fmt.Sprintf("---\n{apiVersion: inference.networking.k8s.io/v1, kind: InferencePool, metadata: {name: %s, namespace: $NS}, spec: {selector: {matchLabels: {version: %s}}}}\n", name, version)
}

func twoInferencePools(w *World) {
	const pools = "inference.networking.k8s.io/InferencePool/"
	w.Unwatch()
	w.Create(inferencePool("llama", "v1") + Meshes()[1].Object("web", "{backendRefs: [{group: inference.networking.k8s.io, kind: InferencePool, name: llama}]}"))
	before, r, want := w.Snapshot(), w.Gateway(), ofKind("InferencePool", "llama", "llama-3.1")
	w.Try(r, want, router.ReasonServiceMissing)
	w.Scale("v2", 0)
	w.Create(inferencePool("llama-3.1", "v2"))
	held := w.Try(r, want, router.ReasonNotReady)
	w.Check(held.Backend.Equal(want.Canaries[0].Backend()), "it waits for %+v", held.Backend)
	w.Scale("v2", 1)
	w.Check(len(w.Shift(r, want).Warnings) == 0, "there is a warning")
	w.expectBackends(pools+"llama=90 "+pools+"llama-3.1=10", byKind)
	w.expectObserved(r, want, "InferencePool|llama|=90 InferencePool|llama-3.1|=10")
	w.Scale("v2", 0)
	w.Try(r, want, router.ReasonDiverted)
	w.expectBackends(pools+"llama=100", byKind)

	w.Scale("v2", 1)
	w.Shift(r, router.Traffic{Stable: want.Canaries[0].Backend()})
	w.expectBackends(pools+"llama-3.1=100", byKind)
	want.Canaries = []router.Canary{{Service: "web-canary", Percent: 10}}
	w.Refuses(r, want, router.ErrInvalid, "Port")
	want.Stable.Pin = true
	w.Refuses(r, want, router.ErrUnsupported, "pinned")
	w.Restores(r, before)
}

func twoServiceImports(w *World) {
	w.Unwatch()
	w.Create(Meshes()[1].Object("web", "{backendRefs: [{group: net.gke.io, kind: ServiceImport, name: web, port: 80}]}"))
	before, r, want := w.Snapshot(), w.Gateway(), ofKind("ServiceImport", "web", "web-next")
	w.Check(hasWarning(w.Shift(r, want), router.WarningReadinessUnknown, ""), "nothing says that readiness is unknown")
	w.expectBackends("net.gke.io/ServiceImport/web=90 net.gke.io/ServiceImport/web-next=10", byKind)
	w.Create(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [{addresses: [10.0.0.1], conditions: {ready: false}}],
  metadata: {name: imported, namespace: $NS, labels: {multicluster.kubernetes.io/service-name: web-next}}}`)
	want.Canaries[0].Percent = 20
	w.Try(r, want, router.ReasonNotReady)
	w.Restores(r, before)
}

func anyOtherKindNeedsItsGroup(w *World) {
	w.Unwatch()
	plain(w, Meshes()[1], "web")
	want := only("web")
	want.Canaries = []router.Canary{{Service: "lambda", Kind: "Backend", Percent: 10}}
	w.Refuses(w.Gateway(), want, router.ErrInvalid, "BackendGroups")
	w.Shift(w.Gateway(func(c *gatewayapi.Config) { c.BackendGroups = map[string]string{"Backend": "gateway.envoyproxy.io"} }), want)
	w.expectBackends("/Service/web=90 gateway.envoyproxy.io/Backend/lambda=10", byKind)
}

func bySubsetLabels(d meshsim.Destination) string {
	return d.Service + fmt.Sprint(d.Labels, d.TrafficPolicy)
}

func subsetsOfAServiceEntry(w *World) {
	const host = "api.example.com"
	w.Unwatch()
	w.Create(dr("host: "+host+", trafficPolicy: {tls: {mode: SIMPLE}}") + serviceEntry(host))
	before, r, want := plain(w, Meshes()[0], host), w.Istio(), ofKind("ServiceEntry", host, host)
	want.Stable.Revision, want.Canaries[0].Revision = Version("v1"), Version("v2")
	w.Check(hasWarning(w.Shift(r, want), router.WarningReadinessUnknown, ""), "nothing says that readiness is unknown")
	w.expectBackends(host+"map[version:v1] map[tls:map[mode:SIMPLE]]=90 "+host+"map[version:v2] map[tls:map[mode:SIMPLE]]=10", bySubsetLabels)
	w.expectObserved(r, want, "ServiceEntry|"+host+"|=90 ServiceEntry|"+host+"|=10")
	w.Refuses(r, ofKind("ServiceEntry", host, "web"), router.ErrInvalid, "as a Service")
	w.Refuses(r, ofKind("InferencePool", "a", "b"), router.ErrUnsupported, "InferencePool")
	w.Restores(r, before)
}

func aSubsetInAnotherNamespace(w *World) {
	before := plain(w, Meshes()[0], "web")
	want, scale := nextNamespace(w)
	scale(1)
	want.Canaries[0].Revision = Version("v2")
	w.Shift(w.Istio(), want)
	next := &World{T: w.T, Platform: w.Platform, Namespace: w.Namespace + "-next", client: w.client}
	w.meshWide = next.List("DestinationRule")
	w.Check(len(w.meshWide) == 1, "clients in other namespaces look for a rule beside the Service, and find %v", w.meshWide)
	w.expectBackends("webmap[] map[]=90 webmap[version:v2] map[]=10", bySubsetLabels)
	w.Restores(w.Istio(), before)
	w.Check(len(next.List("DestinationRule")) == 0, "a rule is left")
}

func withHost(want router.Traffic, host string) router.Traffic {
	want.Canaries[0].RequestHeaders.Set = map[string]string{"Host": host}
	return want
}

// Knative has an ExternalName Service for each revision, all of which lead to one gateway.
func eachSideHasItsOwnHost(w *World, m Mesh) {
	w.Unwatch()
	for _, name := range []string{"model", "model-next"} {
		w.Create("{apiVersion: v1, kind: Service, metadata: {name: " + name + ", namespace: $NS}, spec: {type: ExternalName, externalName: gateway.example}}")
	}
	rule := "{route: [{destination: {host: model}, headers: {request: {set: {Host: web.models}}}}]}"
	if m.Kind == "HTTPRoute" {
		rule = "{backendRefs: [{name: model, port: 80, filters: [{type: URLRewrite, urlRewrite: {hostname: web.models}}]}]}"
	}
	w.Create(m.Object("web", rule))
	before, r, want := w.Snapshot(), w.Router(m), ofKind("", "model", "model-next")
	w.Refuses(r, want, router.ErrUnsupported, "web.models")
	w.Check(len(w.Shift(r, withHost(want, "next.models")).Warnings) == 0, "there is a warning")
	w.expectBackends("model@web.models=90 model-next@next.models=10", byHost)
	w.Check(hasWarning(w.Shift(r, only("model-next")), router.WarningInheritedHost, ""), "a new stable inherits a Host without a word")
	w.Check(len(w.Shift(r, ofKind("", "model", "web-canary")).Warnings) == 0, "there is a warning for a canary with pods of its own")
	w.Refuses(r, withHost(want, "%REQ(x)%"), router.ErrInvalid, "Host")
	w.Restores(r, before)
}

func aRoutesOwnHostMakesWayForTheCanarys(w *World) {
	for _, sets := range []string{"rewrite: {authority: web.models}", `headers: {request: {set: {":authority": web.models}}}`} {
		w.Create(Meshes()[0].Object("web", "{route: [{destination: {host: web}}], "+sets+"}"))
		before := w.Snapshot()
		w.Shift(w.Istio(), withHost(Hosts(10), "next.models"))
		w.expectBackends("web@web.models=90 web-canary@next.models=10", byHost)
		w.Restores(w.Istio(), before)
	}
}

func aCloneKeepsHowToTalkToItsPods(w *World, m Mesh) {
	annotate := func(annotations kube.Tree) {
		w.Edit("Service", "shared", func(service kube.Tree) {
			metadata := jsontree.Map(service, "metadata")
			for key, value := range annotations {
				metadata["annotations"] = jsontree.With(jsontree.Map(metadata, "annotations"), value, key)
			}
		})
	}
	asking := func(keys ...string) router.Router {
		return w.Router(m, func(s *Setup) { s.Settings.CloneAnnotations = keys })
	}
	cloned := func() (keys []string) {
		for key := range jsontree.Map(w.Get("Service", "shared-canary"), "metadata", "annotations") {
			if !strings.HasPrefix(key, ownership.KeyPrefix) {
				keys = append(keys, key)
			}
		}
		slices.Sort(keys)
		return keys
	}
	plain(w, m, "shared")
	annotate(kube.Tree{"konghq.com/protocol": "https", "prometheus.io/scrape": "on", "meta.helm.sh/release-name": "web", "external-dns.alpha.kubernetes.io/hostname": "a.example"})
	w.Shift(asking(), Clones("v1", "v2", 10))
	w.Check(fmt.Sprint(cloned()) == "[konghq.com/protocol]", "the clone has %v", cloned())
	annotate(kube.Tree{"konghq.com/protocol": nil})
	w.Shift(asking("*"), Clones("v1", "v2", 10))
	w.Check(fmt.Sprint(cloned()) == "[prometheus.io/scrape]", "the clone has %v", cloned())
	_, err := kube.NewServices(w.Cluster, kube.ServicesConfig{Owner: w.Owner, Namespace: w.Namespace, Settings: router.Settings{CloneAnnotations: []string{"cert-manager.io/issuer"}}})
	w.Check(err != nil, "an annotation that allocates a certificate is accepted")
}

func aSweepCanKeepAPromotion(w *World, m Mesh) {
	w.Owner.Installation = w.Namespace
	plain(w, m, "web")
	w.Shift(w.Router(m), only("web"))
	w.Shift(w.Router(m), only("web-canary"))
	sweep := router.Sweep{Installation: w.Namespace, Keep: true, Gone: func(context.Context, ownership.Owner) (bool, error) { return true, nil }}
	// Other scenarios may share the cluster, and leave damaged records, which a sweep reports.
	swept, _ := istio.Sweep(w.Context(), w.Cluster, istio.Scope{}, sweep)
	more, _ := gatewayapi.Sweep(w.Context(), w.Cluster, gatewayapi.Scope{}, sweep)
	w.Expect("v2=100")
	w.Check(len(swept)+len(more) == 1 && !strings.Contains(w.Snapshot(), ownership.KeyPrefix), "swept %v and %v, and left\n%s", swept, more, w.Snapshot())
}

func anUnprovenCanaryIsNeverGivenEverything(w *World, m Mesh) {
	plain(w, m, "web")
	r, want := w.Router(m, func(s *Setup) { s.Settings.DivertOnlyToStable = true }), Hosts(1, toCanary())
	want.Canaries[0].MatchPercent = ptr.To(50.0)
	w.Shift(r, want)
	w.Scale("v1", 0)
	w.Try(r, want, router.ReasonEmptied)
	w.Expect("none=99 v2=1")
	w.Expect("none=50 v2=50", marked("/"))
	w.Scale("v1", 1)
	w.Scale("v2", 0)
	w.Try(r, want, router.ReasonDiverted)
	w.Expect("v1=100", Get("/"), marked("/"))
}
