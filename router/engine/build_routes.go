package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// rendered is a route object's content under some routing.
type rendered[B any] struct {
	body B
	// companions go with body.
	companions []driver.Companion[B]
	// asked is what would be in effect if nothing had to wait.
	asked shifted[B]
	// routes says how to undo it.
	routes []record.Route
	// used lists the targets that get traffic.
	used []pool.Target
	// copies is a digest of the generated routes in body.
	copies record.Digest
	// addsCopy is set if a route is to get a copy that it lacks, and that is not just a wait that goes on.
	addsCopy bool
}

// shifted is a route object under some Traffic, as a driver.AdditionChecker needs it.
type shifted[B any] struct {
	driver.Shift[B]
	body       B
	companions []driver.Companion[B]
	// copied are the routes that have a copy, and newlyCopied those for which the live object lacks one.
	copied, newlyCopied []driver.CopiedRoute[B]
	// hasNewFields is set if there is a new copy, in place or not. hasNewTarget is set if requests go where none do now.
	hasNewFields, hasNewTarget bool
}

// renderSafely renders what is safe now. What was asked for is rendered too, even while it has to
// wait, so that it is refused now or never.
func renderSafely[B any](ctx context.Context, snap *snapshot[B], decided decisions[B], i int) (rendered[B], error) {
	o, decision := snap.routeObjects[i], decided.routings[i]
	// A generated object that is deleted whole needs no idle targets to restore weights to.
	dropIdle := o.generated() && decided.claims[i].decision.Strategy != ownership.Shared
	if snap.goal.alone != nil {
		return render(ctx, snap, o, decision.Safe, dropIdle, decided.stayOut)
	}
	asked, err := render(ctx, snap, o, decision.Asked, dropIdle, nil)
	if err != nil || !decision.HeldBack && len(decided.stayOut) == 0 {
		return asked, err
	}
	if o.configured() {
		if err := snap.config.Platform.Admit(&driver.Object[B]{Ref: o.ref, Body: asked.body}); err != nil {
			return rendered[B]{}, err
		}
	}
	safe, err := render(ctx, snap, o, decision.Safe, dropIdle, decided.stayOut)
	asked.asked.newlyCopied = append(asked.asked.newlyCopied, safe.asked.newlyCopied...)
	safe.asked = asked.asked
	heldBackBefore := o.claims.Mine != nil && o.claims.Mine.InEffect != nil
	safe.addsCopy = safe.addsCopy || asked.addsCopy && !heldBackBefore
	return safe, err
}

// render turns a routing into edits, and has the dialect make them.
func render[B any](ctx context.Context, snap *snapshot[B], o *routeObject[B], routing safety.Routing, dropIdle bool, stayOut []idleEntry) (out rendered[B], err error) {
	editor := newRouteEditor(ctx, snap, o, routing.Features, stayOut)
	edits := make([]driver.Edit, 0, len(o.managed)+len(o.reading.Copies))
	if routing.LeavesCopies {
		out.used = slices.Clone(o.copyTargets)
	} else if !o.generated() {
		for _, earlier := range o.reading.Copies {
			edits = append(edits, driver.Edit{Route: o.liveRoutes[earlier.Place], Drop: true})
		}
	}
	recordOf := pool.Layout.Record
	if mine := o.claims.Mine; snap.goal.alone != nil && mine != nil && mine.Generates {
		recordOf = pool.Layout.RecordOfGenerated
	}
	var copies []plannedCopy
	for i, route := range o.managed {
		edited, err := editor.edit(route, routing.Routes[i], dropIdle)
		if err = cmp.Or(err, binding.CheckContext(ctx)); err != nil {
			return out, err
		}
		edits = append(edits, driver.Edit{Route: o.baseRoutes[route.Route.Place], Targets: binding.PublicTargets(edited.layout.Entries, routing.Routes[i].Unserved), Copies: edited.publicCopies()})
		out.used = append(out.used, edited.used...)
		hasCopies := len(edited.copies) > 0 || routing.LeavesCopies
		if restored := !route.Selected && edited.layout.Total == 0 && !edited.layout.Omits() && !hasCopies; !restored {
			out.routes = append(out.routes, recordOf(edited.layout, route))
		}
		copies = append(copies, edited.copies...)
	}
	if o.configured() && len(routing.Features.Classes) > 0 && !anyRouteCarriesRequests(snap) {
		return out, &router.Error{Kind: router.ErrUnsupported, Object: o.ref,
			Message: "only TCP and TLS routes lead to stable, and they cannot match, mirror, edit headers or stick"}
	}
	slices.SortFunc(edits, func(a, b driver.Edit) int {
		return cmp.Or(cmp.Compare(a.Route.Section, b.Route.Section), a.Route.Index-b.Route.Index)
	})
	if out.body, err = snap.config.Provider.Render(ctx, snap.view, o.base, edits); err == nil {
		out.body, err = forgetOmitted(snap, o, out.body, func(route *pool.Managed) bool { return len(route.Left) > 0 })
	}
	if err == nil {
		out.companions, err = renderCompanions(ctx, snap, o, edits)
	}
	out.asked = shifted[B]{Shift: driver.Shift[B]{Object: o.base, Edits: edits}, body: out.body, companions: out.companions}
	if err == nil && len(copies) > 0 {
		err = out.addCopies(ctx, snap, o, copies)
	}
	out.asked.hasNewTarget = slices.ContainsFunc(out.used, func(t pool.Target) bool {
		return !slices.ContainsFunc(o.targets, func(live pool.Target) bool {
			return live.Backend.Service == t.Backend.Service && live.Subset == t.Subset
		})
	})
	return out, err
}

