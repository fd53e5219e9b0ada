package gatewayapi

import "github.com/trafficshift/trafficshift/router"

// Gateway declares how an implementation falls short of the API. A zero number is the API's own
// limit. With the zero Gateway, the implementation is recognised from each route's status, and one that
// is not known is taken for a full one.
type Gateway struct {
	Lacks router.Feature
	// MaxWeight bounds each weight, MaxBackends the backends of a rule, MaxRules the rules of a
	// route, MaxMatches the matches of a rule, and MaxHeaders the headers of a match.
	MaxWeight, MaxBackends, MaxRules, MaxMatches, MaxHeaders int
	// FirstRuleWins means that rules apply in list order, and not by specificity.
	FirstRuleWins bool
	// NoBackendFilters means that filters on a backendRef are ignored or unreliable. There is then no
	// stickiness, and headers can be edited only where a canary gets all of a rule's requests.
	NoBackendFilters bool
	// MaxCookies bounds the cookies that one rule tests, for a proxy that limits the size of a regex.
	MaxCookies int
	// PercentIsSpecial means that a % in an edited header starts a variable, as in Envoy. It is then written as %%.
	PercentIsSpecial bool
	// HostIsAHeader means that a backend's Host is set by a header edit, and not by the filter URLRewrite.
	HostIsAHeader bool
	// MethodIsHeader means that a method counts as a header in precedence, and that exact tests win a tie.
	MethodIsHeader bool
	// SumsPrecedence means that a match's priority is one sum, as on Traefik: a method counts for as much as ten
	// characters of a path, a header for one, and the length of the hostname and the rule's place are added.
	SumsPrecedence bool
	// NoObservedGeneration means that a route's status does not say which generation it is about.
	NoObservedGeneration bool
}

// Full declares an implementation that has all of the API. Unlike the zero Gateway, it turns
// recognition off, as for a version that has what an earlier one lacked.
func Full() Gateway { return Gateway{MaxRules: maxRules} }

// Istio declares Istio's gateways, waypoints and sidecars.
func Istio() Gateway { return Gateway{PercentIsSpecial: true, HostIsAHeader: true} }

// EnvoyGateway declares Envoy Gateway 1.9. It has not been tried.
func EnvoyGateway() Gateway { return Gateway{PercentIsSpecial: true, MethodIsHeader: true} }

// Cilium declares Cilium 1.20, whose Envoy refuses a regex as large as that for two cookies. It has not been tried,
// and is not known to give one backend a Host.
func Cilium() Gateway {
	return Gateway{Lacks: router.HostRewrite, PercentIsSpecial: true, MaxCookies: 1}
}

// NGINXGatewayFabric declares NGINX Gateway Fabric 2.6, for which a backendRef with a filter is invalid. It has not been tried.
func NGINXGatewayFabric() Gateway { return Gateway{NoBackendFilters: true} }

// Linkerd declares Linkerd, which has no mirrors, and is not known to rewrite a Host. It has not been tried.
func Linkerd() Gateway {
	return Gateway{Lacks: router.Mirroring | router.HostRewrite, NoObservedGeneration: true}
}

// Traefik declares Traefik 3.7.1, which has no mirrors, and loses the filters of a backendRef
// when another rule has the same backend.
func Traefik() Gateway {
	return Gateway{Lacks: router.Mirroring, NoBackendFilters: true, SumsPrecedence: true}
}

// VPCLattice declares AWS's VPC Lattice controller v2.1.3, with its default quota of rules.
// It is taken from AWS's documentation, and has not been tried.
func VPCLattice() Gateway {
	return Gateway{
		Lacks: router.CookieMatch | router.QueryMatch | router.HeaderPattern | router.QueryPattern |
			router.Mirroring | router.HeaderEditing | router.Stickiness,
		MaxWeight: 999, MaxBackends: 10, MaxRules: 10, MaxMatches: 1, MaxHeaders: 5, FirstRuleWins: true,
	}
}
