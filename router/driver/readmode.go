package driver

import (
	"context"
	"errors"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/router"
)

// readMode says how much a call reads. The zero value is the fast path: it trusts caches and follows
// the records, which is enough for a no-op, a wait or a change of weights.
type readMode struct {
	// search looks for our objects by label. It is for when the records cannot name them all.
	search bool
	// full makes the checks that a change of destinations needs: the owner is looked up again, and
	// no stranger's object may be overlooked.
	full bool
	// live bypasses caches.
	live bool
}

// An evaluation stops with one of these when it needs another readMode.
var (
	errNeedsSearch   = errors.New("a search is needed")
	errNeedsFullRead = errors.New("a full read is needed")
	errStaleCache    = errors.New("the cache is behind")
)

// carefulRead takes nothing on trust that can be checked at a fair price.
func (e *engine[B]) carefulRead() readMode {
	return readMode{search: e.config.Origin == nil, full: true, live: true}
}

// nextMode returns how to read after an attempt has failed. If no other way could help, ok is false.
func (e *engine[B]) nextMode(mode readMode, err error) (next readMode, ok bool) {
	next = mode
	switch {
	case errors.Is(err, errNeedsSearch):
		next.search = true
	case errors.Is(err, errNeedsFullRead):
		// Another process may have rewritten the record between our naming a companion and creating it.
		next.full, next.search = true, mode.search || e.config.Limits.NamesCompanions
		next.live = mode.live || e.config.Limits.Unversioned && !e.config.AlwaysLive // No conflict would show that a read was stale.
	case !e.config.AlwaysLive && (errors.Is(err, errStaleCache) || couldBeStale(err)):
		next.full, next.live = true, true
	}
	return next, next != mode
}

// couldBeStale reports whether a refusal may be about an object that has since been mended.
func couldBeStale(err error) bool {
	return !errors.Is(err, diff.ErrLiveMutated) && slices.ContainsFunc([]error{router.ErrNoRoute, router.ErrOwned, router.ErrRecord, router.ErrInvalid, router.ErrUnsupported},
		func(kind error) bool { return errors.Is(err, kind) })
}

// namesAllOurObjects reports whether a configured object's record can stand in for a search.
// One that was shortened for want of room has no Traffic, and may lack some names too.
func namesAllOurObjects[B any](view *View[B], ref diff.Ref) bool {
	mine := view.claims(ref).Original()
	return mine != nil && mine.Asked != nil
}

// originOfPending returns the object to start from in place of a search, for a route object that has
// never been generated. If there is none, the error is errNeedsSearch.
func originOfPending[B any](ctx context.Context, view *View[B], g goal, selection Selection) (diff.Ref, error) {
	originOf := view.engine.config.Origin
	if originOf == nil || g.mode != modeApply || !selection.Generate || view.loaded(selection.Ref) != nil {
		return diff.Ref{}, errNeedsSearch
	}
	ref := originOf(g.traffic.Stable)
	origin, claims, err := getClaimed(ctx, view, g, ref)
	if announced := claims.Original() != nil && slices.Contains(claims.Mine.Related, selection.Ref); err == nil && origin != nil && !announced {
		return ref, errNeedsSearch
	}
	return ref, err
}
