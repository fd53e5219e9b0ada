package appmesh

import (
	"slices"

	"github.com/trafficshift/trafficshift/router/driver"
)

// step is one call that changes a virtual router: its listeners if route is empty, else a route.
type step struct {
	route  string
	delete bool
}

// steps orders the calls that take a virtual router from one content to another. Routes are written
// before others are deleted, so that no request is left without a route. They are written in order
// of precedence and deleted in the reverse order, so that a route never gets requests meant for one
// ahead of it. A generated route whose match changes lets go of requests, and so counts as a deletion.
func steps(from, to body) (all []step) {
	var beforeListeners, afterListeners, demoted []step
	var rematched []string
	listenersChange := !same(from.Router, to.Router)
	for _, name := range byPrecedence(to.Routes) {
		old, exists := from.Routes[name]
		updatesOurs := exists && (driver.Route{Name: name}).Generated()
		switch spec := to.Routes[name]; {
		case exists && same(old, spec):
		case listenersChange && !hasListenerFor(from.Router, spec):
			afterListeners = append(afterListeners, step{route: name})
		case updatesOurs && rank(spec) > rank(old):
			// It moves last, because its new priority may be that of a route yet to be deleted.
			demoted = slices.Insert(demoted, 0, step{route: name})
		case updatesOurs && !listenersChange && conditionOf(old).digest() != conditionOf(spec).digest():
			rematched = append(rematched, name)
		default:
			beforeListeners = append(beforeListeners, step{route: name})
		}
	}
	all = beforeListeners
	for _, name := range slices.Backward(byPrecedence(from.Routes)) {
		_, stays := to.Routes[name]
		losesListener := listenersChange && !hasListenerFor(to.Router, from.Routes[name])
		switch {
		case losesListener && !slices.Contains(beforeListeners, step{route: name}):
			// App Mesh refuses to remove a listener that a route depends on, so the route goes first.
			all = append(all, step{route: name, delete: true})
		case slices.Contains(rematched, name):
			afterListeners = append(afterListeners, step{route: name})
		case !stays:
			afterListeners = append(afterListeners, step{route: name, delete: true})
		}
	}
	if listenersChange {
		all = append(all, step{}) // Update the listeners.
	}
	return slices.Concat(all, successorsFirst(slices.Concat(afterListeners, demoted), from, to))
}

// successorsFirst moves a route that takes over another's match ahead of that one's step, so that those
// requests always have a route of their own. It happens when the canaries are numbered anew.
func successorsFirst(pending []step, from, to body) (ordered []step) {
	var place func(at int)
	place = func(at int) {
		s := pending[at]
		pending = slices.Delete(pending, at, at+1)
		if old, exists := from.Routes[s.route]; exists {
			match := conditionOf(old).digest()
			successor := slices.IndexFunc(pending, func(other step) bool { return !other.delete && conditionOf(to.Routes[other.route]).digest() == match })
			if successor >= 0 {
				place(successor)
			}
		}
		ordered = append(ordered, s)
	}
	for len(pending) > 0 {
		place(0)
	}
	return ordered
}
