package routertest

import (
	"context"
	"fmt"
	"maps"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// destinations is the driver.Destinations of a Fake. A pin, a clone and a subset are an object each.
type destinations struct{}

func subsetOf(b router.Backend) string {
	if len(b.Revision) == 0 {
		return ""
	}
	return b.String()
}

func (destinations) Derive(_ context.Context, _ driver.View[content], _ diff.Ref, _, t driver.Target) (driver.Target, error) {
	t.Subset = subsetOf(t.Backend)
	return t, nil
}

func (destinations) Add(ctx context.Context, view driver.View[content], need driver.Need) (supports []driver.Support[content], _ error) {
	for _, b := range need.Backends {
		ref := diff.Ref{Name: b.Service}
		part := driver.Part{Backend: router.Backend{Service: b.Service, Revision: maps.Clone(b.Revision)}}
		switch {
		case b.CloneOf != "":
			ref.Kind, part.Backend.CloneOf = kindClone, b.CloneOf
		case b.Pin:
			ref.Kind, part.Backend.Pin = kindSelector, true
		case len(b.Revision) > 0:
			ref.Kind, ref.Name, part.Subset = kindSubset, subsetOf(b), subsetOf(b)
		default:
			continue
		}
		live, err := view.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		support := driver.Support[content]{Ref: ref, Generate: ref.Kind != kindSelector, Parts: []driver.Part{part}}
		if support.Body.Revision, err = agreedRevision(view, ref, part.Backend.Revision); err != nil {
			return nil, err
		}
		if live == nil || !maps.Equal(live.Body.Revision, support.Body.Revision) {
			support.Changed = []int{0}
		}
		supports = append(supports, support)
	}
	return supports, nil
}

// agreedRevision returns what an object is to select, given that other owners may hold it too.
func agreedRevision(view driver.View[content], ref diff.Ref, ours map[string]string) (map[string]string, error) {
	_, others := view.Claims(ref)
	for _, other := range others {
		for _, part := range other.Parts {
			switch theirs := part.Backend.Revision; {
			case len(ours) == 0:
				ours = theirs
			case len(theirs) > 0 && !other.Sibling && !maps.Equal(theirs, ours):
				return nil, &router.Error{Kind: router.ErrOwned, Object: ref, Holder: &other.Owner,
					Message: fmt.Sprintf("%s has it select %s", other.Owner, part.Backend)}
			}
		}
	}
	return ours, nil
}

func (destinations) Remove(_ driver.View[content], o *object, parts []driver.Part) (content, error) {
	if o.Ref.Kind == kindSelector && len(parts) > 0 {
		return content{}, nil
	}
	return o.Body, nil
}
