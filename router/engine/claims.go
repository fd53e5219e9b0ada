package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// Claims reports on the claims of one provider, and writes nothing. It finds them as Sweep does. A kind
// that cannot be listed does not stop the rest: the error comes beside the claims that were found.
func Claims[B any](ctx context.Context, query router.ClaimQuery, setup func(owner ownership.Owner, namespace string) Setup[B]) ([]router.Claim, error) {
	anyone := setup(ownership.Owner{}, query.Namespace)
	var marks []storedMark
	var errs []error
	for _, kind := range anyone.Platform.Traits().Kinds {
		found, err := listMarks(ctx, anyone.Platform, kind.Name)
		if marks = append(marks, found...); err != nil && !errors.Is(err, driver.ErrPartialList) {
			errs = append(errs, err)
		}
	}
	var claims []router.Claim
	lists := map[driver.Query]driver.Listing[B]{}
	for _, stored := range groupMarks(marks) {
		first := cmp.Or(stored.first(), new(record.Record))
		isAnothers := first.Provider != "" && first.Provider != anyone.ProviderName
		if isAnothers || !stored.meets(query) {
			continue
		}
		if first.Provider == "" {
			claims = append(claims, stored.describe())
			continue
		}
		own := setup(first.Owner, first.Namespace)
		own.Owner, own.Settings = first.Owner, withOwnersSettle(query.Settings, first)
		own.Settings.Name = first.Router
		claims = append(claims, inspect(ctx, own, stored, lists))
	}
	return claims, errors.Join(errs...)
}

// storedMark is one claim on one object. It has a record, or else an error that says why not.
type storedMark struct {
	object diff.Ref
	id     string
	record *record.Record
	err    error
	// lost is set if only the label is left.
	lost bool
}

// listMarks may return some marks beside an error.
func listMarks[B any](ctx context.Context, platform driver.Platform[B], kind string) (marks []storedMark, _ error) {
	listing, err := platform.List(ctx, driver.Query{Kind: kind, Label: ownership.ClaimedLabel, From: driver.Live})
	if listing == nil {
		return nil, err
	}
	for _, object := range listing(nil) {
		marks = append(marks, marksOn(object)...)
	}
	return marks, err
}

// marksOn passes over the records that came with a manifest which was copied from another object.
func marksOn[B any](object *driver.Object[B]) (marks []storedMark) {
	for _, id := range slices.Sorted(maps.Keys(object.Marks.Claims)) {
		mark := storedMark{object: object.Ref, id: id}
		if text := object.Marks.Claims[id].Record; text != "" && !record.IsARouters(object.Marks.Claims[id]) {
			continue
		} else if text != "" {
			mark.record, mark.err = record.Decode(object.Ref, id, text)
		} else {
			mark.lost, mark.err = true, &router.Error{Kind: router.ErrRecord, Object: object.Ref, Field: ownership.KeyPrefix + id,
				Message: "it is missing; the owner's next Apply rebuilds it from the label"}
		}
		if mark.record == nil || mark.record.Object == object.Ref {
			marks = append(marks, mark)
		}
	}
	return marks
}

// storedClaim is the marks of one router of one owner, the readable ones first.
type storedClaim []storedMark

// groupMarks keeps apart owners of one name and different UIDs, although they may share an ID.
func groupMarks(marks []storedMark) (claims []storedClaim) {
	byID := map[string][]int{}
	add := func(mark storedMark) {
		at := slices.IndexFunc(byID[mark.id], func(i int) bool { return mark.record == nil || claims[i].first().Owner == mark.record.Owner })
		if at < 0 {
			at, byID[mark.id], claims = len(byID[mark.id]), append(byID[mark.id], len(claims)), append(claims, nil)
		}
		i := byID[mark.id][at]
		claims[i] = append(claims[i], mark)
	}
	for _, readable := range []bool{true, false} {
		for _, mark := range marks {
			if (mark.record != nil) == readable {
				add(mark)
			}
		}
	}
	return claims
}

