package kruise_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	gatewayv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"

	"github.com/trafficshift/trafficshift/examples/kruise"
	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/router"
)

func (w *world) wrote() bool {
	return slices.ContainsFunc(w.server.Requests(), func(r kubetest.Request) bool { return r.Write })
}

func TestInitialize(t *testing.T) {
	onEveryMesh(t, func(w *world) {
		w.must(w.provider().Initialize(w.t.Context()))
		if w.wrote() {
			w.t.Error("Initialize wrote")
		}
		w.server.Delete(w.kind, "shop", "web")
		if err := w.provider().Initialize(w.t.Context()); !errors.Is(err, router.ErrNoRoute) {
			w.t.Errorf("without a route: %v", err)
		}
	})
}

func TestGatewayAPINeedsACanaryService(t *testing.T) {
	p := newWorld(t, gateway).provider()
	p.CanaryService = ""
	if err := p.Initialize(t.Context()); !errors.Is(err, router.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}

func TestCallThatWritesIsNotVerified(t *testing.T) {
	onEveryMesh(t, func(w *world) {
		w.begin()
		w.run(traffic("10%"))
		for _, want := range []bool{false, true} {
			w.server.ResetRequests()
			verified, err := w.provider().EnsureRoutes(w.t.Context(), &kruise.Strategy{Traffic: ptr.To("20%")})
			w.must(err)
			if verified != want || w.wrote() == want {
				w.t.Errorf("verified is %t and wrote is %t, want %t and %t", verified, w.wrote(), want, !want)
			}
		}
	})
}

func TestMatchNeedsAllItsConditions(t *testing.T) {
	onEveryMesh(t, func(w *world) {
		w.begin()
		w.run(ensure(kruise.Strategy{Matches: []kruise.Match{{
			Path:        &gatewayv1beta1.HTTPPathMatch{Value: ptr.To("/cart")},
			Headers:     []gatewayv1beta1.HTTPHeaderMatch{{Name: "User", Value: "qa-.*", Type: ptr.To(gatewayv1beta1.HeaderMatchRegularExpression)}},
			QueryParams: []gatewayv1beta1.HTTPQueryParamMatch{{Name: "beta", Value: "1"}},
		}}}))
		user, beta := map[string]string{"user": "qa-7"}, map[string]string{"beta": "1"}
		w.expect(meshsim.Request{Path: "/cart/1", Headers: user, Query: beta}, shares{"v2": 100})
		w.expect(meshsim.Request{Headers: user, Query: beta}, shares{"v1": 100})
		w.expect(meshsim.Request{Path: "/cart/1", Query: beta}, shares{"v1": 100})
		w.expect(meshsim.Request{Path: "/cart/1", Headers: user}, shares{"v1": 100})
	})
}

func TestBadStrategyWritesNothing(t *testing.T) {
	for name, strategy := range map[string]kruise.Strategy{
		"no percent sign": {Traffic: ptr.To("10")},
		"not a number":    {Traffic: ptr.To("ten%")},
		"above 100":       {Traffic: ptr.To("101%")},
		"empty match":     {Matches: []kruise.Match{{}}},
		"unknown type":    {Matches: []kruise.Match{{Path: &gatewayv1beta1.HTTPPathMatch{Type: ptr.To(gatewayv1beta1.PathMatchType("Glob"))}}}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, istioSubsets)
			verified, err := w.provider().EnsureRoutes(t.Context(), &strategy)
			if verified || !errors.Is(err, router.ErrInvalid) || w.wrote() {
				t.Errorf("verified is %t, wrote is %t, and the error is %v", verified, w.wrote(), err)
			}
		})
	}
}
