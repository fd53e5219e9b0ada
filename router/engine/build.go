package engine

import (
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// phase orders writes, so that a destination exists before a route names it.
type phase int

const (
	// beforeRoutes is for what routes lead to, such as a subset.
	beforeRoutes phase = iota
	// withRoutes is for the objects that hold routes.
	withRoutes
	// afterRoutes is for what points at routes, such as App Mesh's virtual services.
	afterRoutes
)

// desired is one object as it should be now.
type desired[B any] struct {
	ref   diff.Ref
	phase phase
	// delete is set if the object should not exist. body and record then mean nothing.
	delete bool
	body   B
	// record is nil if we are to have no claim on the object.
	record *record.Record
	// trimmed, if set, is record with changes that are not worth a write of their own, such as
	// dropping what has expired.
	trimmed *record.Record
	// smaller, if set, are ever smaller records to fall back on, if the object has no room.
	smaller []*record.Record

	// reason is package ownership's, for the claim, the release or the deletion.
	reason string
	// drift says what others have done to our work on the object.
	drift string
	// onlyWeights is set if at most the weights among backends that already have traffic change.
	onlyWeights bool
	// reliesOn lists the backends whose readiness makes the write safe, or calls for it.
	reliesOn []router.Backend
	// fromTemplate is set if the caller's template and hooks have had a say in body.
	fromTemplate bool
}

// built is the destinations and the route objects as they should be now.
type built[B any] struct {
	objects []desired[B]
	// waits are for the backends that lose their traffic.
	waits []wait.Wait
	// shifted has the configured route objects as they were asked for.
	shifted []shifted[B]
	// awaitsCompanions is set if a route object is left as it is until proxies know a new companion.
	awaitsCompanions bool
}

// build reads only through the provider's use of the View.
func build[B any](ctx context.Context, snap *snapshot[B], decided decisions[B]) (out built[B], _ error) {
	out.objects = make([]desired[B], 0, len(decided.destinations.needed)+len(snap.routeObjects))
	for _, needed := range decided.destinations.needed {
		out.objects = append(out.objects, buildDestination(snap, decided, needed))
	}
	out.objects = append(out.objects, buildHandovers(snap, decided)...)
	destinations := len(out.objects)
	var diverted []int
	for i, o := range snap.routeObjects {
		if o.toBeDeleted() {
			out.objects = append(out.objects, retire(snap, snap.view.Companions(o.ref)...)...)
			continue
		}
		rendered, err := renderSafely(ctx, snap, decided, i)
		if err != nil {
			return built[B]{}, err
		}
		if o.configured() {
			out.shifted = append(out.shifted, rendered.asked)
		}
		diverted = append(diverted, decided.routings[i].Holdups.Diverted...)
		if o.live == nil {
			if settling := settlingWaits(decided.guard, rendered.used); len(settling) > 0 {
				out.waits = append(out.waits, settling...)
				continue // It is created once proxies know its destinations.
			}
		}
		object, waits := withRecord(snap, decided, i, rendered, diverted)
		if snap.config.Accompanier == nil {
			out.objects, out.waits = append(out.objects, object), append(out.waits, waits...)
			continue
		}
		urgent := snap.goal.alone != nil || decided.guard.Stranded(decided.guard.Destinations(o.targets))
		if !o.configured() && out.awaitsCompanions && !urgent {
			continue // Its record may be the only one to say what stable has replaced.
		}
		all, err := accompanied(snap, o, object, rendered.companions, urgent)
		if err != nil {
			return built[B]{}, err
		}
		if all.held {
			waits, out.awaitsCompanions = nil, true
		}
		out.objects, out.waits = append(out.objects, all.objects...), slices.Concat(out.waits, waits, all.waits)
	}
	out.objects = append(out.objects, retire(snap, snap.orphans()...)...)
	slices.SortStableFunc(out.objects[destinations:], func(a, b desired[B]) int { return writeOrder(snap, a.ref) - writeOrder(snap, b.ref) })
	return out, nil
}

// writeOrder ranks route objects, and with each its companions. Those that exist and are configured go first, since
// a creation can be refused for a quota. Those to hand back go last, since their records say what stable has replaced.
func writeOrder[B any](snap *snapshot[B], ref diff.Ref) int {
	at := slices.IndexFunc(snap.routeObjects, func(o *routeObject[B]) bool { return o.ref == ref || snap.view.Accompanies(ref, o.ref) })
	switch {
	case at < 0 || !snap.routeObjects[at].configured():
		return 2
	case snap.routeObjects[at].live == nil:
		return 1
	}
	return 0
}

func settlingWaits(guard safety.Guard, targets []pool.Target) (waits []wait.Wait) {
	for _, i := range guard.Destinations(targets) {
		if s := guard.States[i]; s.Settling > 0 {
			waits = append(waits, wait.Settling(s.Backend, s.Settling))
		}
	}
	return waits
}

func buildDestination[B any](snap *snapshot[B], decided decisions[B], needed neededObject[B]) desired[B] {
	ref := needed.support.Ref
	r := newRecord(snap, ref, needed.claim)
	r.Parts = needed.parts
	if len(snap.config.Objects) == 0 {
		r.Asked = snap.goal.traffic // There is no route object to say so.
	}
	mine, hasUnwantedParts := snap.view.ClaimsOn(ref).Mine, len(needed.parts) > len(needed.support.Parts)
	if mine != nil && (hasUnwantedParts || len(snap.config.Objects) > 0) {
		r.IdleSince = mine.IdleSince // A router without routes starts it afresh for each removal.
	}
	if snap.config.OriginFinder != nil && snap.routesPending() && ref == snap.config.Origin(snap.goal.traffic.Stable) {
		r.Related = relatedObjects(snap, decided, ref) // There is no route object to name them yet.
	}
	object := desired[B]{ref: ref, phase: beforeRoutes, body: needed.support.Body, record: r, reason: needed.claim.decision.Reason, drift: needed.drift}
	for _, i := range needed.support.Changed {
		if part := binding.RecordPart(needed.support.Parts[i]); part.SetsSelector() && snap.view.Loaded(ref) != nil {
			object.reliesOn = append(object.reliesOn, part.Backend)
		}
	}
	if slices.Contains(decided.revived, ref) {
		object.trimmed = ptr.To(*r) // A write that is made anyway serves as the renewal.
		object.trimmed.IdleSince = snap.timer.Start()
	}
	if snap.config.Layer(ref.Kind) >= 0 {
		object.phase = afterRoutes
	}
	return object
}

// buildHandovers corrects the records of destinations that are no longer wanted, while a route object's record
// still leads to them. A predecessor's becomes ours, so that a search finds it. A subset or a clone that Finalize
// leaves a route on becomes the user's, or the route would later pass for our work.
func buildHandovers[B any](snap *snapshot[B], decided decisions[B]) (objects []desired[B]) {
	us := snap.config.Identity
	for _, d := range snap.destinations {
		claims := snap.view.ClaimsOn(d.Ref)
		if claims.Mine == nil || decided.destinations.needs(d.Ref) {
			continue
		}
		isInherited, isLeft := claims.ID != us.ID, slices.ContainsFunc(claims.Mine.Parts, snap.isLeftInUse)
		if !isInherited && !isLeft {
			continue
		}
		r := *claims.Mine
		facts := ownership.Facts{Owner: us.Owner, Kind: d.Ref.Kind, Namespace: d.Ref.Namespace, Name: d.Ref.Name, Created: r.Created, OtherOwners: claims.HasOthers}
		r.Owner, r.Strategy = us.Owner, ownership.Inherit(r.Strategy, r.Owner, facts).Strategy
		if isLeft {
			r.Parts, r.Strategy = slices.DeleteFunc(slices.Clone(r.Parts), snap.isLeftInUse), ownership.Shared
		}
		objects = append(objects, desired[B]{ref: d.Ref, phase: beforeRoutes, body: d.Body, record: &r})
	}
	return objects
}

// buildRenewals starts the idle time again on each destination that we had given up and want again.
// Another process of this owner may be about to undo it, and will now get a conflict, and then wait.
// One that was renewed lately is left alone. Otherwise a route write that keeps being refused would
// wake its controller without end.
func buildRenewals[B any](snap *snapshot[B], revived []diff.Ref) (objects []desired[B]) {
	for _, ref := range revived {
		idleSince := snap.view.ClaimsOn(ref).Mine.IdleSince
		if renewedLately := snap.timer.Remaining(idleSince) > snap.timer.Settle/2; !renewedLately {
			objects = append(objects, idleFromNow(snap, snap.view.Loaded(ref)))
		}
	}
	return objects
}

// buildAnnouncements makes the records of our route objects name the objects that a batch is about
// to claim. Were the call cut short after those writes, the fast path would never find them.
// A record that has no room for that loses its Traffic instead, which makes the next call search.
func buildAnnouncements[B any](snap *snapshot[B], batch []write[B]) (objects []desired[B]) {
	for _, o := range snap.routeObjects {
		mine := o.claims.Original()
		if mine == nil {
			continue
		}
		related := slices.Clip(mine.Related)
		for _, w := range batch {
			if w.step.Object == o.ref {
				break // From here on, its own write has named them.
			}
			anothersCompanion := snap.view.IsCompanion(w.step.Object) && !snap.view.Accompanies(w.step.Object, o.ref)
			if w.after != nil && snap.view.ClaimsOn(w.step.Object).ID == "" && !anothersCompanion {
				related = pool.AppendNew(related, w.step.Object)
			}
		}
		if len(related) > len(mine.Related) {
			r := *mine
			r.Related = slices.SortedFunc(slices.Values(related), binding.CompareRefs)
			objects = append(objects, desired[B]{ref: o.ref, body: o.live.Body, record: &r, smaller: []*record.Record{withoutTraffic(mine)}})
		}
	}
	return objects
}

// buildWithoutClaims is Finalize with Keep. Destinations lose their owner references first, so
// that no route outlives one.
func buildWithoutClaims[B any](snap *snapshot[B]) (objects []desired[B], _ error) {
	for _, d := range slices.Concat(snap.destinations, snap.companions) {
		objects = append(objects, desired[B]{ref: d.Ref, body: d.Body})
	}
	for _, o := range snap.routeObjects {
		body, err := forgetOmitted(snap, o, o.live.Body, func(*pool.Managed) bool { return true })
		if err != nil {
			return nil, err
		}
		objects = append(objects, desired[B]{ref: o.ref, body: body})
	}
	return objects, nil
}
