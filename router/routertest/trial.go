package routertest

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// settle is longer than the default, so that a router which ignores the setting is noticed.
const settle = 8 * time.Second

// trial is one scenario's use of one Mesh.
type trial struct {
	testing.TB
	harness Harness
	mesh    Mesh
	clock   Clock
	// id is in every owner's UID, since meshes may be namespaces of one cluster.
	id string
	// empty holds the versions that have no pods.
	empty map[string]bool
	// settings and installation are those of the routers that are made from now on.
	settings     router.Settings
	installation string

	writes int
	// inspect, if set, is shown every state: it is called before each write and after each call.
	inspect func()
	// interfere, if set, is called before each write, and may fail it.
	interfere func() error
}

// start makes the Mesh, with routes in order of precedence.
func (t *trial) start(routes ...Route) {
	t.Helper()
	t.mesh, t.id, t.empty = t.harness.New(t.TB), rand.Text(), map[string]bool{}
	if m := t.mesh; m.Router == nil || m.AddRoute == nil || m.SetTimeout == nil || m.SetReady == nil ||
		m.EditRecords == nil || m.Send == nil || m.Destinations == nil || m.Objects == nil {
		t.Fatal("every field of a Mesh is required")
	}
	for _, r := range slices.Backward(routes) {
		t.must(t.mesh.AddRoute(r))
	}
}

// route returns a route that sends "/name" to one Service.
func route(name, service string) Route {
	return Route{Name: name, Path: "/" + name, To: map[string]int{service: 100}, Timeout: 7 * time.Second}
}

// get returns a request with headers, which are given as names and values in turn.
func get(path string, headers ...string) Request {
	request := Request{Method: http.MethodGet, Path: path, Headers: map[string]string{}}
	for pair := range slices.Chunk(headers, 2) {
		request.Headers[pair[0]] = pair[1]
	}
	return request
}

func (t *trial) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("the harness failed: %v", err)
	}
}

func (t *trial) lacks(features router.Feature) bool { return features&^t.harness.Features != 0 }

func (t *trial) setReady(version string, ready bool) {
	t.Helper()
	t.must(t.mesh.SetReady(version, ready))
	t.empty[version] = !ready
}

// router returns a new router of the named owner.
func (t *trial) router(owner string, routes ...string) router.Router {
	t.Helper()
	if len(routes) > 0 && t.harness.Unnamed {
		t.Skip("the rest of it selects routes by name, and Harness.Unnamed is set")
	}
	settings := t.settings
	settings.Clock, settings.Settle = &t.clock, settle
	r, err := t.mesh.Router(Config{
		Owner:  ownership.Owner{APIVersion: "acme.io/v1", Kind: "Rollout", Name: owner, UID: owner + "-" + t.id, Installation: t.installation},
		Routes: routes, Settings: settings,
		BeforeWrite: func() error {
			t.look()
			if t.interfere != nil {
				if err := t.interfere(); err != nil {
					return err
				}
			}
			t.writes++
			return nil
		},
	})
	t.must(err)
	return r
}

func (t *trial) look() {
	if t.inspect != nil {
		t.inspect()
	}
}

// call is one Apply or one Finalize.
type call func(context.Context) (router.Result, error)

func applying(r router.Router, want router.Traffic) call {
	return func(ctx context.Context) (router.Result, error) { return r.Apply(ctx, want) }
}

func finalizing(r router.Router) call {
	return func(ctx context.Context) (router.Result, error) { return r.Finalize(ctx) }
}

// once makes a call that must succeed, and checks what holds of every Result.
func (t *trial) once(c call) router.Result {
	t.Helper()
	result, err := c(t.Context())
	t.look()
	switch {
	case err != nil:
		t.Fatalf("the router failed: %v", err)
	case result.Done && !result.Settled:
		t.Fatalf("a result is Done and not Settled: %+v", result)
	case !result.Done && (result.RequeueAfter <= 0 || result.Reason == "" || result.Message == ""):
		t.Fatalf("a result that is not Done lacks RequeueAfter, Reason or Message: %+v", result)
	}
	return result
}

// repeat makes a call until it is Done or patience has passed. It calls a second before each wait
// is over, as a controller that is woken early does. The result has every call's Changes and Drift.
func (t *trial) repeat(c call, patience time.Duration) (total router.Result) {
	t.Helper()
	for end := t.clock.Now().Add(patience); ; {
		result := t.once(c)
		result.Changes, result.Drift = append(total.Changes, result.Changes...), append(total.Drift, result.Drift...)
		if total = result; result.Done || !t.clock.Now().Before(end) {
			return total
		}
		t.clock.Advance(min(result.RequeueAfter, settle-time.Second))
	}
}

