package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/view"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// foundObject is a route object whose routes have not been read yet.
type foundObject struct {
	ref diff.Ref
	// inConfig is its entry in the config, if it has one. shift is set if its routes are to be shifted.
	inConfig *driver.Selection
	shift    bool
	// recordedOnly shifts just the routes that we have edited before.
	recordedOnly bool
	// proxy is who serves it.
	proxy driver.Proxy
}

// findObjects starts from the config and follows the records, which name each other. Companions are
// among the destinations that it returns.
func findObjects[B any](ctx context.Context, view *view.View[B], g goal) (routeObjects []foundObject, destinations []*driver.Object[B], err error) {
	if g.alone != nil {
		return findAlone(ctx, view, g)
	}
	config := view.Config
	refs, err := startingRefs(ctx, view)
	if err != nil {
		return nil, nil, err
	}
	for i := 0; i < len(refs); i++ { // refs grows as records name more
		found := foundObject{ref: refs[i], recordedOnly: config.RecordedOnly}
		inConfig := i < len(config.Objects)
		if inConfig {
			found.inConfig, found.shift = &config.Objects[i], g.mode == modeApply
		}
		object, claims, err := getClaimed(ctx, view, g, found.ref)
		if err == nil && inConfig && !view.Mode.Search && !namesAllOurObjects(view, found.ref) {
			var origin diff.Ref
			origin, err = originOfPending(ctx, view, g, *found.inConfig)
			refs = pool.AppendNew(refs, origin)
		}
		switch {
		case err != nil:
			return nil, nil, err
		case !inConfig && claims.ID == "" && mayHaveLeftCompanions(view, found.ref):
			return nil, nil, view.RequireSearch()
		case !inConfig && (claims.ID == "" || claims.Copied):
			continue
		}
		if i == 0 {
			refs = pool.AppendNew(refs, claimedStable(ctx, view)...)
		}
		if config.HoldsRoutes(found.ref.Kind) && !view.IsCompanion(found.ref) {
			unnamed, err := unnamedCompanions(ctx, view, found)
			if refs = pool.AppendNew(refs, unnamed...); err != nil {
				return nil, nil, err
			}
		}
		if object == nil && g.mode != modeApply {
			continue
		}
		if mine := claims.Original(); mine != nil {
			if mine.Namespace != config.Namespace {
				return nil, nil, &router.Error{Kind: router.ErrInvalid, Object: found.ref, Field: "Namespace",
					Message: fmt.Sprintf("it was claimed for backends in %q; Finalize with that namespace first", mine.Namespace)}
			}
			for _, related := range mine.Related {
				if config.WritesKind(related.Kind) {
					refs = pool.AppendNew(refs, related)
				}
			}
		}
		if config.HoldsRoutes(found.ref.Kind) && (inConfig || !view.IsCompanion(found.ref)) {
			routeObjects = append(routeObjects, found)
		} else {
			destinations = append(destinations, object)
		}
	}
	slices.SortStableFunc(destinations, func(a, b *driver.Object[B]) int { return config.Layer(b.Ref.Kind) - config.Layer(a.Ref.Kind) })
	return routeObjects, destinations, nil
}

// claimedStable returns stable's Service if it bears our claim. Two processes can write records in an order that
// leaves a pin unnamed, and stable would then be taken for the whole Service.
func claimedStable[B any](ctx context.Context, view *view.View[B]) (refs []diff.Ref) {
	if view.Want() == nil || view.Mode.Search || view.Config.Settings.Readiness != nil {
		return nil
	}
	name := view.Want().Stable.Service
	_, _ = view.Service(ctx, name) // Readiness reads it too, and reports a failure.
	for ref := range view.Read() {
		if ref.Name == name && !view.Config.HoldsRoutes(ref.Kind) && view.ClaimsOn(ref).ID != "" {
			refs = append(refs, ref)
		}
	}
	slices.SortFunc(refs, binding.CompareRefs)
	return refs
}

