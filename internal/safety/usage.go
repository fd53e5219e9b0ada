package safety

import (
	"slices"
	"time"

	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/wait"
)

// Usage is what proxies may be sending requests to through the routes that we manage. It decides
// whether a destination may be retargeted or removed.
type Usage struct {
	Wanted  pool.Wanted
	Objects []ObjectUsage
	// Unaccepted is set while a gateway may still be using an older version of the routes.
	Unaccepted bool
	Timer      wait.Timer
	Force      bool
	// FullRead is set in a call that has more to write than weights.
	FullRead bool
	// HasStandIn is set if another Service has traffic, and selects the revision that stable's is to be given.
	HasStandIn bool
}

// ObjectUsage is one object's part of a Usage.
type ObjectUsage struct {
	// Targets get requests now, and Draining got them until lately.
	Targets  []pool.Target
	Draining []record.Drain
	Serving  []record.Serving
	Routes   []*pool.Managed
}

// HasTraffic reports whether the live routes send anything through a part.
func (u Usage) HasTraffic(part record.Part) bool {
	return slices.ContainsFunc(u.Objects, func(object ObjectUsage) bool {
		return slices.ContainsFunc(object.Targets, func(t pool.Target) bool { return part.NamedBy(t.Backend.Service, t.Subset) })
	})
}

// HasSettled reports whether a subset or a clone has traffic already, so that it is too late to
// wait for it. Requests that it took from a backend without pods do not count.
func (u Usage) HasSettled(part record.Part) bool {
	unsettled := func(s record.Serving) bool { return s.Unsettled && u.Wanted.Limits.Provides(part, s.Backend) }
	return !part.IsPin() && u.HasTraffic(part) &&
		!slices.ContainsFunc(u.Objects, func(object ObjectUsage) bool { return slices.ContainsFunc(object.Serving, unsettled) })
}

// draining returns how long proxies may go on using a part that has lost its traffic.
func (u Usage) draining(part record.Part) (remaining time.Duration) {
	for _, object := range u.Objects {
		for _, d := range object.Draining {
			if u.Wanted.Limits.Provides(part, d.Backend) {
				remaining = max(remaining, u.Timer.Remaining(d.Since))
			}
		}
	}
	return remaining
}
