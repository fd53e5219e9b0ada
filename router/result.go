package router

import (
	"time"

	"github.com/trafficshift/trafficshift/diff"
)

// Result is the outcome of Apply or Finalize.
type Result struct {
	// Done means that traffic is as asked, that a backend which lost its last traffic is safe to
	// scale down and, after a step or a promotion, that every backend which gets requests serves.
	Done bool
	// Settled means that nothing is left to write or wait out, although a share may have been
	// diverted from an empty backend. Done implies it.
	Settled bool
	// RequeueAfter is when to call again. It is above zero unless Done.
	RequeueAfter time.Duration
	// Reason and Message say why, and fit a status condition.
	Reason  Reason
	Message string
	// Backend is the one that Reason is about, if there is one.
	Backend Backend
	// Changes lists the writes that this call made.
	Changes diff.Plan
	// Drift lists what others had done to our work, as noticed by this call.
	Drift []Drift
	// Warnings lists what this call could not check, or would not advise.
	Warnings []Warning
}

// Reason is why a Result is what it is.
type Reason string

// ReasonDone means that there is nothing more to say.
const ReasonDone Reason = "Done"

// The reasons of a Result that is not Done. Only the first three are Settled.
const (
	// ReasonUnserved means that a share rests, as asked, on a backend with no ready endpoint: it was never
	// seen serving, or nothing serves. It is Done only if stable is kept and no canary is to get requests,
	// so that an abort ends and a workload may be scaled to zero.
	ReasonUnserved Reason = "Unserved"
	// ReasonDiverted means that a backend emptied, and others carry its share.
	ReasonDiverted Reason = "Diverted"
	// ReasonEmptied means that a backend emptied and keeps its share, because diverting is off
	// or because no backend that serves is wanted.
	ReasonEmptied Reason = "Emptied"
	// ReasonNotReady means that a backend must have ready pods before it gains traffic.
	ReasonNotReady Reason = "NotReady"
	// ReasonServiceMissing means that a backend's Service does not exist.
	ReasonServiceMissing Reason = "ServiceMissing"
	// ReasonSettling means that proxies are being given time to learn of a destination, or of a step.
	ReasonSettling Reason = "Settling"
	// ReasonDraining means that proxies are being given time to stop using a backend.
	ReasonDraining Reason = "Draining"
	// ReasonPending means that a gateway has not yet accepted the route as it is now.
	ReasonPending Reason = "Pending"
	// ReasonNoStatus means that a gateway has said nothing of the route.
	ReasonNoStatus Reason = "NoStatus"
)

// Drift is a change that someone else made to our work.
type Drift struct {
	Object  diff.Ref
	Message string
}

// Observation is what Observe found.
type Observation struct {
	// Asked is the Traffic of the last Apply, or nil if there is no record of one.
	Asked *Traffic
	// Routes are those of the configured objects, in their order.
	Routes []Route
	// Draining lists backends that proxies may still use although no route leads to them.
	Draining []Backend
}

// Route is what one live route does.
type Route struct {
	Object diff.Ref
	// Name is the route's own name or, if it has none, its place, such as "http[0]".
	Name string
	// Managed is set for a route that this router shifts or generated.
	Managed bool
	// Generated is set for a copy that this router made for a match or a sticky cookie.
	Generated bool
	// Shares add up to 100, unless there are none. Backends without traffic are left out.
	Shares  []Share
	Mirrors []Share
}

// Share is the part of a route's requests that a backend gets. The backend is given as the
// route addresses it, so it has a Revision only if it is a subset.
//
// While the router's last Traffic has a backend with a Kind or a Namespace, all are given in those terms.
// Otherwise one that is not a Service of the router's namespace has only Service, as the provider
// spells it, so that a caller who knows nothing of those fields cannot mistake it for one.
type Share struct {
	Backend Backend
	Percent float64
}
