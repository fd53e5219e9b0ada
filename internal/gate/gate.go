// Package gate is the last check before a write, and before Done. It compares where requests go,
// and knows nothing of why. It shares no logic with the stages that decide and build, so that a
// fault in those cannot blind it too.
package gate

import (
	"fmt"
	"math"
	"slices"

	"github.com/trafficshift/trafficshift/router"
)

// Route is where one route sends requests.
type Route struct {
	// ID is the same before and after a write for routes that take the same requests.
	ID string
	// Name is for messages.
	Name string
	// Family is the same for a user's route and the copies that we generate from it, which take
	// requests from each other.
	Family string
	// Generated is set for such a copy, and Subdivides if it takes only part of another copy's requests.
	Generated, Subdivides bool
	// WrittenSingly is set if its object is written a route at a time. A copy that gets a new match is
	// then written after the user's route.
	WrittenSingly bool
	Targets       []Target
}

// Target is one destination of a route, and what it reaches.
type Target struct {
	Name   string
	Weight int64
	// Health is that of its pods. It is empty for a destination that is not ours to judge.
	Health router.Health
	// Gone is set if the destination does not exist.
	Gone bool
	// Required is set if all of the route's requests fail without its pods.
	Required bool
}

// lost returns the fraction of a route's requests that reaches no pods.
func (r Route) lost() float64 {
	var lost, total float64
	for _, t := range r.Targets {
		total += float64(t.Weight)
		if t.Gone || t.Health == router.Empty || t.Health == router.Missing {
			if t.Required {
				return 1
			}
			lost += float64(t.Weight)
		}
	}
	if total == 0 {
		return 0
	}
	return lost / total
}

// Check returns what is wrong with a write that turns the routes before into those after, or "".
// rounding is the fraction by which a split that is being held may be off. It is allowed only for a
// route that loses requests already.
func Check(before, after []Route, rounding float64) (problem string) {
	worse := func(now, was float64) bool { return now > 0 && (was == 0 || now > was+rounding) }
	beforeByID, beforeFamilies := index(before)
	afterByID, afterFamilies := index(after)
	for _, route := range after {
		was, existed := beforeByID[route.ID]
		if removed := removedDestination(was, route); removed != "" {
			return fmt.Sprintf("route %s would name %s, which would not exist", route.Name, removed)
		}
		lostBefore := was.lost()
		if !existed {
			// A new copy takes its requests from its family. A new route of the user's takes none from ours.
			family, known := beforeFamilies[route.Family]
			if !route.Generated || !known {
				continue
			}
			lostBefore = family.mostLost
			if route.WrittenSingly && slices.ContainsFunc(before, func(old Route) bool { return old.Name == route.Name }) {
				lostBefore = min(lostBefore, afterFamilies[route.Family].lostByUsers)
			}
		}
		if worse(route.lost(), lostBefore) {
			return fmt.Sprintf("route %s would send %.4g%% of its requests to no pods, up from %.4g%%", route.Name, 100*route.lost(), 100*lostBefore)
		}
	}
	for _, route := range before {
		family, known := afterFamilies[route.Family]
		if _, stays := afterByID[route.ID]; stays || !route.Generated || !known {
			continue
		}
		// The requests of a copy that goes fall to the user's route, or to the copy that it was part of.
		lostAfter := family.lostByUsers
		if route.Subdivides {
			lostAfter = family.leastLost
		}
		if worse(lostAfter, route.lost()) {
			return fmt.Sprintf("without route %s, %.4g%% of its requests would reach no pods", route.Name, 100*lostAfter)
		}
	}
	return ""
}

// removedDestination returns a destination that a route names before and after, whatever its weight,
// and that exists only before.
func removedDestination(before, after Route) string {
	for _, t := range after.Targets {
		if t.Gone && slices.ContainsFunc(before.Targets, func(was Target) bool { return was.Name == t.Name && !was.Gone }) {
			return t.Name
		}
	}
	return ""
}

// losses is what the best route of a family loses, and the worst, and the user's own.
type losses struct{ leastLost, mostLost, lostByUsers float64 }

func index(routes []Route) (byID map[string]Route, families map[string]losses) {
	byID, families = make(map[string]Route, len(routes)), make(map[string]losses, len(routes))
	for _, route := range routes {
		byID[route.ID] = route
		family, known := families[route.Family]
		if !known {
			family.leastLost = 1
		}
		family.leastLost, family.mostLost = min(family.leastLost, route.lost()), max(family.mostLost, route.lost())
		if !route.Generated {
			family.lostByUsers = route.lost()
		}
		families[route.Family] = family
	}
	return byID, families
}

// CheckShares returns what is wrong with the weights that a route gives the canaries, or "".
// poolTotal is the weight of all its targets that we split, and weights those of each canary.
func CheckShares(weights []int64, poolTotal int64, canaries []router.Canary) (problem string) {
	for i, canary := range canaries {
		got := 100 * float64(weights[i]) / float64(max(poolTotal, 1))
		if math.Abs(got-canary.Percent) > 0.0099 { // The finest share is 0.01%.
			return fmt.Sprintf("it gives %s %.4g%%, and not %v%%", canary.Backend(), got, canary.Percent)
		}
	}
	return ""
}
