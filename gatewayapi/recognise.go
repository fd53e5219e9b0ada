package gatewayapi

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/istiomesh"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

const istioController = "istio.io/gateway-controller"

// declarationOf knows each implementation by its default controller name.
func declarationOf(controller string) Gateway {
	switch controller {
	case istioController:
		return Istio()
	case "gateway.envoyproxy.io/gatewayclass-controller":
		return EnvoyGateway()
	case "io.cilium/gateway-controller":
		return Cilium()
	case "gateway.nginx.org/nginx-gateway-controller":
		return NGINXGatewayFabric()
	case "linkerd.io/policy-controller":
		return Linkerd()
	case "traefik.io/gateway-controller":
		return Traefik()
	case "application-networking.k8s.aws/gateway-api-controller":
		return VPCLattice()
	}
	return Gateway{}
}

// declared returns the caller's declaration if there is one, and otherwise a controller's.
func (d *dialect) declared(controller string) Gateway {
	return cmp.Or(d.Gateway, declarationOf(controller))
}

// controllersOf returns the controllers that serve a route now. The route is nil if it does not exist.
func (d *dialect) controllersOf(route *kube.Object) (controllers []string) {
	if route == nil {
		return nil
	}
	for _, ref := range jsontree.List(route.Body, "spec", "parentRefs") {
		for _, report := range d.reportsOn(route, ref) {
			if name := jsontree.String(report, "controllerName"); !slices.Contains(controllers, name) {
				controllers = append(controllers, name)
			}
		}
	}
	return controllers
}

// Beyond asks Istio. Of the gateways that we know, only Istio is seen to reach more than pods.
func (d *dialect) Beyond(ctx context.Context, view kube.View, query driver.BeyondQuery) (driver.Beyond, error) {
	for _, object := range d.objects {
		if route, _ := view.Get(ctx, object.Ref); d.Gateway == Istio() || slices.Contains(d.controllersOf(route), istioController) {
			return istiomesh.Beyond(ctx, view, query, istiomesh.DefaultRootNamespace)
		}
	}
	return driver.Beyond{}, nil
}

// gatewayOf returns what all the gateways of a route can do.
func (d *dialect) gatewayOf(route *kube.Object) Gateway {
	if d.Gateway != (Gateway{}) {
		return d.Gateway
	}
	var all Gateway
	for i, controller := range d.controllersOf(route) {
		if g := declarationOf(controller); i == 0 {
			all = g
		} else {
			all = weakerOf(all, g)
		}
	}
	return all
}

func weakerOf(a, b Gateway) Gateway {
	if a.HostIsAHeader != b.HostIsAHeader {
		a.Lacks |= router.HostRewrite // No one way would work on both.
	}
	lower := func(x, y int) int { return min(cmp.Or(x, y), cmp.Or(y, x)) }
	return Gateway{
		Lacks: a.Lacks | b.Lacks, MaxWeight: lower(a.MaxWeight, b.MaxWeight), MaxBackends: lower(a.MaxBackends, b.MaxBackends),
		MaxRules: lower(a.MaxRules, b.MaxRules), MaxMatches: lower(a.MaxMatches, b.MaxMatches), MaxHeaders: lower(a.MaxHeaders, b.MaxHeaders),
		MaxCookies: lower(a.MaxCookies, b.MaxCookies), NoBackendFilters: a.NoBackendFilters || b.NoBackendFilters,
		FirstRuleWins: a.FirstRuleWins && b.FirstRuleWins, PercentIsSpecial: a.PercentIsSpecial && b.PercentIsSpecial,
		MethodIsHeader: a.MethodIsHeader && b.MethodIsHeader, HostIsAHeader: a.HostIsAHeader && b.HostIsAHeader,
		SumsPrecedence: a.SumsPrecedence || b.SumsPrecedence,
	}
}

// on returns the dialect for a route's gateways, and refuses a Traffic that they cannot carry.
func (d *dialect) on(route *kube.Object, want router.Traffic) (*dialect, error) {
	if d.Gateway != (Gateway{}) {
		return d, nil
	}
	recognised := *d
	recognised.Gateway = d.gatewayOf(route)
	someEscape := slices.ContainsFunc(d.controllersOf(route), func(name string) bool { return declarationOf(name).PercentIsSpecial })
	if someEscape && !recognised.Gateway.PercentIsSpecial && slices.ContainsFunc(want.Canaries, writesPercent) {
		return nil, unsupported("its gateways would each need a %% in a header's value written in another way")
	}
	return &recognised, recognised.checkCookies(want)
}

func writesPercent(c router.Canary) bool {
	for _, values := range []map[string]string{c.RequestHeaders.Set, c.RequestHeaders.Add, c.ResponseHeaders.Set, c.ResponseHeaders.Add} {
		for _, value := range values {
			if strings.Contains(value, "%") {
				return true
			}
		}
	}
	return false
}

// checkCookies counts the cookies of a canary's match together with those of a mirror's, since one rule tests both.
func (d *dialect) checkCookies(want router.Traffic) error {
	var ofMatch, ofMirror int
	for _, c := range want.Canaries {
		for _, m := range c.Match {
			ofMatch = max(ofMatch, len(m.Cookies))
		}
		if c.Mirror == nil {
			continue
		}
		for _, m := range c.Mirror.Match {
			ofMirror = max(ofMirror, len(m.Cookies))
		}
	}
	if most := d.Gateway.MaxCookies; most > 0 && ofMatch+ofMirror > most {
		return tooMany("cookies in a match", ofMatch+ofMirror, most)
	}
	return nil
}
