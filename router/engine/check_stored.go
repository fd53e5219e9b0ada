package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// What the server stored is the truth. A webhook may add to it, and this file notices when it has undone our work instead.

// checkStored is given a write whose result the View shows, and which the server has altered.
func checkStored[B any](ctx context.Context, snap *snapshot[B], needed []neededObject[B], w write[B]) error {
	ref, id := w.step.Object, snap.config.Identity.ID
	refusal := &router.Error{Kind: router.ErrRejected, Object: ref}
	if snap.view.Loaded(ref).Marks.Claims[id] != w.after.Marks.Claims[id] {
		refusal.Field = ownership.KeyPrefix + id
		refusal.Message = "the server did not store this annotation and label as they were sent, and they say how to undo our work"
	} else {
		kept, err := keptRoutes(ctx, snap, w)
		if err == nil && kept {
			kept, err = keptDestination(ctx, snap, needed, w)
		}
		if err != nil || kept {
			return err
		}
		refusal.Field, refusal.Message = firstUndone(snap.view.Alterations(ref), w)
	}
	refusal.Message += "; a mutating webhook is the usual cause. It is not written again until it or the Traffic changes, or this process restarts"
	return refusal
}

// keptRoutes reports whether each route that was sent has the same weights and mirrors for our backends as it is stored.
func keptRoutes[B any](ctx context.Context, snap *snapshot[B], w write[B]) (bool, error) {
	view, holder := snap.view, w.step.Object
	if owner := snap.ownerOf(holder); owner != nil {
		holder = owner.ref
	}
	if !view.Config.HoldsRoutes(holder.Kind) || view.IsCompanion(holder) || view.Loaded(holder) == nil {
		return true, nil
	}
	stored, err := snap.config.Provider.Routes(ctx, view, view.Loaded(holder))
	defer view.Suppose(w.step.Object, w.after)()
	sent, failure := snap.config.Provider.Routes(ctx, view, view.Loaded(holder))
	isOurs := (&resolver[B]{snap: snap}).isOurs
	for _, route := range sent {
		wanted := splitOf(route, isOurs)
		if len(wanted) == 0 {
			continue
		}
		at := slices.IndexFunc(stored, func(other driver.Route) bool { return maps.Equal(splitOf(other, isOurs), wanted) })
		if at < 0 {
			return false, cmp.Or(err, failure)
		}
		stored = stored[at+1:]
	}
	return true, cmp.Or(err, failure)
}

// splitOf returns what a route gives some Services. A lone weight says nothing, and a server may fill one in.
func splitOf(route driver.Route, includes func(service string) bool) map[string]float64 {
	split := map[string]float64{}
	for _, t := range route.Targets {
		if weight := float64(max(t.Weight, 0)); includes(t.Backend.Service) {
			if len(route.Targets) == 1 {
				weight = 1
			}
			split[t.Backend.Service+"/"+t.Subset] += weight
		}
	}
	for _, m := range route.Mirrors {
		if includes(m.Target.Backend.Service) {
			split["mirror "+m.Target.Backend.Service+"/"+m.Target.Subset] += m.Percent
		}
	}
	return split
}

// keptDestination reports whether a Service selects what it was told to, and an object has the parts that it was given.
func keptDestination[B any](ctx context.Context, snap *snapshot[B], needed []neededObject[B], w write[B]) (bool, error) {
	ref := w.step.Object
	if snap.config.HoldsRoutes(ref.Kind) {
		return true, nil
	}
	stored, err := snap.view.Service(ctx, ref.Name)
	undo := snap.view.Suppose(ref, w.after)
	sent, failure := snap.view.Service(ctx, ref.Name)
	if undo(); err != nil || failure != nil || !maps.Equal(stored.Selector, sent.Selector) {
		return false, cmp.Or(err, failure)
	}
	var subsets []router.Backend
	for _, n := range needed {
		for _, i := range n.support.Changed {
			if part := n.support.Parts[i]; n.support.Ref == ref && part.Subset != "" && len(w.step.Changes) > 0 {
				subsets = append(subsets, part.Backend)
			}
		}
	}
	if len(subsets) == 0 {
		return true, nil
	}
	supports, err := supportsFor(ctx, snap, subsets)
	return !slices.ContainsFunc(supports, func(s driver.Support[B]) bool { return s.Ref == ref && len(s.Changed) > 0 }), err
}

// firstUndone names a field that a write was to change, and that the server has stored otherwise.
func firstUndone[B any](alterations []diff.Change, w write[B]) (field, message string) {
	overlaps := func(a, b string) bool { return strings.HasPrefix(a+"/", b+"/") || strings.HasPrefix(b+"/", a+"/") }
	var undone []string
	for _, altered := range alterations {
		for _, ours := range w.step.Changes {
			isAddition := altered.New == nil && ours.New != nil
			if overlaps(altered.Path, ours.Path) && !isAddition {
				field, undone = cmp.Or(field, altered.Path), append(undone, fmt.Sprintf("%s as %v, and not as %v", altered.Path, altered.Old, altered.New))
				break
			}
		}
	}
	if field == "" {
		return "", "the server has stored other weights or selectors than it was sent"
	}
	return field, "the server stored " + strings.Join(undone[:min(len(undone), 3)], ", and ")
}

// purposeOf tells a write from one that is made for another Traffic, or after a backend has emptied or come back.
func purposeOf[B any](snap *snapshot[B], look *lookups[B], w write[B]) jsontree.Hash {
	purpose := jsontree.Seed.Uint(uint64(trafficDigest(snap.goal.traffic)))
	if w.after == nil || w.after.Marks.Claims[snap.config.Identity.ID].Record == "" {
		purpose = purpose.Text("without a record")
	}
	for _, known := range look.health {
		if known.health == router.Empty || known.health == router.Missing {
			purpose += jsontree.Seed.Text(known.backend.String())
		}
	}
	return purpose
}
