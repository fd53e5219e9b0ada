package driver

import (
	"slices"
	"strconv"
	"strings"

	"github.com/trafficshift/trafficshift/router"
)

// NoWeight is the Weight of a target that has none written. It counts as 0, except on a route's only target
// under Weights.LoneTakesAll. Where the proxy has another default, report that number instead.
const NoWeight = -1

// Route is one route of an object, as Dialect.Routes fills it in.
type Route struct {
	// Name is the user's name for it, or empty. For a Copy it must begin with Copy.Name, which is
	// how the engine knows one. An API whose routes have no names must store it elsewhere.
	Name string
	// Section and Index say where it is, such as "http" and 2. Records store a digest of Section.
	Section string
	Index   int
	// Match is a digest of its conditions, which identifies a route that has no name. Records
	// store it, so it must not change between versions. Any hash of the conditions will do.
	Match uint64
	// Requests is optional. It is a digest like Match without the conditions that are there only for
	// precedence, and that add no request. It tells the engine that a Copy still takes what it took.
	Requests uint64
	// Alternatives counts its matches, if it can have several. A Copy repeats each, so this bounds the work.
	Alternatives int
	// Opaque is set for a route that carries bytes and not requests: only weights apply.
	Opaque bool
	// WhyNoTargets is optional. It tells the user what a route without Targets does, if they may have expected it to be shifted.
	WhyNoTargets string
	Targets      []Target
	Mirrors      []Mirror
	// InPlace is set while a Copy has been made on the route itself: see Edit.InPlace. It is that Copy's Name,
	// or that of another which the same router has made in this object.
	InPlace string
}

// String returns the route's name or, if it has none, its place.
func (r Route) String() string {
	if r.Name != "" {
		return r.Name
	}
	return r.Section + "[" + strconv.Itoa(r.Index) + "]"
}

// CopyPrefix begins the name of every Copy. A claim's ID, a hyphen and more follow it.
const CopyPrefix = "trafficshift-"

// CopiedBy returns the ID of the claim that generated a route, or "" if it is the user's.
func (r Route) CopiedBy() string {
	rest, reserved := strings.CutPrefix(r.Name, CopyPrefix)
	if id, _, complete := strings.Cut(rest, "-"); reserved && complete {
		return id
	}
	return ""
}

// Generated reports whether a route has the reserved name of a Copy.
func (r Route) Generated() bool { return r.CopiedBy() != "" }

// Target is one weighted destination of a route.
type Target struct {
	// Backend has a Revision only if the target is a subset. For anything but a Service of the
	// router's namespace, Service is a spelling that no such Service could have, such as
	// "web.other-namespace". Pin and CloneOf are never set.
	Backend router.Backend
	// Subset is the subset's name as the route writes it, or empty.
	Subset string
	// Weight is relative to the route's other targets. It is NoWeight if none is written.
	Weight int64
	// Undefined is set for a subset that does not exist.
	Undefined bool
	// Host is optional. It is the Host that the route gives this target's requests, if it sets one.
	Host string
	// PortName is optional. It is the port's name, where the route gives that and Backend.Port is 0. A New
	// target whose Port is 0 keeps the name.
	PortName string
	// Settings is optional. It is a digest of the target's fields other than where it leads and its weight, or
	// 0 if it has none. With it, the user's edit to a target that we added is kept. Records store it.
	Settings uint64
	// Required is set if the whole route fails while this target has no pods, whatever its weight. The Proxy needs IdleOmitted then.
	Required bool
	// ByCompanion is set for a target that is in one of View.Companions, and so is never the user's.
	ByCompanion bool
	// Omitted is for IdleOmitted. Render takes such a target out of the route and stores it elsewhere
	// in the object. Routes reports it in its former place, with this set and a Weight of 0.
	Omitted bool

	// Dialect.Routes fills in the fields above. The engine sets those below, for Render.

	// From is the index of the target in the source route that this one is, or is modelled on.
	From int
	// New means that the target keeps From's other fields, but leads to its own Backend.
	New bool
	// Unserved is set, in Edit.Targets, for a backend that has a share and no ready pod that can be seen.
	Unserved bool
	// RequestHeaders and ResponseHeaders are edits to add. Only a Copy's targets have them.
	RequestHeaders, ResponseHeaders router.HeaderEdits
}

// Mirror is a destination that gets copies of a route's requests.
type Mirror struct {
	Target  Target
	Percent float64
	// Added is set by Dialect.Routes for one that a router has added in place.
	Added bool
}

// Edit is what is to become of one route. Its copies are dropped and made afresh every time, and whatever was
// done in place before is undone first.
type Edit struct {
	// Route is as Dialect.Routes returned it for the object that Render is given.
	Route Route
	// Drop removes the route, which is an earlier copy. One that has no Edit stays as it is.
	Drop bool
	// Targets replace the route's. The user's come first, in their order.
	Targets []Target
	// Copies must take precedence over the route, and over each other in this order.
	Copies []Copy
}

// InPlace sets apart the Copy that is for all of the route's requests, if there is one. Make its mirrors, header
// edits and stickiness on the route itself, so that whatever attaches to the route by its name still applies.
// Its Targets are those of the Edit, one for one.
func (e Edit) InPlace() (own *Copy, others []Copy) {
	last := len(e.Copies) - 1
	if last < 0 || len(e.Copies[last].When) > 0 {
		return nil, e.Copies
	}
	forAll := e.Copies[last]
	own = &forAll
	weighted := own.Targets
	own.Targets = slices.Clone(e.Targets)
	for i, t := range own.Targets {
		if len(weighted) > 0 && weighted[0].From == t.From && weighted[0].Weight == t.Weight && weighted[0].Backend.Equal(t.Backend) {
			own.Targets[i], weighted = weighted[0], weighted[1:]
		}
	}
	return own, e.Copies[:last]
}

// Copy is a route to generate: its source, whole, with a condition ANDed in.
type Copy struct {
	// Name is the generated route's name. If it takes several, they add suffixes to it.
	Name string
	// When is met by a request that meets any entry. Header names are in lower case, and cookies have been
	// turned into a match on their header. The last Copy may have none: see Edit.InPlace.
	When    []router.Match
	Targets []Target
	// Mirrors are added to the source's own.
	Mirrors []Mirror
	// Sticky is set, with Proxy.NativeSticky, if the copy is to keep each visitor on one of its Targets.
	Sticky *router.Sticky
}

// Splice returns a section's items with edits made: dropped items are left out, and each
// other edited item is replaced by what render returns for it.
func Splice[T any](items []T, section string, edits []Edit, render func(item T, edit Edit) ([]T, error)) ([]T, error) {
	out := make([]T, 0, len(items))
	next := 0
	for _, edit := range edits {
		at := edit.Route.Index
		if edit.Route.Section != section || at < next || at >= len(items) {
			continue
		}
		out = append(out, items[next:at]...)
		next = at + 1
		if edit.Drop {
			continue
		}
		rendered, err := render(items[at], edit)
		if err != nil {
			return nil, err
		}
		out = append(out, rendered...)
	}
	return append(out, items[next:]...), nil
}