// findAlone is findObjects for one route object. It passes over the destinations that cannot be read.
func findAlone[B any](ctx context.Context, view *view.View[B], g goal) (routeObjects []foundObject, destinations []*driver.Object[B], _ error) {
	found := foundObject{ref: g.alone.selection.Ref, inConfig: &g.alone.selection, shift: g.mode == modeApply, recordedOnly: true}
	live, claims, err := getClaimed(ctx, view, g, found.ref)
	if err != nil {
		return nil, nil, err
	}
	refs, _ := unnamedCompanions(ctx, view, found)
	if mine := claims.Original(); mine != nil {
		refs = pool.AppendNew(refs, mine.Related...)
	}
	isAnothers := func(ref diff.Ref) bool {
		isConfigured := slices.ContainsFunc(view.Config.Objects, func(s driver.Selection) bool { return s.Ref == ref })
		return isConfigured || view.IsCompanion(ref) && !view.Accompanies(ref, found.ref)
	}
	for _, ref := range slices.DeleteFunc(refs, func(ref diff.Ref) bool { return !view.Config.WritesKind(ref.Kind) || isAnothers(ref) }) {
		object, claims, err := getClaimed(ctx, view, g, ref)
		switch {
		case err != nil && view.Accompanies(ref, found.ref):
			return nil, nil, err // Without it, nothing says where requests go.
		case err == nil && claims.Original() != nil && !view.Config.HoldsRoutes(ref.Kind) && !view.IsCompanion(ref):
			destinations = append(destinations, object)
		}
	}
	if live == nil {
		return nil, slices.DeleteFunc(view.Companions(found.ref), func(c *driver.Object[B]) bool { return view.ClaimsOn(c.Ref).ID == "" }), nil
	}
	return []foundObject{found}, destinations, nil
}

// unnamedCompanions returns those that may take requests although no record names them. The usual one may have
// been left by Finalize with Keep, or created late by a former leader. Others are a predecessor's.
func unnamedCompanions[B any](ctx context.Context, view *view.View[B], found foundObject) ([]diff.Ref, error) {
	config, live := view.Config, view.Loaded(found.ref)
	if !config.CompanionsActAlone() {
		return nil, nil
	}
	// A predecessor's is looked for when more than weights change, or when a record names an object that we have not claimed.
	if found.shift && live != nil && config.Settings.Adopt && config.Predecessors != nil && (view.Mode.Full || view.Mode.Search) {
		refs, err := config.Predecessors(ctx, view, live)
		if err != nil {
			return nil, err
		}
		for _, ref := range refs {
			view.Adopt(ref, found.ref)
		}
	}
	return []diff.Ref{view.CompanionRef(found.ref, found.ref.Kind, "")}, nil
}

// mayHaveLeftCompanions reports whether an object that has lost our record may have had companions, which only that record named.
func mayHaveLeftCompanions[B any](view *view.View[B], ref diff.Ref) bool {
	isRouteObject := view.Config.HoldsRoutes(ref.Kind) && !view.IsCompanion(ref)
	return view.Config.Accompanier != nil && isRouteObject && !view.Mode.Search && !view.Wrote(ref)
}

// startingRefs returns the configured objects and then, if a search is called for, those that bear our label.
func startingRefs[B any](ctx context.Context, view *view.View[B]) (refs []diff.Ref, _ error) {
	config := view.Config
	for _, selection := range config.Objects {
		refs = append(refs, selection.Ref)
	}
	if !view.Mode.Search && len(refs) > 0 {
		return refs, nil
	}
	for _, kind := range config.Kinds {
		found, err := view.ListBy(ctx, driver.Query{Kind: kind.Name, Label: ownership.KeyPrefix + config.Identity.ID})
		if err != nil {
			return nil, err
		}
		for _, object := range found {
			refs = pool.AppendNew(refs, object.Ref)
		}
	}
	return refs, nil
}

func getClaimed[B any](ctx context.Context, view *view.View[B], g goal, ref diff.Ref) (*driver.Object[B], record.Claims, error) {
	object, err := view.Get(ctx, ref)
	// A kind that has been uninstalled leaves nothing to hand back.
	uninstalled := g.mode != modeApply && errors.Is(err, router.ErrUnsupported)
	if err != nil && !uninstalled {
		return nil, record.Claims{}, err
	}
	claims, err := view.ReadClaims(ref)
	return object, claims, err
}

// namesAllOurObjects reports whether a configured object's record can stand in for a search.
// One that was shortened for want of room has no Traffic, and may lack some names too.
func namesAllOurObjects[B any](view *view.View[B], ref diff.Ref) bool {
	mine := view.ClaimsOn(ref).Original()
	return mine != nil && mine.Asked != nil
}

// originOfPending returns the object to start from in place of a search, for a route object that has
// never been generated. If there is none, the error asks for a search.
func originOfPending[B any](ctx context.Context, view *view.View[B], g goal, selection driver.Selection) (diff.Ref, error) {
	if view.Config.OriginFinder == nil || g.mode != modeApply || !selection.Generate || view.Loaded(selection.Ref) != nil {
		return diff.Ref{}, view.RequireSearch()
	}
	ref := view.Config.Origin(g.traffic.Stable)
	origin, claims, err := getClaimed(ctx, view, g, ref)
	if announced := claims.Original() != nil && slices.Contains(claims.Mine.Related, selection.Ref); err == nil && origin != nil && !announced {
		return ref, view.RequireSearch()
	}
	return ref, err
}
