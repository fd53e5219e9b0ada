package scenario

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// In these scenarios something attaches by name to a route that would be copied, or a Service that would be cloned.

func gatewayPolicyScenarios() []func(*World) {
	return []func(*World){
		aRulesPolicyIsNotEscaped, editsStayUnderAPolicyThatMayNotBeListed, aVendorsPolicyHasToBeListable, aFailedLookForPoliciesStopsTheStep,
		aPolicyNeedNotBeNamedSo, aPolicyIsFoundThroughAReferenceGrant, anEnvoyPatchIsNotEscaped,
	}
}

func clonePolicyScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){aClonesPolicyIsNotLost, aCloneIsAnnotatedFromItsCreation}
}

func istioPolicyScenarios() []func(*World) {
	return []func(*World){anEnvoyFilterIsNotEscaped, aSubsetsEnvoyFilterIsNotEscaped, sourceLabelsAreRefusedBehindAWaypoint}
}

// The kinds of policy that the scenarios use, as a manifest spells them. Only the first is no proxy vendor's.
const (
	loginPolicy    = "acme.io/v1, kind: LoginPolicy"
	securityPolicy = "gateway.envoyproxy.io/v1alpha1, kind: SecurityPolicy"
	routeOption    = "gateway.solo.io/v1, kind: RouteOption"
)

// policy spells one that is named login.
func policy(kind string, targets ...string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, metadata: {name: login, namespace: $NS}, spec: {targetRefs: [%s]}}\n", kind, strings.Join(targets, ", "))
}

const (
	wholeRoute  = "{group: gateway.networking.k8s.io, kind: HTTPRoute, name: web}"
	membersRule = "{group: gateway.networking.k8s.io, kind: HTTPRoute, name: web, sectionName: members}"
)

func serviceTarget(name string) string { return "{group: '', kind: Service, name: " + name + "}" }

// forMembers creates an HTTPRoute whose one rule is named members.
func forMembers(w *World) Mesh {
	m := Meshes()[1]
	w.Create(m.Object("web", m.Rule("members", "", "web")))
	return m
}

func mirrored() router.Traffic {
	want := Hosts(0)
	want.Canaries[0].Mirror = &router.Mirror{Percent: 1}
	return want
}

func ignoring(policies ...string) func(*Setup) {
	return func(s *Setup) { s.Settings.IgnorePolicies = policies }
}

func (w *World) answerListsOf(resource string, answer func() (*http.Response, error)) {
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if strings.HasSuffix(request.URL.Path, "/"+resource) {
			return answer()
		}
		return send()
	}
}

func (w *World) forbidListsOf(resource string) {
	w.answerListsOf(resource, func() (*http.Response, error) { return forbidden(`User "rollouts" cannot list them`), nil })
}

func aRulesPolicyIsNotEscaped(w *World) {
	m := forMembers(w)
	w.Create(policy(loginPolicy, membersRule))
	w.Shift(w.Gateway(), Hosts(10))
	for _, want := range []router.Traffic{sticking(10), Hosts(10, toCanary())} {
		w.Refuses(w.Gateway(), want, router.ErrUnsupported, "LoginPolicy/login", "members", "IgnorePolicies")
	}
	w.Scale("v2", 0)
	w.fails(w.Gateway(), Hosts(10, toCanary()), router.ErrUnsupported)
	w.Expect("v1=100")
	w.Scale("v2", 1)
	for _, ignored := range []string{"LoginPolicy/login", "LoginPolicy.acme.io", "*"} {
		w.Shift(w.Router(m, ignoring(ignored)), Hosts(10, toCanary()))
		w.Shift(w.Gateway(), only("web"))
	}
	w.Create(policy(loginPolicy, wholeRoute))
	w.Shift(w.Gateway(), Hosts(10, toCanary()))
}

func editsStayUnderAPolicyThatMayNotBeListed(w *World) {
	forMembers(w)
	w.Create(policy(securityPolicy, membersRule))
	w.forbidListsOf("securitypolicies")
	for _, want := range []router.Traffic{editing(5), mirrored()} {
		w.Shift(w.Gateway(), want)
		w.Check(hasEdits(w) && w.Route("web", Get("/")).Name == "members", "got\n%s", w.Snapshot())
	}
}

