package router

import (
	"context"
	"time"

	"github.com/trafficshift/trafficshift/ownership"
)

// DefaultSettle is how long most proxies are given to learn of a change. Istio gets 15 seconds, and a cloud's load balancer 60.
const DefaultSettle = 5 * time.Second

// Settings are the options that every provider's Config has. The zero value is right for most.
type Settings struct {
	// Name tells apart the routers of one owner. It defaults to the provider's name. Two
	// routers of one name, in one cluster, would release each other's objects.
	Name string
	// Aliases are more Services whose routes count as leading to stable: routes name "web",
	// say, while traffic is to go to "web-primary".
	Aliases []string

	// Readiness replaces the provider's own. AssumeReady turns the guard off.
	Readiness Readiness
	// NoDivert leaves a share on a backend that has emptied.
	NoDivert bool
	// DivertOnlyToStable never gives a canary more than was asked for it. A canary that has emptied is
	// diverted to stable, and a stable that has emptied keeps its share.
	DivertOnlyToStable bool
	// Settle replaces the time that the proxy would be given: see DefaultSettle. A negative value means no wait.
	Settle time.Duration
	// Clock replaces the system's.
	Clock Clock

	// Adopt allows editing an object that exists under a name that we would generate. It is
	// then the user's: a template is not applied to it, and it is never deleted. On nginx it
	// also takes over a canary Ingress that another controller has left.
	Adopt bool
	// Ownership overrules the choice of strategy, within what is safe.
	Ownership ownership.Policy

	// CloneAnnotations has a clone also take annotations that publish its source, such as "prometheus.io/*". It takes
	// most others anyway. Each is a key, or the beginning of one and then "*". Those that allocate an address, a DNS
	// name or a certificate, and those by which a deployment tool tracks its objects, are never copied.
	CloneAnnotations []string

	// IgnorePolicies lists the policies that a generated route or a clone may go without: one as "Kind/name", all
	// of a kind as "Kind.group", or all as "*". Any other that attaches to the original by name refuses the shift.
	IgnorePolicies []string

	// Observer is told of every Apply and Finalize.
	Observer Observer
}

// Clock tells the time. The clocks of k8s.io/utils/clock satisfy it.
type Clock interface {
	Now() time.Time
}

// Readiness tells whether a backend can serve.
type Readiness interface {
	// Check must return an error, and never Empty, when it cannot find out.
	Check(ctx context.Context, probe Probe) (Health, error)
}

// Probe is a question to a Readiness.
type Probe struct {
	// Namespace is the backend's.
	Namespace string
	// Backend without a Revision stands for whatever its Service selects now. With one, it
	// stands for those pods; if Pin or CloneOf is set, the Service may not select them yet.
	Backend Backend
	// Percent is the share that is wanted for the backend, apart from matches and mirrors.
	Percent float64
	// Port is the Service's port that a route sends the requests to, or 0 if it names none.
	Port int32
}

// Health is the answer to a Probe.
type Health string

// The answers to a Probe.
const (
	// Ready backends may gain traffic.
	Ready Health = "Ready"
	// Limited backends serve what they have, but lack the capacity for more.
	Limited Health = "Limited"
	// Empty backends have no ready endpoint.
	Empty Health = "Empty"
	// Missing backends have no Service.
	Missing Health = "Missing"
	// Unknown backends have endpoints that cannot be seen. They hold nothing up.
	Unknown Health = "Unknown"
)

// ReadinessFunc is a function that is a Readiness.
type ReadinessFunc func(ctx context.Context, probe Probe) (Health, error)

// Check calls f.
func (f ReadinessFunc) Check(ctx context.Context, probe Probe) (Health, error) { return f(ctx, probe) }

// AssumeReady returns a Readiness that holds nothing up, for workloads that scale to zero.
func AssumeReady() Readiness {
	return ReadinessFunc(func(context.Context, Probe) (Health, error) { return Unknown, nil })
}

// Observer is a hook for metrics and Events.
type Observer interface {
	// Observe is called as Apply or Finalize returns, on its goroutine.
	Observe(ctx context.Context, event Event)
}

// ObserverFunc is a function that is an Observer.
type ObserverFunc func(ctx context.Context, event Event)

// Observe calls f.
func (f ObserverFunc) Observe(ctx context.Context, event Event) { f(ctx, event) }

// Event describes one call of Apply or Finalize.
type Event struct {
	Owner ownership.Owner
	// Router is Settings.Name, or its default.
	Router string
	// Want is nil for Finalize.
	Want   *Traffic
	Result Result
	Err    error
	// Routes are as Observe would report them now. After an error, and for Finalize, there are none.
	Routes []Route
	// Conflicts counts the times that the call had to read and build again.
	Conflicts int
	Duration  time.Duration
}
