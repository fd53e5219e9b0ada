// Package binding joins a router's Config, Platform and Provider. It finds their optional abilities once, and
// converts between the contract's types and those of the rules.
package binding

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// maxObjects bounds Config.Objects, each of whose records names all the others.
const maxObjects = 64

// Binding is all that the engine knows of one router. An interface or a function is nil if neither side has that ability.
// A function is as package driver describes the method of its name.
type Binding[B any] struct {
	driver.Config
	driver.Traits
	Identity record.Identity
	// RecordedOnly is set if the Config was made from the records. Only the routes that they name are shifted.
	RecordedOnly bool

	Platform driver.Platform[B]
	Provider driver.Provider[B]
	// Proxy is the most that any object's could do. Limits is the part of it that the rules need.
	Proxy  driver.Proxy
	Limits pool.Limits

	Destinations []driver.Destinations[B]
	Naming       driver.Naming

	Validate       func(router.Traffic) error
	Derive         func(ctx context.Context, view driver.View[B], in diff.Ref, source, target driver.Target) (driver.Target, error)
	InUse          func(context.Context, driver.View[B], *driver.Object[B]) (bool, error)
	CheckAdditions func(context.Context, driver.View[B], driver.Additions[B]) error

	driver.Recogniser[B]
	driver.Templater[B]
	driver.StatusReporter[B]
	driver.Accompanier[B]
	driver.OmissionKeeper[B]
	driver.Prefilter[B]
	driver.Mesh[B]
	IdleCompanion func(B) B
	Predecessors  func(context.Context, driver.View[B], *driver.Object[B]) ([]diff.Ref, error)

	driver.ReadinessChecker
	driver.ServiceResolver[B]
	driver.OwnerProver
	driver.SharedPlatform
	driver.Auditor
	driver.OriginFinder
	driver.Index[B]
	// Pods is the ServiceResolver's, and is taken away from a router that only inspects.
	Pods func(context.Context, router.Probe, map[string]string, bool) ([]string, error)
}

// Bind refuses a Config that the two cannot serve. It does no I/O.
func Bind[B any](config driver.Config, platform driver.Platform[B], provider driver.Provider[B]) (b Binding[B], _ error) {
	if config.ProviderName == "" || platform == nil || provider == nil {
		return b, &router.Error{Kind: router.ErrInvalid, Message: "a router needs a ProviderName, a Platform and a Provider"}
	}
	name := cmp.Or(config.Settings.Name, config.ProviderName)
	b = Binding[B]{
		Config: config, Traits: platform.Traits(), Platform: platform, Provider: provider, Proxy: provider.Proxy(),
		Identity: record.Identity{Owner: config.Owner, Router: name, Provider: config.ProviderName, ID: config.Owner.ClaimID(name)},
	}
	b.Limits = limitsOf(b.Proxy)
	b.bindProvider()
	b.Limits.NamesCompanions = b.NamesCompanions()
	b.bindPlatform()
	b.bindEither()
	return b, b.check()
}

func (c *Binding[B]) check() error {
	if err := c.Owner.Validate(); err != nil {
		return &router.Error{Kind: router.ErrInvalid, Field: "Owner", Cause: err}
	}
	switch {
	case c.Naming == nil && c.Proxy.Features&(router.OtherKinds|router.OtherNamespaces) != 0:
		return &router.Error{Kind: router.ErrInvalid, Message: "a provider that has other kinds or namespaces needs a Naming"}
	case len(c.Objects) > maxObjects:
		return &router.Error{Kind: router.ErrUnsupported, Message: fmt.Sprintf("%d route objects are configured, and the limit is %d", len(c.Objects), maxObjects)}
	}
	for i, selection := range c.Objects {
		var problem string
		switch {
		case selection.Ref.Name == "":
			problem = "its name is empty"
		case !c.WritesKind(selection.Ref.Kind) || !c.HoldsRoutes(selection.Ref.Kind):
			problem = "that kind holds no routes"
		case slices.ContainsFunc(c.Objects[:i], func(other driver.Selection) bool { return other.Ref == selection.Ref }):
			problem = "it is configured twice"
		case slices.Contains(selection.Routes, ""):
			problem = "a name in Routes is empty"
		case selection.Generate && c.Templater == nil:
			problem = "the provider has no templates"
		default:
			continue
		}
		return &router.Error{Kind: router.ErrInvalid, Object: selection.Ref, Message: problem}
	}
	return nil
}

// kind returns the zero Kind for one that the router does not write.
func (c *Binding[B]) kind(name string) driver.Kind {
	for _, kind := range c.Kinds {
		if kind.Name == name {
			return kind
		}
	}
	return driver.Kind{}
}

// Layer returns a kind's driver.Kind.Layer.
func (c *Binding[B]) Layer(kind string) int { return c.kind(kind).Layer }

// RefusesInUse returns a kind's driver.Kind.RefusesInUse.
func (c *Binding[B]) RefusesInUse(kind string) bool { return c.kind(kind).RefusesInUse }

// WritesKind is false of a kind that is only read.
func (c *Binding[B]) WritesKind(kind string) bool { return c.kind(kind).Name != "" }

// HoldsRoutes is also true of a kind that is only read.
func (c *Binding[B]) HoldsRoutes(kind string) bool { return c.Layer(kind) == 0 }

// CompanionsActAlone reports whether there are companions that take effect without being named.
func (c *Binding[B]) CompanionsActAlone() bool { return c.IdleCompanion != nil }

// NamesCompanions reports whether there are companions that routes refer to.
func (c *Binding[B]) NamesCompanions() bool { return c.Accompanier != nil && !c.CompanionsActAlone() }

// TimesSteps reports whether records say when their routes last changed.
func (c *Binding[B]) TimesSteps() bool {
	return c.Proxy.Steps == driver.StepsSettle || c.NamesCompanions()
}

// CompareRefs orders objects by kind, namespace and name.
func CompareRefs(a, b diff.Ref) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// CheckContext returns the error of a context that has ended, as a router.ErrRetry.
func CheckContext(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return &router.Error{Kind: router.ErrRetry, Cause: err}
	}
	return nil
}