func aVendorsPolicyHasToBeListable(w *World) {
	m := forMembers(w)
	w.Create(policy(securityPolicy, wholeRoute) + policy(loginPolicy, wholeRoute))
	w.forbidListsOf("securitypolicies")
	w.Refuses(w.Gateway(), Hosts(0, toCanary()), router.ErrForbidden, `"securitypolicies"`, `"list"`, "SecurityPolicy.gateway.envoyproxy.io")
	w.Shift(w.Gateway(), Hosts(10))
	w.Shift(w.Router(m, ignoring("SecurityPolicy.gateway.envoyproxy.io")), Hosts(0, toCanary()))
	w.Shift(w.Gateway(), only("web"))

	w.forbidListsOf("apis")
	w.Refuses(w.Gateway(), Hosts(0, toCanary()), router.ErrForbidden, "discovery")
	w.forbidListsOf("loginpolicies")
	w.Shift(w.Gateway(), Hosts(0, toCanary()))
}

func aFailedLookForPoliciesStopsTheStep(w *World) {
	m := forMembers(w)
	w.Create(policy(loginPolicy, wholeRoute))
	w.answerListsOf("loginpolicies", func() (*http.Response, error) { return nil, http.ErrHandlerTimeout })
	w.Refuses(w.Gateway(), Hosts(0, toCanary()), router.ErrRetry)
	w.Shift(w.Router(m, ignoring("*")), Hosts(0, toCanary()))
}

func aPolicyNeedNotBeNamedSo(w *World) {
	forMembers(w)
	w.Create(policy(routeOption, membersRule))
	w.Refuses(w.Gateway(), Hosts(5, toCanary()), router.ErrUnsupported, "RouteOption/login")
	w.Shift(w.Gateway(), editing(5))
	expectOwnRoute(w)
}

func aPolicyIsFoundThroughAReferenceGrant(w *World) {
	forMembers(w)
	elsewhere := strings.Replace(policy(securityPolicy, strings.Replace(membersRule, "}", ", namespace: $NS}", 1)), "$NS", "$NS-security", 1)
	w.Create(elsewhere)
	w.Shift(w.Gateway(), Hosts(0, toCanary())) // Without a grant it does not attach.
	w.Shift(w.Gateway(), only("web"))
	w.Create(`{apiVersion: gateway.networking.k8s.io/v1, kind: ReferenceGrant, metadata: {name: security, namespace: $NS}, spec: {
  from: [{group: gateway.envoyproxy.io, kind: SecurityPolicy, namespace: $NS-security}], to: [{group: gateway.networking.k8s.io, kind: HTTPRoute}]}}`)
	w.Refuses(w.Gateway(), Hosts(0, toCanary()), router.ErrUnsupported, w.Namespace+"-security/login")
}

func anEnvoyPatchIsNotEscaped(w *World) {
	plain(w, Meshes()[1], "web")
	patch := func(route string) string {
		return "{apiVersion: gateway.envoyproxy.io/v1alpha1, kind: EnvoyPatchPolicy, metadata: {name: login, namespace: $NS-gateway}, " +
			"spec: {targetRef: {kind: Gateway, name: edge}, jsonPatches: [{name: httproute/$NS/" + route + "/rule/0}]}}"
	}
	w.Create(patch("web"))
	w.Refuses(w.Gateway(), Hosts(0, toCanary()), router.ErrUnsupported, "EnvoyPatchPolicy/login")
	w.Shift(w.Gateway(), editing(10))
	w.Create(patch("other"))
	w.Shift(w.Gateway(), Hosts(0, toCanary()))
}

func tlsPolicy(targets ...string) string {
	const validation = "], validation: {hostname: web.example, wellKnownCACertificates: System}}}"
	return strings.Replace(policy("gateway.networking.k8s.io/v1, kind: BackendTLSPolicy", targets...), "]}}", validation, 1)
}

func aClonesPolicyIsNotLost(w *World, m Mesh) {
	plain(w, m, "shared")
	for _, spell := range []func(targets ...string) string{
		tlsPolicy,
		func(targets ...string) string {
			return policy("extensions.istio.io/v1alpha1, kind: WasmPlugin", targets...)
		},
		func(targets ...string) string {
			return policy("security.istio.io/v1, kind: AuthorizationPolicy", targets...)
		},
		func(targets ...string) string {
			to := "{targetRef: " + strings.ReplaceAll(strings.Join(targets, "}, {targetRef: "), "kind: Service", "kind: MeshService, namespace: $NS") + "}"
			return "{apiVersion: kuma.io/v1alpha1, kind: MeshRateLimit, metadata: {name: login, namespace: $NS-mesh}, spec: {targetRef: {kind: Mesh}, to: [" + to + "]}}"
		},
	} {
		w.Create(spell(serviceTarget("shared")))
		w.Refuses(w.Router(m), Clones("v1", "v2", 10), router.ErrUnsupported, "/login", "shared-canary")
		w.Create(spell(serviceTarget("shared"), serviceTarget("shared-canary")))
	}
	w.Shift(w.Router(m), Clones("v1", "v2", 10))
	w.Expect("v1=90 v2=10")
}

