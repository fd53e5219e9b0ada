package binding

import (
	"context"
	"errors"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

func (c *Binding[B]) bindProvider() {
	c.Naming, _ = c.Provider.(driver.Naming)
	if p, ok := c.Provider.(driver.Recogniser[B]); ok {
		c.Recognise = p.Recognise
	}
	if p, ok := c.Provider.(driver.Templater[B]); ok {
		c.Template = p.Template
	}
	if p, ok := c.Provider.(driver.StatusReporter[B]); ok {
		c.Status = p.Status
	}
	if p, ok := c.Provider.(driver.Accompanier[B]); ok {
		c.Companions = p.Companions
	}
	if p, ok := c.Provider.(driver.StandaloneAccompanier[B]); ok {
		c.IdleCompanion, c.Predecessors = p.IdleCompanion, p.Predecessors
	}
	if p, ok := c.Provider.(driver.OmissionKeeper[B]); ok {
		c.ForgetOmitted = p.ForgetOmitted
	}
	if p, ok := c.Provider.(driver.Prefilter[B]); ok {
		c.MayLeadTo = p.MayLeadTo
	}
	if p, ok := c.Provider.(driver.Mesh[B]); ok {
		c.Beyond = p.Beyond
	}
}

func (c *Binding[B]) bindPlatform() {
	if p, ok := c.Platform.(driver.ReadinessChecker); ok {
		c.Check = p.Check
	}
	if p, ok := c.Platform.(driver.ServiceResolver[B]); ok {
		c.Resolve, c.Pods, c.LostParts = p.Resolve, p.Pods, p.LostParts
	}
	if p, ok := c.Platform.(driver.OwnerProver); ok {
		c.Prove = p.Prove
	}
	if p, ok := c.Platform.(driver.SharedPlatform); ok {
		c.Lock, c.Forget = p.Lock, p.Forget
	}
	if p, ok := c.Platform.(driver.Auditor); ok {
		c.Audit = p.Audit
	}
	if p, ok := c.Platform.(driver.Index[B]); ok {
		c.ListNaming = p.ListNaming
	}
	if p, ok := c.Platform.(driver.OriginFinder); ok {
		c.Origin = p.Origin
	}
}

// having returns those of two sides that have an ability.
func having[A any](first, second any) (able []A) {
	for _, side := range [2]any{first, second} {
		if ability, ok := side.(A); ok {
			able = append(able, ability)
		}
	}
	return able
}

// bindEither chains the abilities that both sides may have. The platform goes first, so that a provider is given
// valid names and the right port. Its destinations go last, since the provider's describe them.
func (c *Binding[B]) bindEither() {
	c.Destinations = having[driver.Destinations[B]](c.Provider, c.Platform)
	if all := having[driver.Validator](c.Platform, c.Provider); all != nil {
		c.Validate = func(want router.Traffic) (err error) {
			for i := 0; i < len(all) && err == nil; i++ {
				err = all[i].Validate(want)
			}
			return err
		}
	}
	if all := having[driver.Deriver[B]](c.Platform, c.Provider); all != nil {
		c.Derive = func(ctx context.Context, view driver.View[B], in diff.Ref, source, target driver.Target) (_ driver.Target, err error) {
			for i := 0; i < len(all) && err == nil; i++ {
				target, err = all[i].Derive(ctx, view, in, source, target)
			}
			return target, err
		}
	}
	if all := having[driver.UseChecker[B]](c.Platform, c.Provider); all != nil {
		c.InUse = func(ctx context.Context, view driver.View[B], object *driver.Object[B]) (inUse bool, err error) {
			for i := 0; i < len(all) && err == nil && !inUse; i++ {
				inUse, err = all[i].InUse(ctx, view, object)
			}
			return inUse, err
		}
	}
	if all := having[driver.AdditionChecker[B]](c.Platform, c.Provider); all != nil {
		c.CheckAdditions = func(ctx context.Context, view driver.View[B], additions driver.Additions[B]) (err error) {
			for _, checker := range all {
				err = WorseOf(err, checker.CheckAdditions(ctx, view, additions))
			}
			return err
		}
	}
}

// WorseOf returns the first of two checks' errors, unless only the second has found a fault. A read that fails must not hide that.
func WorseOf(a, b error) error {
	if a == nil || errors.Is(b, router.ErrUnsupported) && !errors.Is(a, router.ErrUnsupported) {
		return b
	}
	return a
}
