package scenario

import (
	"net/http"
	"strings"

	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/router"
)

// In these scenarios something attaches by name to a route that would be copied, or a Service that would be cloned.

func gatewayPolicyScenarios() []func(*World) {
	return []func(*World){aRulesPolicyIsNotEscaped, aClonesTLSPolicyIsNotLost, aPolicyThatMayNotBeListedIsReported, aFailedLookForPoliciesStopsTheStep}
}

func istioPolicyScenarios() []func(*World) {
	return []func(*World){anEnvoyFilterIsNotEscaped, sourceLabelsAreRefusedBehindAWaypoint}
}

func loginPolicy(name, section string) string {
	return "---\n{apiVersion: acme.io/v1, kind: LoginPolicy, metadata: {name: " + name + ", namespace: $NS}, " +
		"spec: {targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: web" + section + "}]}}\n"
}

func mirrored() router.Traffic {
	want := Hosts(0)
	want.Canaries[0].Mirror = &router.Mirror{Percent: 1}
	return want
}

func ignoring(policies ...string) func(*Setup) {
	return func(s *Setup) { s.Settings.IgnorePolicies = policies }
}

func aRulesPolicyIsNotEscaped(w *World) {
	m := Meshes()[1]
	w.Create(m.Object("web", m.Rule("members", "", "web")) + loginPolicy("whole", "") + loginPolicy("login", ", sectionName: members"))
	edited, sticky := Hosts(10), Hosts(10)
	edited.Canaries[0].RequestHeaders.Set, sticky.Sticky = map[string]string{"a": "b"}, &router.Sticky{Cookie: "side"}
	w.Shift(w.Gateway(), Hosts(10))
	for _, want := range []router.Traffic{edited, sticky, Hosts(10, toCanary())} {
		w.Refuses(w.Gateway(), want, router.ErrUnsupported, "LoginPolicy/login", "members", "IgnorePolicies")
	}
	w.Scale("v2", 0)
	_, _ = w.Gateway().Apply(w.Context(), edited) // It is refused, and diverts all the same.
	w.Expect("v1=100")
	w.Shift(w.Gateway(), only("web"))
	w.Refuses(w.Gateway(), mirrored(), router.ErrUnsupported, "LoginPolicy/login")
	w.Check(w.Route("web", Get("/")).Name == "members", "got\n%s", w.Snapshot())
	w.Scale("v2", 1)
	w.Shift(w.Router(m, ignoring("LoginPolicy/login")), edited)
	w.Requests()
	edited.Canaries[0].Percent = 20
	w.Shift(w.Gateway(), edited)
	requests := strings.Join(w.Requests(), " ")
	w.Check(!strings.Contains(requests, "policies") && !strings.Contains(requests, "/apis "), "a weight step looks for policies: %s", requests)
}

func tlsPolicy(services ...string) string {
	return "{apiVersion: gateway.networking.k8s.io/v1, kind: BackendTLSPolicy, metadata: {name: tls, namespace: $NS}, spec: {targetRefs: [" +
		"{group: '', kind: Service, name: " + strings.Join(services, "}, {group: '', kind: Service, name: ") + "}], " +
		"validation: {hostname: web.example, wellKnownCACertificates: System}}}"
}

func aClonesTLSPolicyIsNotLost(w *World) {
	plain(w, Meshes()[1], "shared")
	w.Create(tlsPolicy("shared"))
	w.Refuses(w.Gateway(), Clones("v1", "v2", 10), router.ErrUnsupported, "BackendTLSPolicy/tls", "shared-canary")
	w.Create(tlsPolicy("shared", "shared-canary"))
	w.Shift(w.Gateway(), Clones("v1", "v2", 10))
}

func (w *World) answerListsOf(resource string, answer func() (*http.Response, error)) {
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if strings.HasSuffix(request.URL.Path, "/"+resource) {
			return answer()
		}
		return send()
	}
}

func aPolicyThatMayNotBeListedIsReported(w *World) {
	m := Meshes()[1]
	w.Create(m.Object("web", m.Rule("members", "", "web")) + loginPolicy("login", ", sectionName: members"))
	w.answerListsOf("loginpolicies", func() (*http.Response, error) { return forbidden(`User "rollouts" cannot list them`), nil })
	result, err := w.Gateway().Apply(w.Context(), mirrored())
	w.Check(err == nil && hasWarning(result, router.WarningCannotRead, "loginpolicies.acme.io"), "got %+v, %v", result, err)
	w.answerListsOf("apis", func() (*http.Response, error) { return forbidden(`User "rollouts" cannot get path "/apis"`), nil })
	result, err = w.Gateway().Apply(w.Context(), Hosts(0, toCanary()))
	w.Check(err == nil && hasWarning(result, router.WarningCannotRead, "discovery"), "got %+v, %v", result, err)
}

func aFailedLookForPoliciesStopsTheStep(w *World) {
	m := Meshes()[1]
	w.Create(m.Object("web", m.Rule("members", "", "web")) + loginPolicy("whole", ""))
	w.answerListsOf("loginpolicies", func() (*http.Response, error) { return nil, http.ErrHandlerTimeout })
	w.Refuses(w.Gateway(), mirrored(), router.ErrRetry)
	w.Shift(w.Router(m, ignoring("*")), mirrored())
}

func anEnvoyFilterIsNotEscaped(w *World) {
	// A filter in any namespace counts, so the names are this test's own.
	m, name := Meshes()[0], "members-"+w.Namespace
	filter := func(match string) string {
		return "{apiVersion: networking.istio.io/v1alpha3, kind: EnvoyFilter, metadata: {name: limit, namespace: $NS}, " +
			"spec: {configPatches: [{applyTo: HTTP_ROUTE, match: " + match + ", patch: {operation: MERGE}}]}}"
	}
	w.Create(m.Object("web", m.Rule(name, "", "web")))
	w.Create(filter("{routeConfiguration: {vhost: {route: {name: " + name + "}}}}"))
	w.Refuses(w.Istio(), mirrored(), router.ErrUnsupported, "EnvoyFilter/limit", name)
	w.Create(filter("{routeConfiguration: {vhost: {name: 'other.example:80', route: {name: " + name + "}}}}"))
	w.Shift(w.Istio(), mirrored())

	w.Finalize(w.Istio())
	plain(w, m, "shared")
	w.Create(filter("{cluster: {service: shared.$NS.svc.cluster.local}}"))
	w.Refuses(w.Istio(), Clones("v1", "v2", 10), router.ErrUnsupported, "EnvoyFilter/limit", "shared-canary")
	w.Shift(w.Istio(func(c *istio.Config) { c.Settings.IgnorePolicies = []string{"EnvoyFilter/limit"} }), Clones("v1", "v2", 10))
}

func sourceLabelsAreRefusedBehindAWaypoint(w *World) {
	w.Create(vs("http: [{route: [{destination: {host: web}}]}]"))
	w.Create(strings.Replace(service("shared", ""), "$NS", "$NS, labels: {istio.io/use-waypoint: edge}", 1))
	w.Refuses(w.Istio(), Hosts(0, router.Match{SourceLabels: map[string]string{"team": "qa"}}), router.ErrUnsupported, "waypoint")
	w.Shift(w.Istio(), Hosts(0, toCanary()))
}
