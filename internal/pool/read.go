package pool

import (
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Object is a live object that holds routes.
type Object struct {
	Ref    diff.Ref
	Routes []Route
	Marks  ownership.Marks
	Claims record.Claims
	// ClaimID is the ID that this router writes under.
	ClaimID string
	// Configured is set if the config names the object, even in Finalize. Names then limits the
	// routes that are ours to edit. By default it is all that lead to stable.
	Configured bool
	Names      []string
}

// Selection says which routes of an object are to be shifted.
type Selection struct {
	// RecordedOnly selects the routes that we have edited and no others, which cannot fail.
	RecordedOnly bool
	// Generated is set if a template is about to replace the live routes, so that it is no error
	// if they cannot be selected.
	Generated bool
}

// Reading is an object's routes, with our work told from the user's.
type Reading struct {
	// Managed are the user's routes that are selected, or that we have edited.
	Managed []*Managed
	// Copies are the routes that we generated. InPlace are the user's that have our mirrors, header edits or cookie.
	Copies, InPlace []Route
	// RecordLost is set when our work is on the object, and our record is not.
	RecordLost bool
	// RouteMoved is set when a recorded route has been renamed, replaced or removed.
	RouteMoved bool
}

// Read undoes our edits on a copy of the routes, and selects those to shift. With a nil
// selection, every route that we have edited is to be restored.
func Read(object Object, selection *Selection, wanted Wanted) (Reading, error) {
	var reading Reading
	p := newPairing(object.Routes)
	reading.Copies, reading.InPlace = Ours(object.Routes, object.ClaimID, object.Claims.ID)
	p.takeCopies(object, reading.Copies)
	mine := object.Claims.Mine
	lacksItsTemplate := mine != nil && mine.Generates && selection != nil && selection.RecordedOnly
	undo := func(i int, r *record.Route) {
		if p.at(i).undo(r, wanted.Limits); lacksItsTemplate {
			p.at(i).templateShape = r.Shape
		}
	}

	var unpaired []*record.Route
	if mine != nil {
		p.pair(mine.Previous, undo, func(r *record.Route, m *Managed) bool { return notYetRewritten(r, m, mine.Routes) })
		unpaired = p.pair(mine.Routes, undo, unchanged, sameShape, sharesATarget)
		reading.RouteMoved = len(unpaired) > 0 && len(mine.Previous) == 0
		// A route that was renamed before our write reached it is still as it was previously.
		for i, previous := range mine.Previous {
			isPaired := slices.ContainsFunc(p.managed, func(m *Managed) bool { return m != nil && m.Recorded != nil && m.Recorded.Key == previous.Key })
			if !isPaired {
				unpaired = append(unpaired, &mine.Previous[i])
			}
		}
	}
	for _, other := range object.Claims.Others {
		if other.Generates && selection != nil && !selection.RecordedOnly {
			return Reading{}, OwnedBy(object.Ref, other, "it is generated")
		}
		p.pair(other.Routes, func(i int, _ *record.Route) { p.hold(i, other) }, unchanged, sameShape, sharesATarget)
	}
	if !object.Configured {
		// No copies are looked for here. A route that has lost our weights may have taken the place of one that has them.
		unpaired = append(unpaired, p.driftedRecords()...)
	}
	p.pairRenamed(unpaired, undo)
	if object.Configured {
		if mine != nil { // A route is most likely copied from its own object.
			p.pairCopied(mine.Routes, object.Names, undo)
		}
		p.pairCopied(wanted.Recorded, object.Names, undo)
	}
	if mine == nil {
		reading.RecordLost = p.recover(object, reading.Copies, wanted) || len(reading.InPlace) > 0
	} else if !object.Claims.HasOthers {
		p.takeOmitting(mine.Routes, wanted.Limits)
	}
	for _, route := range reading.InPlace {
		if !p.taken[route.Place] { // No record fits it, as when the user has duplicated a route that only has our mirror.
			p.taken[route.Place] = true
			p.at(route.Place).undo(new(record.Route), wanted.Limits)
		}
	}
	switch {
	case selection == nil:
	case selection.RecordedOnly:
		p.selectRecorded(wanted)
	default:
		if err := p.selectRoutes(object.Ref, object.Names, wanted); err != nil && !selection.Generated {
			return Reading{}, err
		}
	}
	reading.Managed = numberTwins(slices.DeleteFunc(p.managed, func(m *Managed) bool { return m == nil || m.Recorded == nil && !m.Selected }))
	return reading, nil
}

// notYetRewritten reports whether a route is still as a record's Previous has it. A store that writes
// the record ahead of the routes may never have got to it, and the user may have edited it since.
func notYetRewritten(previous *record.Route, m *Managed, next []record.Route) bool {
	for i := range next {
		r := &next[i]
		if r.Key != previous.Key {
			continue
		}
		hasTargetToRemove := slices.ContainsFunc(m.Entries, func(e Entry) bool { return slices.Contains(previous.Added, e.ID) && !r.InPool(e.ID) })
		if r.SameWeights(*previous) || weightsAsRecorded(r, m) && !hasTargetToRemove {
			return false
		}
	}
	return weightsAsRecorded(previous, m) || slices.ContainsFunc(m.Entries, func(e Entry) bool { return slices.Contains(previous.Added, e.ID) })
}

// numberTwins tells apart routes that differ only in what we do not read, so that their copies get
// names of their own.
func numberTwins(routes []*Managed) []*Managed {
	if len(routes) < 2 {
		return routes
	}
	earlier := make(map[record.Digest]int, len(routes))
	for _, m := range routes {
		shape := m.ownShape()
		m.twin = earlier[shape]
		earlier[shape]++
	}
	return routes
}

// takeCopies sets aside everyone's generated routes. A route with the reserved name of a claim that
// is not on the object is the user's, as after Finalize with Keep.
func (p *pairing) takeCopies(object Object, ours []Route) {
	for i, route := range p.routes {
		_, p.taken[i] = object.Marks.Claims[ClaimOfCopy(route.Name)]
	}
	for _, route := range ours {
		p.taken[route.Place] = true
	}
}

// takeOmitting takes the routes that lack a target which we took out, and that nothing else has paired. Any
// record of ours that has such a target's weight will do to put it back.
func (p *pairing) takeOmitting(recorded []record.Route, limits Limits) {
	for i, route := range p.routes {
		omitted := slices.IndexFunc(route.Targets, func(t Target) bool { return t.Omitted })
		if p.taken[i] || omitted < 0 {
			continue
		}
		r := new(record.Route)
		if at := slices.IndexFunc(recorded, func(r record.Route) bool { return r.InPool(route.Targets[omitted].Key()) }); at >= 0 {
			r = &recorded[at]
		}
		p.at(i).undo(r, limits)
		p.taken[i] = true
	}
}

func (p *pairing) hold(i int, holder *record.Record) {
	if p.holders == nil {
		p.holders = map[int]*record.Record{}
	}
	p.holders[i] = holder
}

// ReadTemplate selects the routes of a template, and links each to the live route whose split it
// takes over.
func ReadTemplate(ref diff.Ref, routes []Route, names []string, live []*Managed, wanted Wanted) ([]*Managed, error) {
	p := newPairing(routes)
	var recorded []record.Route // so that a route stays selected when Stable changes
	for _, m := range live {
		if m.Recorded != nil {
			recorded = append(recorded, record.Route{Key: m.Recorded.Key, UserWeights: m.Recorded.UserWeights})
		}
	}
	p.pair(recorded, func(i int, r *record.Route) { p.at(i).undo(r, wanted.Limits) }, sharesATarget)
	if err := p.selectRoutes(ref, names, wanted); err != nil {
		return nil, err
	}
	selected := numberTwins(slices.DeleteFunc(p.managed, func(m *Managed) bool { return m == nil || !m.Selected }))
	byKey := make(map[record.Digest]*Managed, len(live))
	for _, m := range slices.Backward(live) {
		byKey[m.Route.Key()] = m
	}
	for _, m := range selected {
		m.live = byKey[m.Route.Key()]
		if m.live == nil && len(live) > 0 {
			m.live = live[0] // A route that is new in the template starts where the others are.
		}
	}
	return selected, nil
}

// OwnedBy returns the error for something that another router holds. what is such as "it is generated".
func OwnedBy(ref diff.Ref, holder *record.Record, what string) error {
	return &router.Error{Kind: router.ErrOwned, Object: ref, Holder: &holder.Owner,
		Message: fmt.Sprintf("%s by %s, router %q", what, holder.Owner, holder.Router)}
}
