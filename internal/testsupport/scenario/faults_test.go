package scenario

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// script is a rollout, which Finalize ends.
type script struct {
	name   string
	router func(*World) router.Router
	setup  func(*World)
	steps  []router.Traffic
}

func scripts() []script {
	steps := func(split func(string, string, float64, ...router.Match) router.Traffic) []router.Traffic {
		return []router.Traffic{split("v1", "v2", 10, toCanary()), split("v1", "v2", 50), split("v1", "old", 20), split("old", "", 0)}
	}
	return []script{
		{"Istio subsets", func(w *World) router.Router { return w.Istio() }, func(w *World) { plain(w, Meshes()[0], "shared") }, steps(Subsets)},
		{"Istio generated", func(w *World) router.Router { return w.Istio(w.Template(bareTemplate)) }, (*World).CreateOwner, steps(Subsets)},
		{"Gateway API clones", func(w *World) router.Router { return w.Gateway() }, func(w *World) { plain(w, Meshes()[1], "shared") }, steps(Clones)},
	}
}

// ingressScripts go through every kind of companion, and through 100%, at which stable is taken out.
func ingressScripts() []script {
	steps := func() []router.Traffic {
		return []router.Traffic{Clones("v1", "v2", 10, toCanary()), Clones("v1", "v2", 50), Clones("v1", "old", 100), Clones("old", "", 0)}
	}
	onTraefik := steps()
	onTraefik[1].Sticky, onTraefik[1].Canaries[0].Mirror = &router.Sticky{Cookie: "side"}, &router.Mirror{Percent: 10}
	onTraefik[2].Canaries[0].RequestHeaders.Set = map[string]string{"a": "b"}
	return []script{
		{"nginx clones", func(w *World) router.Router { return w.Router(Nginx()) }, func(w *World) { w.Create(Ingress("web", "", "shop/=shared")) }, steps()},
		{"Traefik clones", func(w *World) router.Router { return w.Router(Traefik()) }, func(w *World) {
			w.Create(IngressRoute("web", TraefikRoute(`Host("shop")`, 0, "shared")))
		}, onTraefik},
	}
}

type send = func() (*http.Response, error)

// fault is one way for a request to go wrong.
type fault struct {
	name       string
	writesOnly bool
	strike     func(w *World, cancel func(), send send) (*http.Response, error)
}

// answer is a Status that the server never sent.
type answer struct {
	code   int
	reason string
}

func (a answer) give(*World, func(), send) (*http.Response, error) {
	return &http.Response{
		StatusCode: a.code, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(strings.NewReader(`{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"` + a.reason + `"}`)),
	}, nil
}

const staleCache = "stale cache"

func faults() []fault {
	return []fault{
		{"error", false, answer{http.StatusInternalServerError, "InternalError"}.give},
		{"throttling", false, answer{http.StatusTooManyRequests, "TooManyRequests"}.give},
		{"conflict", true, answer{http.StatusConflict, "Conflict"}.give},
		{"lost reply", true, func(_ *World, _ func(), send send) (*http.Response, error) {
			response, err := send()
			if err == nil {
				err = response.Body.Close()
			}
			return nil, errors.Join(err, errors.New("the reply is lost"))
		}},
		{"cancelled context", false, func(_ *World, cancel func(), send send) (*http.Response, error) {
			cancel()
			return send()
		}},
		{staleCache, true, func(w *World, _ func(), send send) (*http.Response, error) {
			w.Server.Cache().Freeze()
			return send()
		}},
	}
}

// checkpoint is all that one step leaves for the next. Routers keep nothing in memory.
type checkpoint struct {
	objects string
	elapsed time.Duration
}

func save(w *World) checkpoint {
	var objects []kube.Tree
	for _, kind := range append([]string{"Rollout", "Service", "DestinationRule", "VirtualService", "HTTPRoute"}, ingressKinds()...) {
		for _, object := range w.List(kind) {
			for _, field := range []string{"resourceVersion", "generation", "creationTimestamp"} {
				delete(jsontree.Map(object, "metadata"), field)
			}
			objects = append(objects, object)
		}
	}
	text, err := json.Marshal(kube.Tree{"apiVersion": "v1", "kind": "List", "items": objects})
	w.Must(err)
	return checkpoint{string(text), time.Duration(w.elapsed.Load())}
}

