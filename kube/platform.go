package kube

import (
	"context"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// platform is the driver.Platform of one router: its store, and all that Kubernetes providers share.
type platform struct {
	store
	settings router.Settings
	traits   driver.Traits
	// editsServices is set if the provider has router.ServiceEditing. policies is nil unless it is a PolicyChecker.
	editsServices bool
	policies      PolicyChecker
	// rights is nil unless the provider is a RightsLister.
	rights RightsLister
}

var _ interface {
	driver.ReadinessChecker
	driver.ServiceResolver[Tree]
	driver.OwnerProver
	driver.SharedPlatform
	driver.Auditor
	driver.Validator
	driver.Destinations[Tree]
	driver.Deriver[Tree]
	driver.UseChecker[Tree]
	driver.AdditionChecker[Tree]
} = (*platform)(nil)

func (p *platform) traitsFor(setup Setup) driver.Traits {
	traits := driver.Traits{Location: p.mesh.api.Host, Cached: p.mesh.api.HasCache() || p.workloads.api.HasCache(), Kinds: make([]driver.Kind, 0, len(p.kinds)+1)}
	for _, kind := range setup.RouteKinds {
		traits.Kinds = append(traits.Kinds, driver.Kind{Name: kind.Kind})
	}
	for _, kind := range setup.DestinationKinds {
		traits.Kinds = append(traits.Kinds, driver.Kind{Name: kind.Kind, Layer: -1}) // It must exist before a route names it.
	}
	if p.editsServices {
		// Services are created first and deleted last, since other destinations describe them.
		traits.Kinds = append(traits.Kinds, driver.Kind{Name: kubeclient.ServiceKind().Kind, Layer: -2})
		traits.MissingHint = "To have it created, set the backend's CloneOf and Revision."
	}
	return traits
}

func (p *platform) Traits() driver.Traits { return p.traits }

func (p *platform) Check(ctx context.Context, probe router.Probe, live bool) (router.Health, error) {
	if probe.Backend.Kind == kindServiceEntry {
		return p.serviceEntryHealth(ctx, probe, live) // It is where the mesh's other objects are.
	}
	return p.workloads.check(ctx, probe, live)
}

func (p *platform) Pods(ctx context.Context, probe router.Probe, selector map[string]string, live bool) ([]string, error) {
	return p.workloads.pods(ctx, probe, selector, live)
}

func (*platform) LostParts(object *Object) []driver.Part { return pinsInLabels(object) }

func (*platform) Validate(want router.Traffic) error { return checkTraffic(want) }

func (p *platform) Add(ctx context.Context, view View, need driver.Need) ([]support, error) {
	if !p.editsServices {
		return nil, nil
	}
	return selectors{&p.store, p.settings.Adopt, p.settings.CloneAnnotations}.Add(ctx, view, need)
}

func (*platform) Remove(view View, object *Object, parts []driver.Part) (Tree, error) {
	return selectors{}.Remove(view, object, parts)
}

func (p *platform) Derive(ctx context.Context, view View, _ diff.Ref, source, target driver.Target) (_ driver.Target, err error) {
	target.Backend.Port, err = p.derivePort(ctx, view, source, target)
	return target, err
}

func (p *platform) InUse(ctx context.Context, view View, object *Object) (bool, error) {
	if object.Ref.Kind != kubeclient.ServiceKind().Kind {
		return false, nil
	}
	return p.isNamedByOtherKinds(ctx, view, object.Ref)
}

func (p *platform) CheckAdditions(ctx context.Context, view View, additions driver.Additions[Tree]) error {
	for _, object := range additions.Objects {
		if err := p.checkFields(ctx, object); err != nil {
			return err
		}
	}
	if mayEscapeAPolicy := !additions.InEffect || len(additions.Routes)+len(additions.Clones) > 0; !mayEscapeAPolicy {
		return nil
	}
	policies := p.newPolicyCheck(p.settings, additions.Since)
	err := policies.check(ctx, additions)
	if p.policies != nil {
		err = binding.WorseOf(err, p.policies.CheckPolicies(ctx, view, additions, policies.list))
	}
	return err
}
