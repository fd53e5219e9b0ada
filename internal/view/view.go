// Package view is what one call has read. It alone knows whether a read came from a cache, and when to read again. It writes nothing.
package view

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// View is the driver.View, with what only the engine needs. The methods of that interface are described there.
type View[B any] struct {
	Config *binding.Binding[B]
	Mode   Mode
	Aim
	// identity is the Config's, with what this View has learnt of our predecessors.
	identity record.Identity
	// adopted has the route object of each companion that a predecessor has left, and that we have yet to claim.
	adopted map[diff.Ref]diff.Ref
	// owners has the results of looking the owner up, by the kind of object in whose cluster that was done.
	owners map[string]ownership.Proof

	entries map[diff.Ref]*entry[B]
	lists   map[driver.Query][]diff.Ref
	scans   map[string]scan[B]
	lookups map[driver.Query]lookup[B]
	found   map[findKey][]diff.Ref
	// forbidden has the lists that were refused, which are not asked for again.
	forbidden map[driver.Query]error

	Warnings []router.Warning
	// CheckedAdditions names what a driver.AdditionChecker has let through. CheckedInEffect is set once it has seen all that is in effect.
	CheckedAdditions []string
	CheckedInEffect  bool
}

// entry is an object, or the knowledge that there is none.
type entry[B any] struct {
	object *driver.Object[B]
	// baseline notices a provider that changes the object.
	baseline diff.Baseline[B]
	// created is set if this call created it, so that no list has it.
	created bool
	// sent is what this call last wrote, if it has written the object.
	sent *driver.Object[B]
	// restamped has the paths that the server changed when this call wrote just a record.
	restamped []string
	// mayExist is set if it is missing, as far as a cache knows.
	mayExist bool

	// The claims are decoded on first use.
	decoded   bool
	claims    record.Claims
	claimsErr error
}

// Aim is what a View is read for.
type Aim struct {
	// Traffic is nil in Observe and Finalize.
	Traffic *router.Traffic
	// Alone is set for a way out of one route object. That is edited as it is, and no Service has to be readable.
	Alone *diff.Ref
}

// New returns a View that has read nothing yet.
func New[B any](config *binding.Binding[B], aim Aim, mode Mode) *View[B] {
	return &View[B]{Config: config, identity: config.Identity, Mode: mode, Aim: aim, entries: map[diff.Ref]*entry[B]{}}
}

// Afresh returns a new View with the same aim.
func (v *View[B]) Afresh(mode Mode) *View[B] { return New(v.Config, v.Aim, mode) }

// AimAt keeps what has been read, for another aim.
func (v *View[B]) AimAt(aim Aim) { v.Aim, v.CheckedInEffect = aim, false }

// IsAlone reports whether the aim is one route object alone.
func (v *View[B]) IsAlone() bool { return v.Alone != nil }

// Read returns the objects that have been asked for, in no order. Some may not exist.
func (v *View[B]) Read() iter.Seq[diff.Ref] { return maps.Keys(v.entries) }

// Widen changes the mode. It keeps the objects that have been read, and drops the lists that a cache may have answered.
func (v *View[B]) Widen(mode Mode) {
	if mode.Full != v.Mode.Full && v.Config.Cached {
		v.scans, v.found = nil, nil
		maps.DeleteFunc(v.lists, func(query driver.Query, _ []diff.Ref) bool { return query.Label == "" })
	}
	v.Mode = mode
}

// Get returns nil if there is no such object.
func (v *View[B]) Get(ctx context.Context, ref diff.Ref) (*driver.Object[B], error) {
	if v.entries[ref] == nil {
		live := v.Mode.Live || v.Mode.Full && !v.Config.WritesKind(ref.Kind)
		object, err := v.Config.Platform.Get(ctx, ref, live)
		if err == nil {
			err = v.remember(ref, object, false)
		}
		if err != nil {
			return nil, err
		}
		v.entries[ref].mayExist = object == nil && !live && v.Config.Cached
	}
	return v.Loaded(ref), v.inherit(ctx, ref)
}

// ConfirmMissing reads live the objects that only a cache has said are missing. If one exists, the error is ErrStaleCache.
// One that is about to be created needs no read, since that write would conflict.
func (v *View[B]) ConfirmMissing(ctx context.Context, isToBeWritten func(diff.Ref) bool) error {
	for _, ref := range slices.SortedFunc(maps.Keys(v.entries), binding.CompareRefs) {
		if !v.entries[ref].mayExist || isToBeWritten(ref) {
			continue
		}
		// A failure is met again, and reported, by the live read that follows.
		if object, err := v.Config.Platform.Get(ctx, ref, true); object != nil || err != nil {
			return ErrStaleCache
		}
		v.entries[ref].mayExist = false
	}
	return nil
}

// Loaded returns an object that has been read, or nil.
func (v *View[B]) Loaded(ref diff.Ref) *driver.Object[B] {
	if entry := v.entries[ref]; entry != nil {
		return entry.object
	}
	return nil
}

func (v *View[B]) remember(ref diff.Ref, object *driver.Object[B], created bool) error {
	read := &entry[B]{object: object, created: created}
	if object != nil {
		var err error
		if read.baseline, err = diff.NewBaseline(object.Body); err != nil {
			return &router.Error{Kind: router.ErrInvalid, Object: ref, Cause: err}
		}
	}
	v.entries[ref] = read
	return nil
}

// Warn adds a warning to the call's result, unless it has it already.
func (v *View[B]) Warn(warning router.Warning) { v.Warnings = pool.AppendNew(v.Warnings, warning) }

// Service resolves a backend's Service. Without a driver.ServiceResolver, nothing is known of it.
func (v *View[B]) Service(ctx context.Context, name string) (driver.Service, error) {
	if v.Config.ServiceResolver == nil {
		return driver.Service{}, nil
	}
	service, err := v.Config.Resolve(ctx, v, name)
	if err != nil && v.IsAlone() {
		return driver.Service{}, nil
	}
	return service, err
}

// Want returns the Traffic being applied. In Observe and Finalize it is nil.
func (v *View[B]) Want() *router.Traffic { return v.Traffic }

// Backends returns the backends that are wanted or that our records name, so that a dialect
// can make sense of a target whose subset has been deleted.
func (v *View[B]) Backends() []router.Backend {
	all := record.Backends(v.Traffic)
	for _, ref := range slices.SortedFunc(maps.Keys(v.entries), binding.CompareRefs) {
		if mine := v.ClaimsOn(ref).Mine; mine != nil {
			all = append(all, record.Backends(mine.Asked)...)
			for _, part := range mine.Parts {
				all = append(all, part.Backend)
			}
		}
	}
	return all
}
