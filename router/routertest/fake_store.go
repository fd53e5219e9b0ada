package routertest

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// The kinds of object in a Fake. The table and the selectors are the user's.
const (
	kindTable    = "RouteTable"
	kindSelector = "Selector"
	kindClone    = "Clone"
	kindSubset   = "Subset"
)

func tableRef() diff.Ref { return diff.Ref{Kind: kindTable, Name: "routes"} }

// content is the body of any object: the table has Routes, and the other kinds a Revision.
type content struct {
	Routes   []rule            `json:"routes,omitempty"`
	Revision map[string]string `json:"revision,omitempty"`
}

type object = driver.Object[content]

// store is the driver.Platform of one router.
type store struct {
	fake        *Fake
	beforeWrite func() error
}

// lookup makes up the selector of a Service that nobody has pinned, since every Service exists.
func (f *Fake) lookup(ref diff.Ref) *object {
	if f.objects[ref] == nil && ref.Kind == kindSelector {
		return &object{Ref: ref}
	}
	return f.objects[ref]
}

// put stores an object at a new version.
func (f *Fake) put(o object) *object {
	f.version++
	o.Version = strconv.Itoa(f.version)
	f.objects[o.Ref] = &o
	if o.Ref.Kind == kindSelector && len(o.Body.Revision) == 0 && len(o.Marks.Claims) == 0 {
		delete(f.objects, o.Ref)
	}
	return f.lookup(o.Ref)
}

func (store) Traits() driver.Traits {
	return driver.Traits{Kinds: []driver.Kind{{Name: kindTable}, {Name: kindSubset, Layer: -1}, {Name: kindClone, Layer: -2}, {Name: kindSelector, Layer: -2}}}
}

func (s store) Check(_ context.Context, probe router.Probe, _ bool) (router.Health, error) {
	return s.fake.check(probe)
}

func (s store) Get(ctx context.Context, ref diff.Ref, _ bool) (*object, error) {
	s.fake.mu.Lock()
	defer s.fake.mu.Unlock()
	if err := cmp.Or(ctx.Err(), s.fake.failure); err != nil {
		return nil, err
	}
	return s.fake.lookup(ref), nil
}

func (s store) List(ctx context.Context, query driver.Query) (driver.Listing[content], error) {
	s.fake.mu.Lock()
	defer s.fake.mu.Unlock()
	if err := cmp.Or(ctx.Err(), s.fake.failure); err != nil {
		return nil, err
	}
	var found []*object
	for ref, o := range s.fake.objects {
		labelled := query.Label == ""
		for id := range o.Marks.Claims {
			labelled = labelled || query.Label == ownership.ClaimedLabel || query.Label == ownership.KeyPrefix+id
		}
		if ref.Kind == query.Kind && labelled {
			found = append(found, o)
		}
	}
	// Age decides nothing in a Fake, so any steady order will do.
	slices.SortFunc(found, func(a, b *object) int { return cmp.Compare(a.Ref.Name, b.Ref.Name) })
	return driver.ListingOf(found), nil
}

func (store) Admit(*object) error { return nil }

func (s store) Write(ctx context.Context, before, after *object) (*object, error) {
	if s.beforeWrite != nil {
		if err := s.beforeWrite(); err != nil {
			return nil, err
		}
	}
	s.fake.mu.Lock()
	defer s.fake.mu.Unlock()
	if err := cmp.Or(ctx.Err(), s.fake.failure); err != nil {
		return nil, err
	}
	ref := cmp.Or(before, after).Ref
	if live := s.fake.lookup(ref); (live == nil) != (before == nil) || live != nil && live.Version != before.Version {
		return nil, driver.ErrConflict
	}
	if after == nil {
		delete(s.fake.objects, ref)
		return nil, nil
	}
	return s.fake.put(*after), nil
}
