package driver

import (
	"context"
	"time"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Config is what a caller has said of one router.
type Config struct {
	// ProviderName is such as "istio". Records store it, so it must never change.
	ProviderName string
	Owner        ownership.Owner
	// Namespace is that of the backends. Records store it, and a change is router.ErrInvalid.
	Namespace string
	Settings  router.Settings
	// Objects are the objects whose routes are shifted. With none, only destinations are kept.
	Objects []Selection
}

// Selection names an object whose routes are shifted.
type Selection struct {
	Ref diff.Ref
	// Routes limits the shift to these named routes.
	Routes []string
	// Generate has the object made by a Templater.
	Generate bool
}

// Provider says how routes are written for a proxy, and what that proxy can do.
type Provider[B any] interface {
	Dialect[B]
	// Proxy describes the most that any of its proxies can do. A Recogniser narrows that for each object.
	// It does no I/O.
	Proxy() Proxy
}

// Dialect reads and writes the routes in an object's content. Its methods do no I/O of their own: the View is all they see.
type Dialect[B any] interface {
	// Routes lists all routes of an object, generated ones too, in order, with Index counting from 0
	// in each Section. It is also given other people's objects, so it passes over what it does not
	// understand, and it is given the results of Templater.Template and Render, which have no Marks.
	// The engine does not change the result.
	Routes(ctx context.Context, view View[B], object *Object[B]) ([]Route, error)
	// Render returns the object's content with edits made, and all else as it was. The edits are in
	// order of Section and Index, one for each route that is managed or to be dropped, even if
	// nothing in it changes. Splice does the bookkeeping. Routes must read back from the result the
	// same targets with the same weights, or the next evaluation takes them for someone else's edit.
	Render(ctx context.Context, view View[B], object *Object[B], edits []Edit) (B, error)
}

// Proxy is what a proxy can do. Beside Features, the zero value fits most.
type Proxy struct {
	// Name is for people. It defaults to the provider's.
	Name string
	// Features are all that it has. A Traffic that needs another is router.ErrUnsupported, before any write.
	Features router.Feature
	Weights  Weights
	Matching Matching
	Idle     Idle
	Steps    Steps
	// Settle is how long it may take to learn of a change, if that is not router.DefaultSettle.
	Settle time.Duration
	// NativeSticky means that it has stickiness of its own, which arrives as Copy.Sticky. Otherwise router.Stickiness
	// arrives as matches on a cookie, and header edits that set it.
	NativeSticky bool
}

// Weights are the rules for a route's weights. A zero number means no limit.
type Weights struct {
	// PercentStep is the smallest share, if that is more than 0.01.
	PercentStep float64
	// Max bounds each weight of a route, and MaxTotal their sum.
	Max, MaxTotal int64
	// Total is the sum to write, for a proxy that rounds small weights. It must be a multiple of 10,000.
	Total int64
	// MaxTargets bounds the backends among which a route is split on the way to what was asked.
	// A Validator has to refuse a Traffic that asks for more.
	MaxTargets int
	// LoneTakesAll means that a route's only target gets all traffic, even at weight 0.
	LoneTakesAll bool
	// DistinctTargets means that a route may not name one destination twice.
	DistinctTargets bool
}

// Matching is how a proxy picks the route for a request.
type Matching struct {
	// FirstWins means that the routes of an object are tried in order. Otherwise the most specific one wins.
	FirstWins bool
	// PrefixBySegment means that the path prefix /api matches /api/v2, and not /apiv2.
	PrefixBySegment bool
}

// Idle says what becomes of a target that gets no requests.
type Idle int

const (
	// IdleListed leaves it in its route, at weight 0.
	IdleListed Idle = iota
	// IdleOmitted takes it out, for a proxy that fails a route which lists a backend without pods. See Target.Omitted.
	IdleOmitted
)

// Steps says when a change of weights may be reported Done.
type Steps int

const (
	// StepsAtOnce is for a proxy that applies it at once.
	StepsAtOnce Steps = iota
	// StepsSettle gives each change of a route Settings.Settle.
	StepsSettle
	// StepsReported is for a proxy that says when it has accepted one, to a StatusReporter. Backends drain from then on.
	StepsReported
)