func restore(t *testing.T, c checkpoint) *World {
	w := NewWorld(t, InMemory(), "faults")
	for _, service := range w.List("Service") {
		w.Server.Delete("Service", w.Namespace, jsontree.String(service, "metadata", "name"))
	}
	w.Create(c.objects)
	w.Advance(c.elapsed)
	if owner := w.Get("Rollout", "web"); owner != nil {
		w.Owner.UID = jsontree.String(owner, "metadata", "uid")
	}
	return w
}

// play runs one step until it is Done, with a fault at each request numbered in at. After an error, and
// now and then besides, a brand-new process carries on. It returns the method of each request.
func (s script) play(w *World, step int, f fault, at ...int) (methods []string) {
	restart := func() {
		if f.name == staleCache {
			w.Restart(kube.WithCache(w.Server.Cache()))
		} else {
			w.Restart()
		}
	}
	restart()
	cancel := func() {}
	w.Fault = func(request *http.Request, send send) (*http.Response, error) {
		if methods = append(methods, request.Method); slices.Contains(at, len(methods)-1) {
			return f.strike(w, cancel, send)
		}
		return send()
	}
	for calls := 0; ; calls++ {
		var ctx context.Context
		var result router.Result
		var err error
		if ctx, cancel = context.WithCancel(w.Context()); step < len(s.steps) {
			result, err = s.router(w).Apply(ctx, s.steps[step])
		} else {
			result, err = s.router(w).Finalize(ctx)
		}
		cancel()
		w.Check(calls < 10+2*len(at) && (err == nil || errors.Is(err, router.ErrRetry)), "%s at request %d of step %d: %v, %+v", f.name, at, step, err, result)
		if result.Done {
			return methods
		}
		if err != nil || calls%2 == 1 {
			restart()
		}
		if result.Reason == router.ReasonNotReady {
			w.Server.Cache().Thaw() // only the cache can tell of new endpoints
		}
		w.Advance(result.RequeueAfter)
	}
}

var pairs = flag.Bool("pairs", false, "follow each failed write with the failure of each later one")

// faultPoints returns the requests to fail in one step: each that the fault can strike and, with
// -pairs, each write together with each that is made after it has failed.
func (s script) faultPoints(t *testing.T, start checkpoint, step int, f fault) (points [][]int) {
	for first, method := range s.play(restore(t, start), step, f, -1) {
		isWrite := method != http.MethodGet
		if isWrite || !f.writesOnly {
			points = append(points, []int{first})
		}
		if !isWrite || !*pairs {
			continue
		}
		for second, method := range s.play(restore(t, start), step, f, first) {
			if second > first && method != http.MethodGet {
				points = append(points, []int{first, second})
			}
		}
	}
	return points
}

func TestEveryRequestFailsInTurn(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs a rollout for each request")
	}
	for _, s := range append(scripts(), ingressScripts()...) {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			w := NewWorld(t, InMemory(), "faults")
			s.setup(w)
			before := w.Snapshot()
			var starts []checkpoint
			var ends []string
			for step := range len(s.steps) + 1 {
				starts = append(starts, save(w))
				s.play(w, step, fault{}, -1)
				ends = append(ends, w.Snapshot())
			}
			w.Check(w.Snapshot() == before, "something leaks:\n%s", w.Snapshot())

			points, finished := 0, make([]map[checkpoint]bool, len(starts))
			for step := range finished {
				finished[step] = map[checkpoint]bool{}
			}
			for step, start := range starts {
				for _, f := range faults() {
					for _, at := range s.faultPoints(t, start, step, f) {
						points++
						w := restore(t, start)
						s.play(w, step, f, at...)
						// From a state that was met before, the rest is known to end well.
						for next := step; next < len(starts) && !finished[next][save(w)]; next++ {
							finished[next][save(w)] = true
							w.Check(w.Snapshot() == ends[next], "%s at request %d of step %d: step %d ends in\n%s\nwant\n%s", f.name, at, step, next, w.Snapshot(), ends[next])
							if next+1 < len(starts) {
								s.play(w, next+1, fault{}, -1)
							}
						}
					}
				}
			}
			t.Logf("%d fault points", points)
		})
	}
}