// addCopies reads the planned copies back, since the dialect decides how many there are, and where.
func (r *rendered[B]) addCopies(ctx context.Context, snap *snapshot[B], o *routeObject[B], planned []plannedCopy) error {
	object := &driver.Object[B]{Ref: o.ref, Body: r.body}
	// What cannot be stored is not worth reading back or comparing.
	if err := snap.config.Platform.Admit(object); err != nil && snap.goal.alone == nil {
		return err
	}
	defer snap.view.SupposeCompanions(o.ref, r.companions)()
	routes, err := snap.config.Provider.Routes(ctx, snap.view, object)
	copies, inPlace := pool.Ours(binding.PoolRoutes(routes), snap.config.Identity.ID)
	made, live := sortedNames(copies), sortedNames(o.reading.Copies)
	for _, c := range planned {
		// A dialect leaves out a copy whose conditions no request can meet.
		if made.has(c.Name) || len(c.When) == 0 {
			r.used = append(r.used, c.used...)
		}
	}
	for _, edit := range r.asked.Edits {
		route := driver.CopiedRoute[B]{Object: o.base, Source: edit.Route, Copies: slices.DeleteFunc(slices.Clone(edit.Copies), func(c driver.Copy) bool { return !made.has(c.Name) })}
		if len(route.Copies) > 0 {
			r.asked.copied = append(r.asked.copied, route)
		}
		if slices.ContainsFunc(route.Copies, func(c driver.Copy) bool { return !live.has(c.Name) }) {
			r.asked.newlyCopied = append(r.asked.newlyCopied, route)
		}
	}
	r.copies = pool.CopiesDigest(copies, inPlace)
	r.addsCopy = len(r.asked.newlyCopied) > 0 || len(inPlace) > len(o.reading.InPlace)
	r.asked.hasNewFields = r.addsCopy
	return err
}

// anyRouteCarriesRequests reports whether any selected route carries requests rather than bytes.
func anyRouteCarriesRequests[B any](snap *snapshot[B]) bool {
	return slices.ContainsFunc(snap.routeObjects, func(o *routeObject[B]) bool {
		return slices.ContainsFunc(o.managed, func(m *pool.Managed) bool { return m.Selected && !m.Route.Opaque })
	})
}

// copyNames are the names of generated routes, sorted.
type copyNames []string

func sortedNames(copies []pool.Route) copyNames {
	names := make(copyNames, len(copies))
	for i, route := range copies {
		names[i] = route.Name
	}
	slices.Sort(names)
	return names
}

// has reports whether any name begins so. A dialect may add a suffix to a Copy's.
func (names copyNames) has(prefix string) bool {
	at, _ := slices.BinarySearch(names, prefix)
	return at < len(names) && strings.HasPrefix(names[at], prefix)
}
