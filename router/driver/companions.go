package driver

import (
	"context"

	"github.com/trafficshift/trafficshift/diff"
)

// Accompanier is a Provider that needs a second object to say what a route object cannot. The routes refer to such
// companions, so the engine creates each and gives it time to settle first, and deletes it last.
type Accompanier[B any] interface {
	// Companions returns the objects that edits need, each whole and in the order of writing. It is given just what
	// Dialect.Render is, so the shares are those that are safe now. One that it no longer returns is deleted.
	// Dialect.Routes must report what an object and its View.Companions do together.
	Companions(ctx context.Context, view View[B], object *Object[B], edits []Edit) ([]Companion[B], error)
}

// StandaloneAccompanier is an Accompanier whose companions take effect although no route refers to them, as a canary
// Ingress does. Each is written after its route object.
type StandaloneAccompanier[B any] interface {
	Accompanier[B]
	// IdleCompanion returns a companion's content, changed so that it takes no request. That is written before it is
	// deleted, since a deletion may be refused or held up.
	IdleCompanion(body B) B
	// Predecessors returns the objects that another controller has made to do a companion's work for a route
	// object. With Settings.Adopt they are among View.Companions. They are made idle, and never deleted.
	Predecessors(ctx context.Context, view View[B], object *Object[B]) ([]diff.Ref, error)
}

// Companion is an object that the engine creates, keeps in step with the routes, and deletes.
type Companion[B any] struct {
	// Ref must come from View.CompanionRef.
	Ref  diff.Ref
	Body B
	// Introduces is set for a bridge whose backend the proxy does not know yet. The route object waits until that has settled.
	Introduces bool
}

// BridgeSuffix begins the suffix in the name of a bridge. That is a standalone companion which takes no request, and only keeps
// a backend known to the proxy while its route object changes. It is written first, and deleted once that change has settled.
const BridgeSuffix = "bridge-"
