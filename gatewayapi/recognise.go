package gatewayapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/istiomesh"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

const istioController = "istio.io/gateway-controller"

// declarationOf knows each implementation by its default controller name. For any other it returns the zero Gateway.
func declarationOf(controller string) Gateway {
	switch controller {
	case istioController, "istio.io/mesh-controller":
		return Istio()
	case "gateway.envoyproxy.io/gatewayclass-controller":
		return EnvoyGateway()
	case "projectcontour.io/gateway-controller":
		return Contour()
	case "gateway.k8s.aws/alb":
		return ALB()
	case "konghq.com/kic-gateway-controller":
		return Kong()
	case "kgateway.dev/kgateway":
		return Kgateway()
	case "networking.gke.io/gateway":
		return GKE()
	case "alb.networking.azure.io/alb-controller":
		return Azure()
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
	case "kubetest.invalid/gateway": // Package kubetest plays it.
		return Full()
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

// server is a controller that serves a route, and what it can do.
type server struct {
	name string
	Gateway
}

// serversOf returns those of all a route's parents. Beside router.ErrForbidden, it takes what it could not read for unknown.
func (d *dialect) serversOf(ctx context.Context, view kube.View, route *kube.Object) (servers []server, unread error) {
	if d.Gateway != (Gateway{}) {
		return []server{{"the gateway that the config declares", d.Gateway}}, nil
	}
	for _, parent := range jsontree.List(route.Body, "spec", "parentRefs") {
		var controllers []string
		for _, report := range d.reportsOn(route, parent) {
			controllers = append(controllers, jsontree.String(report, "controllerName"))
		}
		var class kube.Tree
		if len(controllers) == 0 || slices.ContainsFunc(controllers, func(name string) bool { return declarationOf(name) == Gateway{} }) {
			var err error
			if class, err = classOf(ctx, view, parent, route.Ref.Namespace); unread == nil || err != nil && !errors.Is(err, router.ErrForbidden) {
				unread = err
			}
		}
		if len(controllers) == 0 {
			controllers = []string{cmp.Or(jsontree.String(class, "spec", "controllerName"), "the unknown controller of "+wholeParentName(parent, route.Ref.Namespace))}
		}
		for _, name := range controllers {
			if s := (server{name, cmp.Or(declarationOf(name), unknownGateway(supportedFeatures(class)))}); !slices.Contains(servers, s) {
				servers = append(servers, s)
			}
		}
	}
	return servers, unread
}

// classOf returns the GatewayClass of a parent, or nil if that is no Gateway or either is missing.
func classOf(ctx context.Context, view kube.View, parent any, routeNamespace string) (kube.Tree, error) {
	if cmp.Or(jsontree.String(parent, "kind"), kindGateway) != kindGateway {
		return nil, nil
	}
	gateways, err := view.Lookup(ctx, diff.Ref{Kind: kindGateway, Namespace: cmp.Or(jsontree.String(parent, "namespace"), routeNamespace), Name: jsontree.String(parent, "name")})
	if len(gateways) == 0 || jsontree.String(gateways[0].Body, "spec", "gatewayClassName") == "" {
		return nil, err
	}
	classes, err := view.Lookup(ctx, diff.Ref{Kind: kindClass, Name: jsontree.String(gateways[0].Body, "spec", "gatewayClassName")})
	if len(classes) == 0 {
		return nil, err
	}
	return classes[0].Body, nil
}

// supportedFeatures reads the list in both its forms. Up to Gateway API 1.1 it held bare names.
func supportedFeatures(class kube.Tree) (names []string) {
	for _, feature := range jsontree.List(class, "status", "supportedFeatures") {
		names = append(names, jsontree.String(feature)+jsontree.String(feature, "name"))
	}
	return names
}

// weakestOf returns what all servers can do. A route without a parent gets no request, so nothing limits it.
func weakestOf(servers []server) (all Gateway) {
	for i, s := range servers {
		if i == 0 {
			all = s.Gateway
		} else {
			all = weakerOf(all, s.Gateway)
		}
	}
	return all
}

func (d *dialect) Recognise(ctx context.Context, view kube.View, route *kube.Object) (driver.Proxy, error) {
	servers, err := d.serversOf(ctx, view, route)
	g, names := weakestOf(servers), make([]string, len(servers))
	for i, s := range servers {
		names[i] = s.name
	}
	proxy := g.proxy()
	if proxy.Name = cmp.Or(strings.Join(names, " and "), "no gateway"); g.NoBackendFilters || g.noBackendResponseEdits {
		proxy.Features &^= router.Stickiness
	}
	if len(jsontree.List(route.Body, "status", "parents")) > 0 && d.Config.Status != StatusIgnored && !g.NoObservedGeneration {
		proxy.Steps = driver.StepsReported
	}
	return proxy, err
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
		SumsPrecedence: a.SumsPrecedence || b.SumsPrecedence, MirrorsAll: a.MirrorsAll || b.MirrorsAll, Settle: max(a.Settle, b.Settle),
		maxTotalWeight: lower(a.maxTotalWeight, b.maxTotalWeight), totalWeight: max(a.totalWeight, b.totalWeight), maxMirrors: lower(a.maxMirrors, b.maxMirrors),
		noResponseEdits: a.noResponseEdits || b.noResponseEdits, noBackendResponseEdits: a.noBackendResponseEdits || b.noBackendResponseEdits,
		noBackendHost: a.noBackendHost || b.noBackendHost, refusedInValues: a.refusedInValues + b.refusedInValues,
		dropsRepeatedMatches: a.dropsRepeatedMatches || b.dropsRepeatedMatches,
		picksPathFirst:       a.picksPathFirst || b.picksPathFirst, oneTLSBackend: a.oneTLSBackend || b.oneTLSBackend,
	}
}

// on returns the dialect for a route's gateways, and refuses copies that they cannot carry. Weights need no read to succeed,
// so that none holds up a way out.
func (d *dialect) on(ctx context.Context, view kube.View, route *kube.Object, hasCopies bool) (*dialect, error) {
	servers, err := d.serversOf(ctx, view, route)
	recognised, want := *d, *view.Want()
	recognised.Gateway = weakestOf(servers)
	someEscape := slices.ContainsFunc(servers, func(s server) bool { return s.PercentIsSpecial })
	switch {
	case !hasCopies:
		return &recognised, nil
	case err != nil && !errors.Is(err, router.ErrForbidden):
		return nil, err
	case someEscape && !recognised.Gateway.PercentIsSpecial && writesAny(want, "%"):
		return nil, unsupported("its gateways would each need a %% in a header's value written in another way")
	}
	if refusal := recognised.checkTraffic(want); refusal != nil {
		return nil, cmp.Or(err, refusal)
	}
	return &recognised, nil
}

// checkTraffic refuses what the gateway cannot do on any route, and no router.Feature stands for.
func (d *dialect) checkTraffic(want router.Traffic) error {
	for i, c := range want.Canaries {
		refusal := &router.Error{Kind: router.ErrUnsupported, Field: fmt.Sprintf("Canaries[%d]", i)}
		switch {
		case d.Gateway.MirrorsAll && c.Mirror != nil && c.Mirror.Percent > 0 && c.Mirror.Percent < 100:
			refusal.Message = "this gateway is not known to mirror a share, and may copy every request; mirror 100%, narrowed by a Match if need be"
		case d.Gateway.noResponseEdits && !c.ResponseHeaders.IsZero():
			refusal.Message = "this gateway is not known to edit a response's headers"
		default:
			continue
		}
		return refusal
	}
	if writesAny(want, d.Gateway.refusedInValues) {
		return unsupported("this gateway refuses an edited header whose value has any of %s", d.Gateway.refusedInValues)
	}
	return d.checkCookies(want)
}

// writesAny reports whether a Traffic gives a header a value that has any of some characters.
func writesAny(want router.Traffic, characters string) bool {
	for _, c := range want.Canaries {
		for _, values := range []map[string]string{c.RequestHeaders.Set, c.RequestHeaders.Add, c.ResponseHeaders.Set, c.ResponseHeaders.Add} {
			for _, value := range values {
				if strings.ContainsAny(value, characters) {
					return true
				}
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
