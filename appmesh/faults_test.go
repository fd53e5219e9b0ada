package appmesh_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/appmesh"

	"github.com/trafficshift/trafficshift/appmesh/appmeshtest"
	"github.com/trafficshift/trafficshift/router"
)

// failure is one way for a request to fail.
type failure struct {
	name   string
	fault  appmeshtest.Fault
	cancel bool
	// writesOnly is set where a read cannot fail in that way, or not differently from the first.
	writesOnly bool
}

var failures = []failure{
	{name: "an error before it lands", fault: appmeshtest.Fault{Code: "InternalServerErrorException"}},
	{name: "throttling", fault: appmeshtest.Fault{Code: "TooManyRequestsException"}},
	{name: "a cancelled context", cancel: true},
	{name: "a lost reply", fault: appmeshtest.Fault{Code: "ServiceUnavailableException", Applied: true}, writesOnly: true},
	{name: "a conflict", fault: appmeshtest.Fault{Code: "ConflictException"}, writesOnly: true},
}

// journal keeps the requests that wrote, so that a state can be rebuilt without the SDK's cost.
type journal struct {
	next   sdk.HTTPClient
	writes []func(http.Handler)
}

func (j *journal) Do(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet {
		return j.next.Do(r)
	}
	var body []byte
	if r.Body != nil {
		var err error
		if body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
	}
	again := func(ctx context.Context) *http.Request {
		copied := r.Clone(ctx)
		copied.Body = io.NopCloser(bytes.NewReader(body))
		return copied
	}
	j.writes = append(j.writes, func(h http.Handler) { h.ServeHTTP(httptest.NewRecorder(), again(context.Background())) })
	return j.next.Do(again(r.Context()))
}

// moment is one call of an undisturbed rollout, and the state that it starts from.
type moment struct {
	stage    int
	now      time.Time
	history  []func(http.Handler)
	requests []appmeshtest.Call
}

// trial is a rollout, and what an undisturbed run of it does.
type trial struct {
	rollout
	moments []moment
	// ends has the state after each stage, and routing where the probes go before and after each.
	ends    []map[string]string
	routing [][][]string
}

var probes = []request{get("/"), get("/api"), get("/", "version", "canary"), get("/api", "version", "canary")}

func newTrial(t *testing.T, r rollout) *trial {
	tr, w, j := &trial{rollout: r}, emptyWorld(t), new(journal)
	w.client = w.Client(account, func(o *sdk.Options) { j.next, o.HTTPClient = o.HTTPClient, j })
	r.setup(w)
	for stage := range r.stages() {
		seen := make([][]string, len(probes))
		look := func(appmeshtest.Call) {
			for i, probe := range probes {
				seen[i] = append(seen[i], w.where("web", probe))
			}
		}
		look(appmeshtest.Call{})
		w.AfterWrite(look)
		for result := (router.Result{}); !result.Done; w.clock.now = w.clock.now.Add(result.RequeueAfter) {
			m := moment{stage: stage, now: w.clock.now, history: slices.Clip(j.writes)}
			var err error
			m.requests = w.during(func() { result, err = r.call(t.Context(), w, stage) })
			if tr.moments = append(tr.moments, m); err != nil || len(tr.moments) > 100 {
				t.Fatalf("stage %d: %+v, %v", stage, result, err)
			}
		}
		tr.ends, tr.routing = append(tr.ends, w.state()), append(tr.routing, seen)
	}
	return tr
}

// disturbed is a world in which one request fails.
type disturbed struct {
	*world
	*trial
	stage int
	// anyStage is set once stages have been skipped.
	anyStage bool
	label    string
	// used is when each node last stopped, or was last seen, getting requests.
	used map[string]time.Time
}

func (tr *trial) resume(t *testing.T, m moment) *disturbed {
	d := &disturbed{world: emptyWorld(t), trial: tr, stage: m.stage, used: map[string]time.Time{}}
	for _, write := range m.history {
		write(d.Server)
	}
	d.clock.now = m.now
	d.client = d.Client(account, func(o *sdk.Options) { o.Retryer = aws.NopRetryer{} })
	d.AfterWrite(d.checkServes)
	return d
}

