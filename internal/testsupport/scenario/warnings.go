package scenario

import (
	"net/http"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/router"
)

func warningScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){aStableThatSelectsTheCanaryIsReported, aKindThatMayNotBeListedIsReported}
}

func hasWarning(result router.Result, kind router.WarningKind, words string) bool {
	return slices.ContainsFunc(result.Warnings, func(w router.Warning) bool { return w.Kind == kind && strings.Contains(w.Message, words) })
}

func aStableThatSelectsTheCanaryIsReported(w *World, m Mesh) {
	plain(w, m, "shared")
	want := Hosts(10)
	want.Stable.Service = "shared"
	result := w.Shift(w.Router(m), want)
	w.Check(hasWarning(result, router.WarningStableSelectsCanary, "web-canary"), "got %v", result.Warnings)

	want.Stable.Revision, want.Stable.Pin = Version("v1"), true
	result = w.Shift(w.Router(m), want)
	w.Check(len(result.Warnings) == 0, "once stable is pinned, got %v", result.Warnings)
}

func aKindThatMayNotBeListedIsReported(w *World, m Mesh) {
	plain(w, m, "web")
	resource := strings.ToLower(m.Kind) + "s"
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if inAllNamespaces := !strings.Contains(request.URL.Path, "/namespaces/"); inAllNamespaces && strings.HasSuffix(request.URL.Path, "/"+resource) {
			return forbidden(`User "rollouts" cannot list resource "` + resource + `"`), nil
		}
		return send()
	}
	result, err := w.Router(m).Apply(w.Context(), Hosts(10))
	w.Check(err == nil && result.Done && hasWarning(result, router.WarningCannotRead, resource), "got %+v, %v", result, err)
	w.Expect("v1=90 v2=10")
}