// first returns a readable record, or nil if there is none.
func (s storedClaim) first() *record.Record { return s[0].record }

func (s storedClaim) anyRecord(test func(*record.Record) bool) bool {
	return slices.ContainsFunc(s, func(mark storedMark) bool { return mark.record != nil && test(mark.record) })
}

// asked returns the Traffic of the last Apply, or nil if no record has one that still holds.
func (s storedClaim) asked() *router.Traffic {
	for _, mark := range s {
		if r := mark.record; r != nil && r.Asked != nil && !r.Releasing {
			return r.Asked
		}
	}
	return nil
}

func (s storedClaim) meets(query router.ClaimQuery) bool {
	return s.touches(query.Namespace) && (query.Match == nil || query.Match(cmp.Or(s.first(), new(record.Record)).Owner))
}

func (s storedClaim) touches(namespace string) bool {
	hasObjectThere := slices.ContainsFunc(s, func(mark storedMark) bool { return mark.object.Namespace == namespace })
	return namespace == "" || hasObjectThere ||
		s.anyRecord(func(r *record.Record) bool { return r.Namespace == namespace || r.Owner.Namespace == namespace })
}

// describe returns what the marks alone say.
func (s storedClaim) describe() router.Claim {
	claim := router.Claim{ID: s[0].id}
	if r := s.first(); r != nil {
		claim.Owner, claim.Router, claim.Provider, claim.Namespace = r.Owner, r.Router, r.Provider, r.Namespace
	}
	for _, mark := range s {
		claim.Objects, claim.Err = pool.AppendNew(claim.Objects, mark.object), errors.Join(claim.Err, mark.err)
	}
	return claim
}

// withRelatedMarks adds the objects that the records name and the lists missed, as when they may not span namespaces.
func withRelatedMarks[B any](ctx context.Context, e *engine[B], stored storedClaim) (storedClaim, error) {
	known := stored.describe().Objects
	for i := 0; i < len(stored); i++ { // stored grows as records name more
		for _, ref := range cmp.Or(stored[i].record, new(record.Record)).Related {
			if slices.Contains(known, ref) || !e.config.WritesKind(ref.Kind) {
				continue
			}
			known = append(known, ref)
			object, err := e.config.Platform.Get(ctx, ref, true)
			if err != nil {
				return stored, err
			}
			if object != nil {
				stored = append(stored, slices.DeleteFunc(marksOn(object), func(mark storedMark) bool {
					return mark.id != stored[0].id || mark.record != nil && mark.record.Owner != stored.first().Owner
				})...)
			}
		}
	}
	return stored, nil
}

// sharedLists reads each whole kind once for all claims, which would otherwise each read the whole cluster.
type sharedLists[B any] struct {
	driver.Platform[B]
	known map[driver.Query]driver.Listing[B]
}

func (s sharedLists[B]) List(ctx context.Context, query driver.Query) (_ driver.Listing[B], err error) {
	listing, known := s.known[query]
	if !known {
		if listing, err = s.Platform.List(ctx, query); err == nil && query.Label == "" {
			s.known[query] = listing
		}
	}
	return listing, err
}

// Describe reports what the records on some objects say of the claims of providers that are not known. It cannot judge
// their state, and each claim's Err says so.
func Describe[B any](objects []*driver.Object[B], known []string, query router.ClaimQuery) (claims []router.Claim) {
	var marks []storedMark
	for _, object := range objects {
		marks = append(marks, marksOn(object)...)
	}
	for _, stored := range groupMarks(marks) {
		if first := stored.first(); first != nil && !slices.Contains(known, first.Provider) && stored.meets(query) {
			claim := stored.describe()
			claim.Observation.Asked = stored.asked()
			claim.Err = errors.Join(claim.Err, &router.Error{Kind: router.ErrUnsupported, Message: fmt.Sprintf(
				"this program lacks the provider %q, so it shows what was asked for, and cannot judge the state", first.Provider)})
			claims = append(claims, claim)
		}
	}
	return claims
}
