package scenario

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	networking "istio.io/api/networking/v1beta1"
	networkingv1beta1 "istio.io/client-go/pkg/apis/networking/v1beta1"

	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// These scenarios fail if calls write without end, or refuse for the wrong reason.

func convergenceScenarios() []func(*World) {
	return []func(*World){
		anotherOwnersHookStands, aWebhooksDefaultsAreLeftAlone, aHookThatNeverAgreesIsRefused, twinRoutesBothShift, aRefusedCreateGivesTheServersReason,
		aWriteLeavesRoomToRememberAWebhook, aRefusalThatLastsCausesNoMoreWrites, aRefusedCreationHoldsUpOnlyWhatIsHandedBack,
	}
}

func anotherOwnersHookStands(w *World) {
	m := Meshes()[0]
	w.Create(m.Object("other", m.Rule("", "", "shared")))
	before := plain(w, m, "shared")
	hooked := w.Istio(func(c *istio.Config) {
		c.Hook.DestinationRule = kube.HookOf(func(rule *networkingv1beta1.DestinationRule) error {
			rule.Spec.TrafficPolicy = &networking.TrafficPolicy{Tls: &networking.ClientTLSSettings{Mode: networking.ClientTLSSettings_ISTIO_MUTUAL}}
			return nil
		})
	})
	other := w.as(w.otherOwner("second"), m, func(s *Setup) { s.Objects = []string{"other"} })
	w.Shift(hooked, Subsets("v1", "v2", 10))
	w.Shift(other, Subsets("v1", "v2", 20))
	w.Check(w.Route("web", Get("/")).Destinations[0].TrafficPolicy["tls"] != nil, "mutual TLS is gone:\n%s", w.Snapshot())
	w.Writes()
	w.Shift(hooked, Subsets("v1", "v2", 10))
	w.Shift(other, Subsets("v1", "v2", 20))
	writes := w.Writes()
	w.Check(len(writes) == 0, "once both were Done, they wrote %v", writes)
	w.Finalize(other)
	w.Restores(hooked, before)
}

func defaultTimeouts(object kube.Tree) {
	for _, route := range jsontree.List(object, "spec", "http") {
		jsontree.Map(route)["timeout"] = "15s"
	}
}

func aWebhooksDefaultsAreLeftAlone(w *World) {
	before := w.Snapshot()
	w.Webhook(defaultTimeouts)
	for _, want := range []router.Traffic{Hosts(10), Hosts(50, toCanary())} {
		w.Shift(w.Istio(w.Template(bareTemplate)), want)
		w.Restart()
		again := w.Shift(w.Istio(w.Template(bareTemplate)), want)
		w.Check(len(again.Changes) == 0 && w.Route("web", Get("/")).Route["timeout"] == "15s", "a new process wrote:\n%s", again.Changes)
	}
	w.Expect("v1=50 v2=50")
	w.Restores(w.Istio(w.Template(bareTemplate)), before)
}

func aWriteLeavesRoomToRememberAWebhook(w *World) {
	r := w.Istio(w.Template(bareTemplate))
	w.Shift(r, Hosts(10))
	w.Shift(r, Hosts(20))
	fill(w, Meshes()[0])
	w.Webhook(defaultTimeouts)
	w.Refuses(r, Hosts(30), router.ErrUnsupported, "annotations")
}

func aHookThatNeverAgreesIsRefused(w *World) {
	calls := 0
	next := func() []string { calls++; return []string{"namespace-" + strconv.Itoa(calls)} }
	for _, hook := range []istio.Hook{
		{VirtualService: kube.HookOf(func(vs *networkingv1beta1.VirtualService) error { vs.Spec.ExportTo = next(); return nil })},
		{DestinationRule: kube.HookOf(func(rule *networkingv1beta1.DestinationRule) error {
			rule.Spec.ExportTo = append(next(), ".")
			return nil
		})},
	} {
		r := w.Istio(w.Template(bareTemplate), func(c *istio.Config) { c.Hook = hook })
		w.Writes()
		_, err := r.Apply(w.Context(), Subsets("v1", "v2", 10))
		writes := w.Writes()
		w.Check(errors.Is(err, router.ErrInvalid) && strings.Contains(err.Error(), "hook") && len(writes) <= 1, "got %v after %v", err, writes)
	}
}

