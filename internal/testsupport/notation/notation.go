// Package notation writes routes and Traffic as short strings, so that the tables of the engine's
// pure packages can be read at a glance.
//
// A backend is "web", or "web/v1" for the pods of version v1 behind it. A route is its targets,
// such as "web:80=90 web/v2=10", with ":port" and "=weight" optional. A Traffic is stable and then
// each canary with its percentage, such as "web next=10".
package notation

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router"
)

// Target reads one target. Its weight is -1 if none is written.
func Target(text string) pool.Target {
	text, weight, weighted := strings.Cut(text, "=")
	text, port, _ := strings.Cut(text, ":")
	service, version, _ := strings.Cut(text, "/")
	target := pool.Target{Backend: router.Backend{Service: service}, Subset: version, Weight: -1}
	if version != "" {
		target.Backend.Revision = map[string]string{"version": version}
	}
	number, _ := strconv.Atoi(port) // 0 for none
	target.Backend.Port = int32(number)
	if weighted {
		target.Weight, _ = strconv.ParseInt(weight, 10, 64) // A typing error gives 0, which fails the test.
	}
	return target
}

// Backend reads one backend.
func Backend(text string) router.Backend { return Target(text).Backend }

// Routes reads routes that are separated by "|". Each may begin with "name>".
func Routes(text string) (routes []pool.Route) {
	for i, one := range strings.Split(text, "|") {
		route := pool.Route{Section: "http", Index: i, Place: i, Match: uint64(i)}
		if name, rest, named := strings.Cut(one, ">"); named {
			route.Name, route.Match, one = strings.TrimSpace(name), 0, rest
		}
		for _, target := range strings.Fields(one) {
			route.Targets = append(route.Targets, Target(target))
		}
		routes = append(routes, route)
	}
	return routes
}

// Wanted reads a Traffic, for a provider that has subsets. The empty text is Finalize.
func Wanted(text string) pool.Wanted {
	wanted := pool.Wanted{Limits: pool.Limits{HasSubsets: true, LoneTakesAll: true}}
	for i, word := range strings.Fields(text) {
		backend, percent, _ := strings.Cut(word, "=")
		b := Backend(backend)
		if i == 0 {
			wanted.Traffic = &router.Traffic{Stable: b}
			continue
		}
		canary := router.Canary{Service: b.Service, Revision: b.Revision, Port: b.Port}
		canary.Percent, _ = strconv.ParseFloat(percent, 64) // 0 for none
		wanted.Traffic.Canaries = append(wanted.Traffic.Canaries, canary)
	}
	wanted.Backends = record.Backends(wanted.Traffic)
	return wanted
}

// Entries writes a route's targets.
func Entries(entries []pool.Entry) string {
	words := make([]string, len(entries))
	for i, e := range entries {
		words[i] = e.Key()
		if e.Weight >= 0 {
			words[i] += fmt.Sprint("=", e.Weight)
		}
	}
	return strings.Join(words, " ")
}
