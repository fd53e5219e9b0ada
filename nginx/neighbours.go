package nginx

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// A controller attaches a canary to the Service and port of its path, and not to the path. So whether a canary
// Ingress does what it says depends on the other Ingresses of its namespace.

func (d dialect) CheckAdditions(ctx context.Context, view kube.View, additions driver.Additions[kube.Tree]) error {
	additions.Companions = slices.DeleteFunc(slices.Clone(additions.Companions), func(c driver.Companion[kube.Tree]) bool { return isBridge(c.Ref) })
	want := view.Want()
	for _, shift := range additions.Shifts {
		hasCanary := slices.ContainsFunc(additions.Companions, func(c driver.Companion[kube.Tree]) bool { return c.Ref == canaryRef(view, shift.Object.Ref, 0) })
		if want.Aborts(router.Traffic{Stable: want.Stable}) || additions.InEffect && !hasCanary {
			continue
		}
		err := d.checkController(ctx, view, shift.Object)
		if err == nil && !additions.InEffect {
			err = d.checkAnnotations(shift.Object, want.Stable.Service, hasCanary)
		}
		if err != nil {
			return err
		}
	}
	return d.checkNeighbours(ctx, view, additions)
}

// checkNeighbours refuses a canary Ingress that would be ignored, or would reach requests that it is not meant for.
func (d dialect) checkNeighbours(ctx context.Context, view kube.View, additions driver.Additions[kube.Tree]) error {
	if len(additions.Companions) == 0 {
		return nil
	}
	var services []string
	for _, b := range view.Backends() {
		services = append(services, b.Service)
	}
	ingresses, err := view.Find(ctx, kindIngress, "neighbours of "+strings.Join(services, " "), func(ingress kube.Tree) bool {
		return jsontree.String(ingress, "metadata", "namespace") == d.Namespace &&
			(isCanary(ingress) || slices.ContainsFunc(services, func(service string) bool { return d.MayLeadTo(ingress, service) }))
	})
	if err != nil {
		return err
	}
	var shifted []uint64
	for _, canary := range additions.Companions {
		for _, p := range pathsOf(canary.Body) {
			shifted = append(shifted, p.digest())
		}
	}
	for _, canary := range additions.Companions {
		if d.Controller == Traefik {
			if err := checkOutranksNothing(ctx, view, canary, shifted); err != nil {
				return err
			}
		}
		neighbours := slices.DeleteFunc(slices.Clone(ingresses), func(other *kube.Object) bool {
			// Of several canaries on a path only the oldest counts, so one that comes later does ours no harm.
			return view.IsCompanion(other.Ref) || !mayShareController(other.Body, canary.Body) || additions.InEffect && isCanary(other.Body)
		})
		for _, p := range pathsOf(canary.Body) {
			split := d.upstreamsSplitBy(view, p, neighbours)
			for _, other := range neighbours {
				if err := d.checkNeighbour(p, split, shifted, other); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// upstreamsSplitBy returns the upstreams of stable's to which a canary's path attaches.
func (d dialect) upstreamsSplitBy(view kube.View, canary path, neighbours []*kube.Object) (upstreams []string) {
	for _, source := range neighbours {
		if !d.isConfigured(source) {
			continue
		}
		for _, backends := range backendsOf(source.Body, pathsOf(source.Body)) {
			if want := view.Want(); backends.Route == canary.digest() && want != nil {
				upstreams = append(upstreams, upstreamOf(spell(backends.Entries[0].Value, driver.Target{Backend: want.Stable})))
			}
		}
	}
	return upstreams
}

// checkNeighbour is given the digests of all the paths that are to have a canary.
func (d dialect) checkNeighbour(canary path, split []string, shifted []uint64, other *kube.Object) error {
	paths := pathsOf(other.Body)
	if isCanary(other.Body) {
		if slices.ContainsFunc(paths, func(p path) bool { return p.digest() == canary.digest() }) {
			return &router.Error{Kind: router.ErrOwned, Object: other.Ref, Message: fmt.Sprintf("it is a canary of %s already, and a path has only one; "+
				"if it serves only paths that lead to stable, Settings.Adopt takes it over", canary)}
		}
		return nil
	}
	check := func(what string, backend kube.Tree, isShifted bool) error {
		switch upstream := upstreamOf(backend); {
		case upstream == upstreamOf(canary.backend()) && d.Controller != Traefik:
			return unsupported(other.Ref, "", "%s leads to %s, and ingress-nginx sends nothing to a canary that another Ingress uses; give one of them a Service of its own", what, upstream)
		case slices.Contains(split, upstream) && !isShifted:
			return unsupported(other.Ref, "", "%s leads to %s too, and would be split with it; make it a path of an Ingress in the Config, or give it a Service of its own", what, upstream)
		}
		return nil
	}
	for i, backends := range backendsOf(other.Body, paths) {
		// Such a path may name the canary now, but will not beside a canary Ingress.
		if isOursToRewrite := d.isConfigured(other) && (backends.Entries[0].Omitted || slices.Contains(shifted, backends.Route)); isOursToRewrite {
			continue
		}
		if err := check("its path "+paths[i].String(), paths[i].backend(), d.isConfigured(other)); err != nil {
			return err
		}
	}
	return check("its default backend", defaultBackendOf(other.Body), false)
}

func (d dialect) isConfigured(ingress *kube.Object) bool {
	return slices.Contains(d.Ingresses, Ingress{Name: ingress.Ref.Name})
}

// mayShareController is true of an Ingress without a class, which any controller may take.
func mayShareController(a, b kube.Tree) bool {
	return classOf(a) == "" || classOf(b) == "" || classOf(a) == classOf(b)
}

// Predecessors returns the canary Ingresses that no router has claimed, and that stand beside nothing but paths
// of a source which lead to stable. To take over one with another path would end someone else's split.
func (d dialect) Predecessors(ctx context.Context, view kube.View, source *kube.Object) (refs []diff.Ref, _ error) {
	var toStable []uint64
	for _, backends := range backendsOf(source.Body, pathsOf(source.Body)) {
		if service := backends.Entries[0].Name; service == view.Want().Stable.Service || slices.Contains(d.Settings.Aliases, service) {
			toStable = append(toStable, backends.Route)
		}
	}
	canaries, err := view.Find(ctx, kindIngress, "canaries", func(ingress kube.Tree) bool {
		return jsontree.String(ingress, "metadata", "namespace") == d.Namespace && isCanary(ingress)
	})
	for _, canary := range canaries {
		_, others := view.Claims(canary.Ref)
		paths := pathsOf(canary.Body)
		hasOtherPaths := len(paths) == 0 || slices.ContainsFunc(paths, func(p path) bool { return !slices.Contains(toStable, p.digest()) })
		isOurOwn := view.IsCompanion(canary.Ref) && !view.Adopted(canary.Ref)
		if !hasOtherPaths && !isOurOwn && len(others) == 0 && mayShareController(canary.Body, source.Body) {
			refs = append(refs, canary.Ref)
		}
	}
	return refs, err
}