// checkServes demands that, while the virtual service exists, each probe goes somewhere that it
// also goes during this stage of an undisturbed run.
func (d *disturbed) checkServes(call appmeshtest.Call) {
	if len(d.named("virtualService")) == 0 {
		return
	}
	for i, probe := range probes {
		_, _, err := d.Resolve(mesh, "web", probe)
		got, known := d.where("web", probe), false
		for stage, seen := range d.routing {
			known = known || (d.anyStage || stage == d.stage) && slices.Contains(seen[i], got)
		}
		if err != nil || !known {
			d.Fatalf("%s: after %s %s, %+v goes to %s", d.label, call.Operation, call.Name, probe, got)
		}
	}
}

func (d *disturbed) carriers() map[string]bool {
	nodes := map[string]bool{}
	for _, probe := range probes {
		_, targets, _ := d.Resolve(mesh, "web", probe)
		for _, target := range targets {
			nodes[target.Node] = true
		}
	}
	return nodes
}

// finish restarts after a long pause, and runs the rest of the rollout.
func (d *disturbed) finish() {
	d.clock.now = d.clock.now.Add(time.Minute)
	for calls := 0; d.stage < d.stages(); calls++ {
		for node := range d.carriers() {
			d.used[node] = d.clock.now
		}
		result, err := d.call(d.Context(), d.world, d.stage)
		if err != nil || len(result.Drift) > 0 || calls > 2*len(d.moments) {
			d.Fatalf("%s: stage %d goes on with %+v, %v", d.label, d.stage, result, err)
		}
		if d.clock.now = d.clock.now.Add(result.RequeueAfter); result.Done {
			d.checkEnd()
			d.stage++
		}
	}
}

// abandon finalizes at once, as when the owner is deleted while its controller is down.
func (d *disturbed) abandon() {
	d.stage, d.anyStage = len(d.steps), true
	d.finish()
}

var chunk = regexp.MustCompile(`,?"trafficshift\.dev/\w+\.\d+":"[^"]*"`)

func (d *disturbed) checkEnd() {
	got, want := d.state(), maps.Clone(d.ends[d.stage])
	if d.stage < len(d.steps) {
		// Records hold times, so until they are gone only their labels are compared.
		for _, state := range []map[string]string{got, want} {
			for name, text := range state {
				state[name] = chunk.ReplaceAllString(text, "")
			}
		}
	}
	if !maps.Equal(got, want) {
		equal(d.T, got, want)
		d.Fatalf("%s: stage %d ends differently", d.label, d.stage)
	}
	carriers := d.carriers()
	for node, last := range d.used {
		if !carriers[node] && d.clock.now.Sub(last) < router.DefaultSettle {
			d.Fatalf("%s: stage %d is Done before %s has drained", d.label, d.stage, node)
		}
	}
}

// fail makes one call, whose request number n fails.
func (d *disturbed) fail(n int, f failure) {
	ctx, cancel := context.WithCancel(d.Context())
	defer cancel()
	seen := 0
	d.Intercept(func(appmeshtest.Call) appmeshtest.Fault {
		if seen++; seen != n+1 {
			return appmeshtest.Fault{}
		}
		if f.cancel {
			cancel()
		}
		return f.fault
	})
	result, err := d.call(ctx, d.world, d.stage)
	d.Intercept(nil)
	if seen <= n {
		d.Fatalf("%s: the request was never made", d.label)
	}
	if f.fault.Code == "ConflictException" {
		d.ok(result, err)
	} else if wantError(d.T, err, router.ErrRetry); result.Done {
		d.Fatalf("%s: Done, with an error", d.label)
	}
}

func TestRolloutSurvivesTheFailureOfEveryRequest(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs a rollout for each request")
	}
	for name, r := range rollouts() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t, r)
			requests, points := 0, 0
			// A router keeps nothing in memory, so faults that leave the same state go on alike.
			continued := map[string]bool{}
			for i, m := range tr.moments {
				for n, request := range m.requests {
					requests++
					for _, f := range failures {
						if f.writesOnly && !request.Write {
							continue
						}
						points++
						d := tr.resume(t, m)
						d.label = fmt.Sprintf("call %d, request %d (%s %s), %s", i, n, request.Operation, request.Name, f.name)
						d.fail(n, f)
						if state := fmt.Sprint(i, d.state()); !continued[state] {
							continued[state] = true
							d.finish()
							again := tr.resume(t, m)
							again.label = d.label + ", then Finalize"
							again.fail(n, f)
							again.abandon()
						}
					}
				}
			}
			t.Logf("%d fault points in %d requests; %d distinct states run to the end", points, requests, len(continued))
		})
	}
}
