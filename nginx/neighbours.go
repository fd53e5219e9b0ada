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
	ingresses, err := view.FindNaming(ctx, kindIngress, "neighbours of "+strings.Join(services, " "), services, func(ingress kube.Tree) bool {
		return jsontree.String(ingress, "metadata", "namespace") == d.Namespace &&
			(isCanary(ingress) || slices.ContainsFunc(services, func(service string) bool { return d.MayLeadTo(ingress, service) }))
	})
	if err != nil {
		return err
	}
	shifted := pathSet{}
	for _, canary := range additions.Companions {
		shifted.add(pathsOf(canary.Body))
	}
	for _, canary := range additions.Companions {
		if err := d.checkOutranksNothing(ctx, view, canary, shifted); err != nil {
			return err
		}
		neighbours := slices.DeleteFunc(slices.Clone(ingresses), func(other *kube.Object) bool {
			// Of several canaries on a path only the oldest counts, so one that comes later does ours no harm.
			return view.IsCompanion(other.Ref) || !mayShareController(other.Body, canary.Body) || additions.InEffect && isCanary(other.Body)
		})
		reach := d.reachOf(view, canary.Body, neighbours)
		for _, other := range neighbours {
			if err := d.checkNeighbour(reach, shifted, other); err != nil {
				return err
			}
		}
	}
	return nil
}

// pathSet is keyed by each path's digest.
type pathSet map[uint64]bool

func (set pathSet) add(paths []path) {
	for _, p := range paths {
		set[p.digest()] = true
	}
}

// canaryReach is what a canary Ingress touches: its paths, its own upstreams, and those of stable's to which it attaches.
type canaryReach struct {
	paths      pathSet
	own, split map[string]bool
}

func (d dialect) reachOf(view kube.View, canary kube.Tree, neighbours []*kube.Object) canaryReach {
	reach, paths := canaryReach{pathSet{}, map[string]bool{}, map[string]bool{}}, pathsOf(canary)
	reach.paths.add(paths)
	for _, p := range paths {
		reach.own[upstreamOf(p.backend())] = true
	}
	for _, source := range neighbours {
		if !d.isConfigured(source) {
			continue
		}
		for _, backends := range backendsOf(source.Body, pathsOf(source.Body)) {
			if want := view.Want(); reach.paths[backends.Route] && want != nil {
				reach.split[upstreamOf(spell(backends.Entries[0].Value, driver.Target{Backend: want.Stable}))] = true
			}
		}
	}
	return reach
}

// checkNeighbour is given all the paths that are to have a canary.
func (d dialect) checkNeighbour(canary canaryReach, shifted pathSet, other *kube.Object) error {
	paths := pathsOf(other.Body)
	if isCanary(other.Body) {
		if at := slices.IndexFunc(paths, func(p path) bool { return canary.paths[p.digest()] }); at >= 0 {
			return &router.Error{Kind: router.ErrOwned, Object: other.Ref, Message: fmt.Sprintf("it is a canary of %s already, and a path has only one; "+
				"if it serves only paths that lead to stable, Settings.Adopt takes it over", paths[at])}
		}
		return nil
	}
	check := func(what string, backend kube.Tree, isShifted bool) error {
		switch upstream := upstreamOf(backend); {
		case canary.own[upstream] && d.Controller != Traefik:
			return unsupported(other.Ref, "", "%s leads to %s, and ingress-nginx sends nothing to a canary that another Ingress uses; give one of them a Service of its own", what, upstream)
		case canary.split[upstream] && !isShifted:
			return unsupported(other.Ref, "", "%s leads to %s too, and would be split with it; make it a path of an Ingress in the Config, or give it a Service of its own", what, upstream)
		}
		return nil
	}
	for i, backends := range backendsOf(other.Body, paths) {
		// Such a path may name the canary now, but will not beside a canary Ingress.
		if isOursToRewrite := d.isConfigured(other) && (backends.Entries[0].Omitted || shifted[backends.Route]); isOursToRewrite {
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
	toStable := pathSet{}
	for _, backends := range backendsOf(source.Body, pathsOf(source.Body)) {
		if service := backends.Entries[0].Name; service == view.Want().Stable.Service || slices.Contains(d.Settings.Aliases, service) {
			toStable[backends.Route] = true
		}
	}
	canaries, err := view.FindNaming(ctx, kindIngress, "canaries", []string{source.Ref.Name}, func(ingress kube.Tree) bool {
		return jsontree.String(ingress, "metadata", "namespace") == d.Namespace && isCanary(ingress)
	})
	for _, canary := range canaries {
		_, others := view.Claims(canary.Ref)
		paths := pathsOf(canary.Body)
		hasOtherPaths := len(paths) == 0 || slices.ContainsFunc(paths, func(p path) bool { return !toStable[p.digest()] })
		isOurOwn := view.IsCompanion(canary.Ref) && !view.Adopted(canary.Ref)
		if !hasOtherPaths && !isOurOwn && len(others) == 0 && mayShareController(canary.Body, source.Body) {
			refs = append(refs, canary.Ref)
		}
	}
	return refs, err
}
