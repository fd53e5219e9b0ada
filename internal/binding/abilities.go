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
	c.Recogniser, _ = c.Provider.(driver.Recogniser[B])
	c.Templater, _ = c.Provider.(driver.Templater[B])
	c.StatusReporter, _ = c.Provider.(driver.StatusReporter[B])
	c.Accompanier, _ = c.Provider.(driver.Accompanier[B])
	c.OmissionKeeper, _ = c.Provider.(driver.OmissionKeeper[B])
	c.Prefilter, _ = c.Provider.(driver.Prefilter[B])
	c.Mesh, _ = c.Provider.(driver.Mesh[B])
	if p, ok := c.Provider.(driver.StandaloneAccompanier[B]); ok {
		c.IdleCompanion, c.Predecessors = p.IdleCompanion, p.Predecessors
	}
}

func (c *Binding[B]) bindPlatform() {
	c.ReadinessChecker, _ = c.Platform.(driver.ReadinessChecker)
	c.OwnerProver, _ = c.Platform.(driver.OwnerProver)
	c.SharedPlatform, _ = c.Platform.(driver.SharedPlatform)
	c.Auditor, _ = c.Platform.(driver.Auditor)
	c.OriginFinder, _ = c.Platform.(driver.OriginFinder)
	c.Index, _ = c.Platform.(driver.Index[B])
	if p, ok := c.Platform.(driver.ServiceResolver[B]); ok {
		c.ServiceResolver, c.Pods = p, p.Pods
	}
}

// having returns the first count of all, which are those of two sides that have an ability. An array spares each New an allocation.
func having[A any](first, second any) (all [2]A, count int) {
	for _, side := range [2]any{first, second} {
		if ability, ok := side.(A); ok {
			all[count], count = ability, count+1
		}
	}
	return all, count
}

// bindEither chains the abilities that both sides may have. The platform goes first, so that a provider is given
// valid names and the right port. Its destinations go last, since the provider's describe them.
func (c *Binding[B]) bindEither() {
	destinations, count := having[driver.Destinations[B]](c.Provider, c.Platform)
	c.Destinations = destinations[:count]
	if all, count := having[driver.Validator](c.Platform, c.Provider); count > 0 {
		c.Validate = func(want router.Traffic) (err error) {
			for i := 0; i < count && err == nil; i++ {
				err = all[i].Validate(want)
			}
			return err
		}
	}
	if all, count := having[driver.Deriver[B]](c.Platform, c.Provider); count > 0 {
		c.Derive = func(ctx context.Context, view driver.View[B], in diff.Ref, source, target driver.Target) (_ driver.Target, err error) {
			for i := 0; i < count && err == nil; i++ {
				target, err = all[i].Derive(ctx, view, in, source, target)
			}
			return target, err
		}
	}
	if all, count := having[driver.UseChecker[B]](c.Platform, c.Provider); count > 0 {
		c.InUse = func(ctx context.Context, view driver.View[B], object *driver.Object[B]) (inUse bool, err error) {
			for i := 0; i < count && err == nil && !inUse; i++ {
				inUse, err = all[i].InUse(ctx, view, object)
			}
			return inUse, err
		}
	}
	if all, count := having[driver.AdditionChecker[B]](c.Platform, c.Provider); count > 0 {
		c.CheckAdditions = func(ctx context.Context, view driver.View[B], additions driver.Additions[B]) (err error) {
			for i := range count {
				err = WorseOf(err, all[i].CheckAdditions(ctx, view, additions))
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
