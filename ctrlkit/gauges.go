package ctrlkit

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/router"
)

// ownerGauges has the last state of each router of each owner.
type ownerGauges struct {
	share, state, unfinished *prometheus.Desc

	mu      sync.Mutex
	routers map[client.ObjectKey]map[string]routerState
}

type routerState struct {
	reason  string
	percent float64
	// unfinishedSince is zero while the router is Ready.
	unfinishedSince time.Time
}

func newOwnerGauges(prefix string) *ownerGauges {
	gauge := func(name, help string, more ...string) *prometheus.Desc {
		return prometheus.NewDesc(prefix+"_"+name, help, append([]string{"namespace", "name", "router"}, more...), nil)
	}
	return &ownerGauges{
		share:      gauge("canary_percent", "The share that the canaries have now."),
		state:      gauge("router_state", "1, with the reason that the last call gave.", "reason"),
		unfinished: gauge("router_unfinished_seconds", "For how long traffic has not been as asked."),
		routers:    map[client.ObjectKey]map[string]routerState{},
	}
}

func (g *ownerGauges) observe(event router.Event) {
	g.mu.Lock()
	defer g.mu.Unlock()
	owner := client.ObjectKey{Namespace: event.Owner.Namespace, Name: event.Owner.Name}
	if event.Want == nil && event.Result.Done {
		if delete(g.routers[owner], event.Router); len(g.routers[owner]) == 0 {
			delete(g.routers, owner)
		}
		return
	}
	if g.routers[owner] == nil {
		g.routers[owner] = map[string]routerState{}
	}
	state := g.routers[owner][event.Router]
	state.reason, state.unfinishedSince = reasonOf(event.Result, event.Err), cmp.Or(state.unfinishedSince, time.Now())
	if Ready(event.Result) {
		state.unfinishedSince = time.Time{}
	}
	if event.Want != nil && event.Err == nil {
		state.percent = canaryPercent(*event.Want, event.Routes)
	}
	g.routers[owner][event.Router] = state
}

// canaryPercent returns the most that the canaries get of any route that is shifted.
func canaryPercent(want router.Traffic, routes []router.Route) (most float64) {
	is := func(routed, asked router.Backend) bool {
		return routed.Service == asked.Service && (len(routed.Revision) == 0 || maps.Equal(routed.Revision, asked.Revision))
	}
	for _, route := range routes {
		var canaries, stable float64
		for _, share := range route.Shares {
			if is(share.Backend, want.Stable) {
				stable += share.Percent
			} else if slices.ContainsFunc(want.Canaries, func(c router.Canary) bool { return is(share.Backend, c.Backend()) }) {
				canaries += share.Percent
			}
		}
		if route.Managed && !route.Generated && canaries > 0 {
			most = max(most, 100*canaries/(canaries+stable))
		}
	}
	return most
}

func (g *ownerGauges) forget(owner client.ObjectKey) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.routers, owner)
}

func (g *ownerGauges) Describe(out chan<- *prometheus.Desc) {
	out <- g.share
	out <- g.state
	out <- g.unfinished
}

func (g *ownerGauges) Collect(out chan<- prometheus.Metric) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for owner, routers := range g.routers {
		for name, state := range routers {
			send := func(gauge *prometheus.Desc, value float64, more ...string) {
				if metric, err := prometheus.NewConstMetric(gauge, prometheus.GaugeValue, value, append([]string{owner.Namespace, owner.Name, name}, more...)...); err == nil {
					out <- metric
				}
			}
			send(g.share, state.percent)
			send(g.state, 1, state.reason)
			if !state.unfinishedSince.IsZero() {
				send(g.unfinished, time.Since(state.unfinishedSince).Seconds())
			}
		}
	}
}
