package routertest

import "github.com/trafficshift/trafficshift/router"

type tests = map[string]router.StringMatch

func version(name string) map[string]string { return map[string]string{"version": name} }

// only sends everything to one Service.
func only(service string) router.Traffic {
	return router.Traffic{Stable: router.Backend{Service: service}}
}

// beside has Service v1 as stable.
func beside(canaries ...router.Canary) router.Traffic {
	return router.Traffic{Stable: router.Backend{Service: "v1"}, Canaries: canaries}
}

// split gives Service v2 a share.
func split(percent float64) router.Traffic {
	return beside(router.Canary{Service: "v2", Percent: percent})
}

func twoCanaries() router.Traffic {
	return beside(router.Canary{Service: "v2", Percent: 30}, router.Canary{Service: "v3", Percent: 5})
}

// matching gives Service v2 the requests that meet any of the matches.
func matching(matches ...router.Match) router.Traffic {
	return beside(router.Canary{Service: "v2", Match: matches})
}

func testers() router.Match { return router.Match{Headers: tests{"x-tester": {Exact: "yes"}}} }

// tester returns a request that meets testers.
func tester(path string) Request { return get(path, "x-tester", "yes") }

// busy gives a canary a share and, if the provider can, a match, so that routes are generated too.
func (t *trial) busy(canary router.Canary, percent float64) router.Traffic {
	if canary.Percent = percent; !t.lacks(router.HeaderMatch) {
		canary.Match = []router.Match{testers()}
	}
	return beside(canary)
}

// plain reaches the pods of v2 through the user's own Service.
func plain() router.Canary { return router.Canary{Service: "v2"} }

// made returns a canary for each way in which the provider makes a destination for the pods of v2.
func (t *trial) made() (canaries []router.Canary) {
	if !t.lacks(router.Subsets) {
		canaries = append(canaries, router.Canary{Service: "web", Revision: version("v2")})
	}
	if !t.lacks(router.ServiceEditing) {
		canaries = append(canaries, router.Canary{Service: "clone", CloneOf: "web", Revision: version("v2")})
	}
	if t.harness.Generated != "" {
		canaries = append(canaries, router.Canary{Service: t.harness.Generated})
	}
	return canaries
}

// ways returns every way to reach the pods of v2, the plain one first.
func (t *trial) ways() []router.Canary { return append([]router.Canary{plain()}, t.made()...) }
