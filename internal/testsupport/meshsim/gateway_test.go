package meshsim_test

import (
	"fmt"
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
)

func TestGatewayTakesTheMostSpecificMatch(t *testing.T) {
	http := object("HTTPRoute", `"rules":[{"name":"rest"},{"name":"tie"},
		{"name":"header","matches":[{"headers":[{"name":"X-A","value":"1"},{"name":"x-a","value":"ignored"}]}]},
		{"name":"method","matches":[{"method":"POST"}]},
		{"name":"query","matches":[{"queryParams":[{"name":"q","type":"RegularExpression","value":"a+"}]}]},
		{"name":"prefix","matches":[{"path":{"value":"/api/"}}]},
		{"name":"exact","matches":[{"path":{"type":"Exact","value":"/api/x"}}]}]`)
	grpc := object("GRPCRoute", `"rules":[
		{"name":"header","matches":[{"headers":[{"name":"x-a","value":"1"}]}]},
		{"name":"service","matches":[{"method":{"service":"a.B"}}]},
		{"name":"method","matches":[{"method":{"service":"a.B","method":"C"}}]}]`)
	tls := object("TLSRoute", `"hostnames":["*.example"],"rules":[{"name":"tls"}]`)
	header := values{"x-a": "1"}
	for _, tt := range []struct {
		route map[string]any
		r     meshsim.Request
		want  string
	}{
		{http, meshsim.Request{Path: "/apis"}, "rest"},
		{http, meshsim.Request{Query: values{"q": "aa"}}, "query"},
		{http, meshsim.Request{Query: values{"q": "aa"}, Headers: header}, "header"},
		{http, meshsim.Request{Method: "POST", Headers: header}, "method"},
		{http, meshsim.Request{Path: "/api", Headers: header}, "prefix"},
		{http, meshsim.Request{Path: "/api/x"}, "exact"},
		{grpc, meshsim.Request{Path: "/a.B/C"}, "method"},
		{grpc, meshsim.Request{Path: "/a.B/D", Headers: header}, "service"},
		{grpc, meshsim.Request{Path: "/x.Y/C", Headers: header}, "header"},
		{grpc, meshsim.Request{Path: "/x.Y/C"}, ""},
		{tls, meshsim.Request{SNI: "a.example"}, "tls"},
		{tls, meshsim.Request{SNI: "a.test"}, ""},
		{object("TCPRoute", `"rules":[{"name":"tcp"}]`), meshsim.Request{}, "tcp"},
	} {
		if got := meshsim.Gateway(tt.route, tt.r); got.Name != tt.want || got.Matched != (tt.want != "") {
			t.Errorf("%s: %+v took %q, want %q", tt.route["kind"], tt.r, got.Name, tt.want)
		}
	}
}

func TestGatewayShares(t *testing.T) {
	for rule, want := range (values{
		`"backendRefs":[{"name":"a","weight":0}]`:                                                                "",
		`"backendRefs":[{"name":"a"},{"name":"b","namespace":"data","weight":3}]`:                                "shop/a=25 data/b=75",
		`"filters":[{"requestMirror":{"backendRef":{"name":"m"},"percent":0}}]`:                                  "",
		`"filters":[{"requestMirror":{"backendRef":{"name":"m"},"fraction":{"numerator":5,"denominator":200}}}]`: "shop/m~2.5",
		`"backendRefs":[{"name":"a"},{"name":"b","filters":[{"requestMirror":{"backendRef":{"name":"m"}}}]}]`:    "shop/a=50 shop/b=50 shop/m~50",
	}) {
		if got := shares(meshsim.Gateway(object("HTTPRoute", `"rules":[{`+rule+`}]`), meshsim.Request{})); got != want {
			t.Errorf("%s: got %q, want %q", rule, got, want)
		}
	}
}

func TestGatewayHeaderEdits(t *testing.T) {
	route := object("HTTPRoute", `"rules":[{
		"filters":[{"requestHeaderModifier":{"set":[{"name":"A","value":"5%%"}],"remove":["B"]}}],
		"backendRefs":[{"name":"a","filters":[{"responseHeaderModifier":{"add":[{"name":"C","value":"y"}]}}]}]}]`)
	d := meshsim.Gateway(route, meshsim.Request{}).Destinations[0]
	if got, want := fmt.Sprint(d.RequestHeaders, d.ResponseHeaders, d.Removed), "map[a:5%%] map[c:y] [b]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNumbersMayBeIntegers(t *testing.T) {
	refs := []any{map[string]any{"name": "a", "weight": int64(3)}, map[string]any{"name": "b", "weight": 1.0}}
	route := map[string]any{"spec": map[string]any{"rules": []any{map[string]any{"backendRefs": refs}}}}
	if got, want := shares(meshsim.Gateway(route, meshsim.Request{})), "/a=75 /b=25"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