func aCloneIsAnnotatedFromItsCreation(w *World, m Mesh) {
	plain(w, m, "shared")
	guards := []string{"konghq.com/plugins", "alb.ingress.kubernetes.io/auth-type", "haproxy.org/allow-list", "acme.io/unheard-of"}
	others := []string{"external-dns.alpha.kubernetes.io/hostname", "getambassador.io/config", "meta.helm.sh/release-name"}
	w.Edit("Service", "shared", func(service kube.Tree) {
		annotations := kube.Tree{}
		for _, key := range append(guards, others...) {
			annotations[key] = "set"
		}
		jsontree.Map(service, "metadata")["annotations"] = annotations
	})
	w.afterEachWrite(func() {
		clone := w.Get("Service", "shared-canary")
		for i, key := range append(guards, others...) {
			has := jsontree.Get(clone, "metadata", "annotations", key) != nil
			w.Check(clone == nil || has == (i < len(guards)), "the clone has %s: %v", key, has)
		}
	})
	w.Shift(w.Router(m), Clones("v1", "v2", 10))
	w.Expect("v1=90 v2=10")
}

func envoyFilter(matches ...string) string {
	return "{apiVersion: networking.istio.io/v1alpha3, kind: EnvoyFilter, metadata: {name: limit, namespace: $NS}, spec: {configPatches: [" +
		"{patch: {operation: MERGE}, match: " + strings.Join(matches, "}, {patch: {operation: MERGE}, match: ") + "}]}}"
}

func anEnvoyFilterIsNotEscaped(w *World) {
	// A filter in any namespace counts, so the names are this test's own.
	m, name := Meshes()[0], "members-"+w.Namespace
	w.Create(m.Object("web", m.Rule(name, "", "web")))
	w.Create(envoyFilter("{routeConfiguration: {vhost: {route: {name: " + name + "}}}}"))
	w.Refuses(w.Istio(), Hosts(0, toCanary()), router.ErrUnsupported, "EnvoyFilter/limit", name)
	w.Shift(w.Istio(), mirrored())
	w.Create(envoyFilter("{routeConfiguration: {vhost: {name: 'other.example:80', route: {name: " + name + "}}}}"))
	w.Shift(w.Istio(), Hosts(0, toCanary()))

	w.Finalize(w.Istio())
	plain(w, m, "shared")
	w.Create(envoyFilter("{cluster: {service: shared.$NS.svc.cluster.local}}"))
	w.Refuses(w.Istio(), Clones("v1", "v2", 10), router.ErrUnsupported, "EnvoyFilter/limit", "shared-canary")
	w.Shift(w.Istio(func(c *istio.Config) { c.Settings.IgnorePolicies = []string{"EnvoyFilter/limit"} }), Clones("v1", "v2", 10))
}

func aSubsetsEnvoyFilterIsNotEscaped(w *World) {
	const host = "shared.$NS.svc.cluster.local"
	w.Create(dr("host: shared, subsets: [{name: v1, labels: {version: v1}}]") + vs("http: [{route: [{destination: {host: shared, subset: v1}}]}]"))
	for _, match := range []string{"{service: " + host + ", subset: v1}", "{name: 'outbound|80|v1|" + host + "'}"} {
		w.Create(envoyFilter("{cluster: " + match + "}"))
		w.Refuses(w.Istio(), Subsets("v1", "v2", 10), router.ErrUnsupported, "EnvoyFilter/limit")
	}
	w.Create(envoyFilter("{cluster: {service: " + host + "}}"))
	w.Shift(w.Istio(), Subsets("v1", "v2", 10))
}

func sourceLabelsAreRefusedBehindAWaypoint(w *World) {
	w.Create(vs("http: [{route: [{destination: {host: web}}]}]"))
	w.Create(strings.Replace(service("shared", ""), "$NS", "$NS, labels: {istio.io/use-waypoint: edge}", 1))
	w.Refuses(w.Istio(), Hosts(0, router.Match{SourceLabels: map[string]string{"team": "qa"}}), router.ErrUnsupported, "waypoint")
	w.Shift(w.Istio(), Hosts(0, toCanary()))
}
