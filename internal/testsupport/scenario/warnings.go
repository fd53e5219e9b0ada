package scenario

import (
	"net/http"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/router"
)

func warningScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){aKindThatMayNotBeListedIsReported}
}

func hasWarning(result router.Result, kind router.WarningKind, words string) bool {
	return slices.ContainsFunc(result.Warnings, func(w router.Warning) bool { return w.Kind == kind && strings.Contains(w.Message, words) })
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