func (t *trial) finish(c call) router.Result {
	t.Helper()
	result := t.repeat(c, 10*settle)
	if !result.Done {
		t.Fatalf("never Done: %s: %s", result.Reason, result.Message)
	}
	return result
}

func (t *trial) apply(r router.Router, want router.Traffic) router.Result {
	t.Helper()
	return t.finish(applying(r, want))
}

func (t *trial) finalize(r router.Router) {
	t.Helper()
	t.finish(finalizing(r))
}

// held checks that waiting does not get a Traffic Done, and that the result says why.
func (t *trial) held(r router.Router, want router.Traffic, reason router.Reason, service string) router.Result {
	t.Helper()
	result := t.repeat(applying(r, want), 4*settle)
	if result.Done || result.Reason != reason || result.Backend.Service != service {
		t.Fatalf("got Done=%v and reason %s for %q, want it held up with %s for %q", result.Done, result.Reason, result.Backend, reason, service)
	}
	return result
}

// offer applies a Traffic and reports true or, if the provider lacks what it needs, checks that
// it is refused.
func (t *trial) offer(r router.Router, want router.Traffic, needs router.Feature) bool {
	t.Helper()
	if !t.lacks(needs) {
		if err := r.Validate(want); err != nil {
			t.Fatalf("Validate refuses %s, which the provider is said to have: %v", needs, err)
		}
		t.apply(r, want)
		return true
	}
	if err := r.Validate(want); !errors.Is(err, router.ErrUnsupported) {
		t.Fatalf("Validate returns %v for %s, which the provider lacks; want ErrUnsupported", err, needs&^t.harness.Features)
	}
	t.refuses(applying(r, want), router.ErrUnsupported)
	return false
}

// refuses checks that a call fails in a given way, before any write.
func (t *trial) refuses(c call, kind error) router.Error {
	t.Helper()
	var failure *router.Error
	t.writesNothing("a call that must be refused", func() {
		t.Helper()
		result, err := c(t.Context())
		if !errors.Is(err, kind) || !errors.As(err, &failure) || result.Done {
			t.Fatalf("got Done=%v and error %v, want a *router.Error of kind %q", result.Done, err, kind)
		}
	})
	return *failure
}

func (t *trial) writesNothing(what string, f func()) {
	t.Helper()
	before, writes := t.objects(), t.writes
	f()
	if t.writes > writes {
		t.Fatalf("%s made %d writes, want none", what, t.writes-writes)
	}
	t.objectsAre("after "+what, before)
}

func (t *trial) objects() map[string]string {
	t.Helper()
	objects, err := t.mesh.Objects()
	t.must(err)
	return objects
}

func (t *trial) objectsAre(when string, want map[string]string) {
	t.Helper()
	got := t.objects()
	for _, name := range slices.Sorted(maps.Keys(got)) {
		if content, wanted := want[name]; !wanted {
			t.Fatalf("%s, %s is left over: %s", when, name, got[name])
		} else if got[name] != content {
			t.Fatalf("%s, %s differs:\n got %s\nwant %s", when, name, got[name], content)
		}
	}
	for name := range want {
		if _, exists := got[name]; !exists {
			t.Fatalf("%s, %s is gone", when, name)
		}
	}
}

func (t *trial) destinations() map[string]string {
	t.Helper()
	destinations, err := t.mesh.Destinations()
	t.must(err)
	return destinations
}

func (t *trial) send(request Request) Reply {
	t.Helper()
	reply, err := t.mesh.Send(request)
	t.must(err)
	return reply
}

// byVersion spells shares by the pods that get them, such as "v1=90 v2=10".
func (t *trial) byVersion(shares []Share) string {
	t.Helper()
	destinations := t.destinations()
	return spell(shares, func(name string) string {
		switch version, exists := destinations[name]; {
		case !exists:
			return "missing:" + name
		case version == "":
			return "all"
		default:
			return version
		}
	})
}

// sends checks which pods get a request.
func (t *trial) sends(request Request, want string) Reply {
	t.Helper()
	reply := t.send(request)
	if got := t.byVersion(reply.Shares); got != want {
		t.Fatalf("%+v goes to %q, want %q", request, got, want)
	}
	return reply
}

func (t *trial) timeoutIs(request Request, want time.Duration) {
	t.Helper()
	if got := t.send(request).Timeout; got != want {
		t.Fatalf("%+v has timeout %v, want the user's %v", request, got, want)
	}
}
