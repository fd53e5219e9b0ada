package gatewayapi

import (
	"slices"
	"time"

	"github.com/trafficshift/trafficshift/kube/istiomesh"
	"github.com/trafficshift/trafficshift/router"
)

// Gateway declares how an implementation falls short of the API. A zero number is the API's own
// limit. With the zero Gateway, the implementation is looked up. One that is not known gets the API's Core
// features, and those that its class lists.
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
	// MirrorsAll means that a mirror gets every request, whatever its share.
	MirrorsAll bool
	// Settle is how long it may take to apply a change, if that is more than router.DefaultSettle.
	Settle time.Duration

	// maxTotalWeight and totalWeight are driver.Weights.MaxTotal and Total. maxMirrors is for one rule.
	maxTotalWeight, totalWeight, maxMirrors int
	// noResponseEdits is for a rule and its backends, and the other two for a backendRef.
	noResponseEdits, noBackendResponseEdits, noBackendHost bool
	// refusedInValues are the characters that an edited header may not have.
	refusedInValues string
	// picksPathFirst means that a request gets 404 unless it meets a match that has the longest fitting path.
	picksPathFirst bool
	// dropsRepeatedMatches means that a rule is invalid if another has one of its matches.
	dropsRepeatedMatches bool
	// oneTLSBackend means that a TLSRoute with several is invalid.
	oneTLSBackend bool
	// readyCondition is one that it adds to a route's status once proxies have the route.
	readyCondition string
}

// cloudSettle is how long a cloud's load balancer is given.
const cloudSettle = time.Minute

const regexFeatures = router.CookieMatch | router.HeaderPattern | router.QueryPattern | router.Stickiness

// Full declares an implementation that has all of the API. Unlike the zero Gateway, it turns
// recognition off, as for a version that has what an earlier one lacked.
func Full() Gateway { return Gateway{MaxRules: maxRules} }

// Istio declares Istio's gateways, waypoints and sidecars.
func Istio() Gateway {
	return Gateway{PercentIsSpecial: true, HostIsAHeader: true, Settle: istiomesh.Settle}
}

// EnvoyGateway declares Envoy Gateway 1.9.
func EnvoyGateway() Gateway { return Gateway{PercentIsSpecial: true, MethodIsHeader: true} }

// Cilium declares Cilium 1.20, whose Envoy refuses a regex as large as that for two cookies. It has not been tried,
// and is not known to give one backend a Host.
func Cilium() Gateway {
	return Gateway{Lacks: router.HostRewrite, PercentIsSpecial: true, MaxCookies: 1}
}

// NGINXGatewayFabric declares NGINX Gateway Fabric 2.6, for which a backendRef with a filter is invalid. It has not been tried.
func NGINXGatewayFabric() Gateway {
	return Gateway{NoBackendFilters: true, refusedInValues: `"$`, picksPathFirst: true, oneTLSBackend: true}
}

// Contour declares Contour 1.33.
func Contour() Gateway {
	return Gateway{MirrorsAll: true, HostIsAHeader: true, dropsRepeatedMatches: true}
}

// ALB declares the AWS Load Balancer Controller 3.8, which stops building the whole load balancer at a weight
// above 999, or at a filter that it lacks. It has not been tried.
func ALB() Gateway {
	return Gateway{Lacks: regexFeatures | router.Mirroring | router.HeaderEditing | router.HostRewrite, MaxWeight: 999, MaxBackends: 5, Settle: cloudSettle}
}

// Kong declares Kong Ingress Controller 3.5. It divides a weight among a backend's pods and rounds down, so weights
// are written as large as it allows. It has not been tried.
func Kong() Gateway {
	return Gateway{
		Lacks: router.Mirroring | router.QueryMatch | router.QueryPattern, NoBackendFilters: true,
		MaxWeight: 65535, totalWeight: 60000, readyCondition: "Programmed",
	}
}

// Kgateway declares kgateway, which ignores a URLRewrite on a backendRef. It has not been tried.
func Kgateway() Gateway { return Gateway{PercentIsSpecial: true, noBackendHost: true} }

// GKE declares Google's load balancers, as far as their documentation goes. It has not been tried.
func GKE() Gateway {
	return Gateway{Lacks: regexFeatures | router.MethodMatch, NoBackendFilters: true, MirrorsAll: true, maxMirrors: 1, readyCondition: "Reconciled", Settle: cloudSettle}
}

// Azure declares Application Gateway for Containers, as far as its documentation goes. It has not been tried.
func Azure() Gateway {
	return Gateway{Lacks: regexFeatures, NoBackendFilters: true, maxMirrors: 1, readyCondition: "Programmed", Settle: cloudSettle}
}

// unknownGateway has the API's Core features, and some more by their names in a class's supportedFeatures. Regexes have no
// such name. Its weights are small enough for every gateway that is known.
func unknownGateway(supported []string) Gateway {
	lacks := func(feature string) bool { return !slices.Contains(supported, "HTTPRoute"+feature) }
	g := Gateway{
		Lacks: regexFeatures, maxTotalWeight: 999, MirrorsAll: lacks("RequestPercentageMirror"),
		NoBackendFilters: lacks("BackendRequestHeaderModification"), noResponseEdits: lacks("ResponseHeaderModification"),
		noBackendResponseEdits: true, noBackendHost: true,
	}
	for name, feature := range map[string]router.Feature{
		"QueryParamMatching": router.QueryMatch, "MethodMatching": router.MethodMatch, "RequestMirror": router.Mirroring, "HostRewrite": router.HostRewrite,
	} {
		if lacks(name) {
			g.Lacks |= feature
		}
	}
	if lacks("RequestMultipleMirrors") {
		g.maxMirrors = 1
	}
	return g
}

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
		Lacks: regexFeatures | router.QueryMatch | router.Mirroring | router.HeaderEditing | router.HostRewrite, Settle: cloudSettle,
		MaxWeight: 999, MaxBackends: 10, MaxRules: 10, MaxMatches: 1, MaxHeaders: 5, FirstRuleWins: true,
	}
}