func twinRoutesBothShift(w *World) {
	const toWeb = "route: [{destination: {host: web}}]"
	w.Create(vs("http: [{fault: {abort: {httpStatus: 500, percentage: {value: 10}}}, " + toWeb + "}, {" + toWeb + "}]"))
	before := w.Snapshot()
	w.Shift(w.Istio(), Hosts(10, toCanary()))
	routes := jsontree.List(w.Get("VirtualService", "web"), "spec", "http")
	w.Check(len(routes) == 4 && len(jsontree.List(routes[1], "route")) == 2 && len(jsontree.List(routes[3], "route")) == 2, "got\n%s", w.Snapshot())
	w.Expect("v1=90 v2=10")
	w.Restores(w.Istio(), before)
}

// forbidden is the API server's answer with the status 403.
func forbidden(message string) *http.Response {
	body := `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Forbidden", "code": 403, "message": ` + strconv.Quote(message) + "}"
	return &http.Response{StatusCode: http.StatusForbidden, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}
}

func aRefusedCreateGivesTheServersReason(w *World) {
	plain(w, Meshes()[0], "shared")
	for reason, kind := range map[string]error{
		"exceeded quota: services, requested: services=1, used: services=4, limited: services=4": router.ErrRejected,
		"unable to create new content in namespace shop because it is being terminated":          router.ErrRejected,
		`User "quota-controller" cannot create resource "services" in API group ""`:              router.ErrForbidden,
	} {
		w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			if request.Method == http.MethodPost {
				return forbidden(`services "shared-canary" is forbidden: ` + reason), nil
			}
			return send()
		}
		_, err := w.Istio().Apply(w.Context(), Clones("v1", "v2", 10))
		w.Check(errors.Is(err, kind) && strings.Contains(err.Error(), reason), "got %v, want %q", err, kind)
	}
}

// Each write would wake the controller, which would then ignore its backoff.
func aRefusalThatLastsCausesNoMoreWrites(w *World) {
	plain(w, Meshes()[0], "shared")
	want := Clones("v2", "v1", 10)
	want.Canaries[0].Service = "another-clone"
	for _, refused := range []struct {
		kind  string
		pause time.Duration
	}{{"Service", time.Minute}, {"VirtualService", time.Second}} {
		w.Fault = nil
		w.Shift(w.Istio(), Clones("v1", "", 0))
		w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			if isWriteTo(request, refused.kind) && (refused.kind != "Service" || request.Method == http.MethodPost) {
				return forbidden("admission webhook denied the request"), nil
			}
			return send()
		}
		var last router.Result
		for range 3 {
			w.Advance(refused.pause)
			var err error
			last, err = w.Istio().Apply(w.Context(), want)
			w.Check(errors.Is(err, router.ErrRejected), "got %v", err)
		}
		w.Check(len(last.Changes) == 0, "while a %s is refused, it keeps writing:\n%s", refused.kind, last.Changes)
		want = Clones("v2", "", 0)
	}
}

func aRefusedCreationHoldsUpOnlyWhatIsHandedBack(w *World) {
	m := Meshes()[0]
	w.Create(m.Object("kept", m.Rule("", "", "web")) + m.Object("dropped", m.Rule("", "", "web")))
	w.Shift(w.Router(m, func(s *Setup) { s.Objects = []string{"kept", "dropped"} }), Hosts(10))
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if request.Method == http.MethodPost {
			return forbidden("exceeded quota"), nil
		}
		return send()
	}
	_, err := w.Istio(w.Template(bareTemplate), func(c *istio.Config) {
		c.VirtualServices = append(c.VirtualServices, istio.VirtualService{Name: "kept"})
	}).Apply(w.Context(), Hosts(20))
	kept, dropped := w.Route("kept", Get("/")).Destinations, w.Route("dropped", Get("/")).Destinations
	w.Check(errors.Is(err, router.ErrRejected) && kept[0].Percent == 80 && dropped[0].Percent == 90, "got %v\n%s", err, w.Snapshot())
}
