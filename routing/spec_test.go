package routing_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

type hostSettings struct {
	routing.Spec
	Replicas int `json:"replicas"`
}

func newRouter(w *scenario.World, text string) (router.Router, error) {
	data, err := yaml.YAMLToJSON([]byte(text))
	w.Must(err)
	settings, err := routing.Decode[hostSettings](data)
	if err != nil {
		return nil, err
	}
	return routing.New(w.Cluster, routing.Config{Owner: w.Owner, Namespace: w.Namespace, Spec: settings.Spec, Settings: w.Settings()})
}

func TestAWrongSettingIsNamed(t *testing.T) {
	const route = "routes: [{kind: HTTPRoute, name: web}]"
	w := scenario.NewWorld(t, scenario.InMemory(), "shop")
	for text, want := range map[string]string{
		"{}":                                    "routes: there are none",
		"[]":                                    "it must be a mapping, and is a list",
		"{route: []}":                           "route: there is no such field",
		"{Routes: []}":                          "Routes: there is no such field",
		"{routes: {kind: Ingress}}":             "routes: it must be a list, and is a mapping",
		"{routes: [{kind: Ingress, nam: web}]}": "routes[0].nam: there is no such field",
		"{routes: [{kind: Ingress, name: 7}]}":  "routes.name: it must be a string, and is a number",
		"{routes: [{kind: httproute, name: web}]}":                       `routes[0].kind: "httproute" is not one of VirtualService, HTTPRoute`,
		"{routes: [{kind: Middleware, name: web}]}":                      "routes[0].kind",
		"{routes: [{kind: Ingress}]}":                                    "routes[0].name",
		"{routes: [{kind: HTTPRoute, name: web, namespace: a/b}]}":       "routes[0].namespace",
		"{routes: [{kind: Ingress, name: web, namespace: edge}]}":        "routes[0].namespace: an Ingress must be",
		"{routes: [{kind: Ingress, name: web, rules: [a]}]}":             "routes[0].rules",
		"{routes: [{kind: HTTPRoute, name: web, rules: ['']}]}":          "routes[0].rules",
		"{routes: [{kind: Ingress, name: a}, {kind: Ingress, name: a}]}": "routes[1]: Ingress a is named twice",
		"{routes: [{kind: Ingress, name: a}], labels: {a: b c}}":         "labels",
		"{routes: [{kind: Ingress, name: a}], gateway: istio}":           "gateway: it is for the provider gatewayapi",
		"{" + route + ", settle: 5}":                                     "settle: it must be a string",
		"{" + route + ", settle: soon}":                                  "settle:",
		"{" + route + ", settle: -1s}":                                   "settle:",
		"{" + route + ", divert: stable}":                                "divert:",
		"{" + route + ", gateway: king}":                                 "gateway:",
		"{" + route + ", gatewayStatus: none}":                           "gatewayStatus:",
		"{" + route + ", ingressController: traefik}":                    "ingressController:",
		"{" + route + ", replicas: 1.5}":                                 "replicas: it must be a whole number, and is 1.5",
	} {
		if _, err := newRouter(w, text); !errors.Is(err, router.ErrInvalid) || !strings.HasPrefix(err.Error(), "invalid: "+want) {
			t.Errorf("%s gave %v, want %s", text, err, want)
		}
	}
	_, err := routing.Decode[routing.Spec]([]byte(`{"settle": "1s", "settle": "2s"}`))
	w.Check(err != nil && strings.Contains(err.Error(), "settle: it is given twice"), "got %v", err)
}

func TestASpecOverrulesTheHost(t *testing.T) {
	host := router.Settings{Settle: time.Minute, DivertOnlyToStable: true, Aliases: []string{"a"}}
	if got := (routing.Spec{}).Settings(host); got.Settle != time.Minute || !got.DivertOnlyToStable || got.Readiness != nil {
		t.Errorf("an empty Spec gave %+v", got)
	}
	got := routing.Spec{Settle: "0s", Divert: routing.DivertNever, AssumeReady: true, Aliases: []string{"b"}}.Settings(host)
	if got.Settle >= 0 || got.DivertOnlyToStable || !got.NoDivert || got.Readiness == nil || !slices.Equal(got.Aliases, []string{"a", "b"}) {
		t.Errorf("got %+v", got)
	}
}

func TestKindsAreThoseOfTheRoutes(t *testing.T) {
	var got []string
	for _, kind := range (routing.Spec{Routes: []routing.Route{{Kind: "GRPCRoute"}, {Kind: "VirtualService"}}}).Kinds() {
		got = append(got, kind.Kind)
	}
	if want := []string{"VirtualService", "DestinationRule", "GRPCRoute"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOneSpecDrivesEveryProvider(t *testing.T) {
	w := scenario.NewWorld(t, scenario.InMemory(), "shop")
	for _, m := range scenario.Meshes()[:2] {
		w.Create(m.Object("web", m.Rule("chosen", "/a", "web"), m.Rule("other", "", "web")))
	}
	w.Create(scenario.Ingress("web", "", "shop/=web") + scenario.IngressRoute("web", scenario.TraefikRoute(`Host("shop")`, 0, "web")))
	before := w.Snapshot()
	r, err := newRouter(w, `{routes: [{kind: IngressRoute, name: web}, {kind: Ingress, name: web},
	  {kind: HTTPRoute, name: web, rules: [chosen]}, {kind: VirtualService, name: web, rules: [chosen]}]}`)
	w.Must(err)
	w.Shift(r, scenario.Hosts(25))
	seen, err := r.Observe(t.Context())
	w.Must(err)
	var shifted []string
	for _, route := range seen.Routes {
		if len(route.Shares) == 2 && route.Shares[1].Percent == 25 {
			shifted = append(shifted, route.Object.Kind)
		}
	}
	w.Check(slices.Equal(shifted, []string{"VirtualService", "HTTPRoute", "Ingress", "IngressRoute"}), "shifted %v", shifted)
	w.Restores(r, before)
}

func TestAdviceNamesTheFieldsOfASpec(t *testing.T) {
	w, m := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Meshes()[0]
	w.Create(m.Object("web", m.Rule("", "", "legacy")))
	_, err := w.Router(m).Apply(t.Context(), scenario.Hosts(10))
	w.Check(err != nil && strings.Contains(routing.Reword(err.Error()), "which the setting aliases can count"), "got %v", err)
}
