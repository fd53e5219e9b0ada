package meshsim_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
)

func TestIstioTakesTheFirstMatch(t *testing.T) {
	vs := object("VirtualService", `"http":[
		{"name":"uri","match":[{"uri":{"prefix":"/api"},"ignoreUriCase":true},{"uri":{"regex":"/a|/ab"}}]},
		{"name":"header","match":[{"headers":{"X-A":{"regex":"b+"}},"withoutHeaders":{"x-skip":{}}}]},
		{"name":"query","match":[{"queryParams":{"q":{}},"method":{"exact":"POST"}}]},
		{"name":"source","match":[{"port":81,"sourceLabels":{"app":"cart"}}]},
		{"name":"rest"},{"name":"unreachable"}],
		"tcp":[{"name":"tcp","match":[{"port":5432}]}],
		"tls":[{"name":"tls","match":[{"sniHosts":["*.example"]}]}]`)
	for _, tt := range []struct {
		r    meshsim.Request
		want string
	}{
		{meshsim.Request{}, "rest"},
		{meshsim.Request{Path: "/APIs"}, "uri"},
		{meshsim.Request{Path: "/ab"}, "uri"},
		{meshsim.Request{Headers: values{"x-A": "bb"}}, "header"},
		{meshsim.Request{Headers: values{"x-a": "abb"}}, "rest"},
		{meshsim.Request{Headers: values{"x-a": "b", "x-skip": ""}}, "rest"},
		{meshsim.Request{Method: "POST", Query: values{"q": ""}}, "query"},
		{meshsim.Request{Query: values{"q": ""}}, "rest"},
		{meshsim.Request{Port: 81, SourceLabels: values{"app": "cart"}}, "source"},
		{meshsim.Request{Port: 81}, "rest"},
		{meshsim.Request{Protocol: "tcp", Port: 5432}, "tcp"},
		{meshsim.Request{Protocol: "tcp", Port: 1}, ""},
		{meshsim.Request{Protocol: "tls", SNI: "a.example"}, "tls"},
		{meshsim.Request{Protocol: "tls", SNI: "example"}, ""},
	} {
		if got := meshsim.Istio(vs, nil, tt.r); got.Name != tt.want || got.Matched != (tt.want != "") {
			t.Errorf("%+v took %q, want %q", tt.r, got.Name, tt.want)
		}
	}
}

func TestIstioShares(t *testing.T) {
	for route, want := range (values{
		`"route":[{"destination":{"host":"a"},"weight":0}]`: "shop/a=100",
		`"route":[{"destination":{"host":"a.b"},"weight":3},{"destination":{"host":"a.b.svc.cluster.local"},"weight":1},
			{"destination":{"host":"c"}}]`: "/a.b=75 b/a=25",
		`"mirror":{"host":"a"}`:                                               "shop/a~100",
		`"mirror":{"host":"a"},"mirrorPercentage":{}`:                         "",
		`"mirrors":[{"destination":{"host":"a"},"percentage":{"value":0.5}}]`: "shop/a~0.5",
	}) {
		if got := shares(meshsim.Istio(object("VirtualService", `"http":[{`+route+`}]`), nil, meshsim.Request{})); got != want {
			t.Errorf("%s: got %q, want %q", route, got, want)
		}
	}
}

func TestIstioHeaderEdits(t *testing.T) {
	vs := object("VirtualService", `"http":[{"headers":{"request":{"set":{"A":"5%%"},"remove":["B"]}},
		"route":[{"destination":{"host":"a"},"headers":{"request":{"add":{"a":"x"}},"response":{"add":{"C":"y"}}}}]}]`)
	d := meshsim.Istio(vs, nil, meshsim.Request{}).Destinations[0]
	if got, want := fmt.Sprint(d.RequestHeaders, d.ResponseHeaders, d.Removed), "map[a:5%,x] map[c:y] [b]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestIstioFindsTheRuleInEffect(t *testing.T) {
	const (
		host   = `"host":"web.data.svc.cluster.local",`
		subset = `"subsets":[{"name":"s","labels":{"v":"1"},"trafficPolicy":{"tls":"subset"}}]`
		policy = `"trafficPolicy":{"tls":"top","loadBalancer":"top"}`

		subsetOnly = "map[v:1] map[tls:subset]"
		policyOnly = "map[] map[loadBalancer:top tls:top]"
		both       = "map[v:1] map[loadBalancer:top tls:subset]"
	)
	vs := object("VirtualService", `"http":[{"route":[{"destination":{`+host+`"subset":"s"}}]}]`)
	for name, tt := range map[string]struct {
		rules [][2]string // namespace and spec, oldest first
		want  string
	}{
		"client namespace first":   {[][2]string{{"data", host + subset}, {"shop", host + policy}}, policyOnly},
		"root is not inherited":    {[][2]string{{"istio-system", `"host":"*.local",` + policy}, {"data", `"host":"web",` + subset}}, subsetOnly},
		"private rules are unseen": {[][2]string{{"istio-system", `"host":"*.local",` + policy}, {"data", host + `"exportTo":["."],` + subset}}, policyOnly},
		"exact beats wildcard":     {[][2]string{{"data", `"host":"*.data.svc.cluster.local",` + policy}, {"data", host + subset}}, subsetOnly},
		"one host merges":          {[][2]string{{"data", host + policy}, {"data", host + subset}, {"data", host + `"subsets":[{"name":"s"}]`}}, both},
		"exportTo keeps apart":     {[][2]string{{"shop", host + `"exportTo":["."],` + policy}, {"shop", host + subset}}, subsetOnly},
		"selector must match":      {[][2]string{{"shop", host + `"workloadSelector":{"matchLabels":{"a":"b"}},` + policy}, {"shop", host + subset}}, subsetOnly},
	} {
		var rules []map[string]any
		for i, r := range tt.rules {
			dr := object("DestinationRule", r[1])
			dr["metadata"] = map[string]any{"namespace": r[0], "name": strconv.Itoa(i)}
			rules = append(rules, dr)
		}
		d := meshsim.Istio(vs, rules, meshsim.Request{}).Destinations[0]
		if got := fmt.Sprint(d.Labels, d.TrafficPolicy); got != tt.want || d.MissingSubset != (tt.want == policyOnly) {
			t.Errorf("%s: got %s (missing: %t), want %s", name, got, d.MissingSubset, tt.want)
		}
	}
}

func TestIstioRouteHeaderOverridesAWeightedDestination(t *testing.T) {
	vs := object("VirtualService", `"http":[{"headers":{"request":{"set":{"a":"route"}}},"route":[
		{"destination":{"host":"a"},"weight":1,"headers":{"request":{"set":{"a":"destination"}}}},{"destination":{"host":"b"}}]}]`)
	if got := meshsim.Istio(vs, nil, meshsim.Request{}).Destinations[0].RequestHeaders["a"]; got != "route" {
		t.Errorf("got %q, want the route's value", got)
	}
}
