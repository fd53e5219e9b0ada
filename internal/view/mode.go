package view

import (
	"errors"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/router"
)

// Mode says how much a call reads. The zero value is the fast path: it trusts caches and follows
// the records, which is enough for a no-op, a wait or a change of weights.
type Mode struct {
	// Search looks for our objects by label. It is for when the records cannot name them all.
	Search bool
	// Full makes the checks that a change of destinations needs: the owner is looked up again, and
	// no stranger's object may be overlooked.
	Full bool
	// Live bypasses caches.
	Live bool
}

// An evaluation stops with one of these when it needs another Mode.
var (
	errNeedsSearch   = errors.New("a search is needed")
	errNeedsFullRead = errors.New("a full read is needed")
	// ErrStaleCache says that a live read has contradicted a cached one.
	ErrStaleCache = errors.New("the cache is behind")
)

// RequireSearch returns the error that has an evaluation start again with a search, unless it has made one.
func (v *View[B]) RequireSearch() error {
	if v.Mode.Search {
		return nil
	}
	return errNeedsSearch
}

// RequireFull is RequireSearch for a full read.
func (v *View[B]) RequireFull() error {
	if v.Mode.Full {
		return nil
	}
	return errNeedsFullRead
}

// Careful returns the Mode that takes nothing on trust which can be checked at a fair price.
func Careful[B any](config *binding.Binding[B]) Mode {
	return Mode{Search: config.OriginFinder == nil, Full: true, Live: true}
}

// NextMode returns how to read after an attempt has failed. If no other way could help, ok is false.
func (v *View[B]) NextMode(err error) (next Mode, ok bool) {
	mode := v.Mode
	next = mode
	switch {
	case errors.Is(err, errNeedsSearch):
		next.Search = true
	case errors.Is(err, errNeedsFullRead):
		// Another process may have rewritten the record between our naming a companion and creating it.
		next.Full, next.Search = true, mode.Search || v.Config.NamesCompanions()
		next.Live = mode.Live || v.Config.Unversioned && v.Config.Cached // No conflict would show that a read was stale.
	case v.Config.Cached && (errors.Is(err, ErrStaleCache) || couldBeStale(err)):
		next.Full, next.Live = true, true
	}
	return next, next != mode
}

// couldBeStale reports whether a refusal may be about an object that has since been mended.
func couldBeStale(err error) bool {
	return !errors.Is(err, diff.ErrLiveMutated) && slices.ContainsFunc([]error{router.ErrNoRoute, router.ErrOwned, router.ErrRecord, router.ErrInvalid, router.ErrUnsupported},
		func(kind error) bool { return errors.Is(err, kind) })
}
