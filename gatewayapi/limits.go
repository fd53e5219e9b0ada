package gatewayapi

import (
	"github.com/trafficshift/trafficshift/jsontree"
)

// The limits of the CRDs.
const (
	maxRules        = 16
	maxRuleMatches  = 64
	maxRouteMatches = 128
	maxListItems    = 16
	maxQueryValue   = 1024
	maxHeaderValue  = 4096
)

func tooMany(what string, count, most int) error {
	return unsupported("it would have %d %s, and the limit is %d", count, what, most)
}

func (d *dialect) checkLimits(kind string, rules []any) (err error) {
	check := func(what string, count, most int) {
		if count > most && err == nil {
			err = tooMany(what, count, most)
		}
	}
	check("rules", len(rules), limit(d.Gateway.MaxRules, maxRules))
	matches := 0
	for _, rule := range rules {
		matches += len(jsontree.List(rule, "matches"))
		check("backends in a rule", len(jsontree.List(rule, "backendRefs")), limit(d.Gateway.MaxBackends, maxListItems))
		if kind == kindTLS && d.Gateway.oneTLSBackend {
			check("backends in a rule", len(jsontree.List(rule, "backendRefs")), 1)
		}
		check("filters in a rule", len(jsontree.List(rule, "filters")), maxListItems)
		for _, m := range jsontree.List(rule, "matches") {
			check("headers in a match", len(jsontree.List(m, "headers")), limit(d.Gateway.MaxHeaders, maxListItems))
			check("query parameters in a match", len(jsontree.List(m, "queryParams")), maxListItems)
			for _, header := range jsontree.List(m, "headers") {
				check("bytes in a header match", len(jsontree.String(header, "value")), maxHeaderValue)
			}
			for _, parameter := range jsontree.List(m, "queryParams") {
				check("bytes in a query match", len(jsontree.String(parameter, "value")), maxQueryValue)
			}
		}
	}
	check("matches", matches, maxRouteMatches)
	return err
}
