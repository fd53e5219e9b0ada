package routertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// broken is a router of a Fake, with whichever parts a flaw replaces.
type broken struct {
	router.Router
	fake   *Fake
	config Config
	// rewrite changes a copy of each Traffic.
	rewrite func(want *router.Traffic)
	// around wraps each Apply and Finalize.
	around func(final bool, next func() (router.Result, error)) (router.Result, error)
	noPlan bool
	// refusesCopies is how it keeps a policy in force.
	refusesCopies bool
	// annotations are a clone's, and sweepKeeps is set if a sweep heeds Keep.
	annotations map[string]string
	sweepKeeps  bool
	// needs are the destinations without which its proxy fails every request.
	needs []string
}

func (b *broken) Apply(ctx context.Context, want router.Traffic, opts ...router.Option) (router.Result, error) {
	want, _, err := diff.Build(want, func(copied *router.Traffic) error { b.rewrite(copied); return nil })
	if err = cmp.Or(err, b.refusal(want)); err != nil {
		return router.Result{}, err
	}
	return b.around(false, func() (router.Result, error) { return b.Router.Apply(ctx, want, opts...) })
}

func (b *broken) Finalize(ctx context.Context, opts ...router.Option) (router.Result, error) {
	return b.around(true, func() (router.Result, error) { return b.Router.Finalize(ctx, opts...) })
}

func (b *broken) Plan(ctx context.Context, want router.Traffic) (diff.Plan, error) {
	if b.noPlan {
		return nil, nil
	}
	if err := b.refusal(want); err != nil {
		return nil, err
	}
	return b.Router.Plan(ctx, want)
}

func (b *broken) PlanFinalize(ctx context.Context, opts ...router.Option) (diff.Plan, error) {
	if b.noPlan {
		return nil, nil
	}
	return router.PlanFinalize(ctx, b.Router, opts...)
}

func (b *broken) refusal(want router.Traffic) error {
	needsCopy := func(c router.Canary) bool {
		return len(c.Match) > 0 || c.Mirror != nil || !c.RequestHeaders.IsZero() || want.Sticky != nil
	}
	if b.refusesCopies && slices.ContainsFunc(want.Canaries, needsCopy) {
		return &router.Error{Kind: router.ErrUnsupported}
	}
	return nil
}

func ignoresPolicies(b *broken) { b.refusesCopies = false }

func (b *broken) table() *object { return b.fake.objects[tableRef()] }

// after has f called as each Apply and Finalize returns.
func (b *broken) after(f func(final bool, result *router.Result, err *error)) {
	b.around = func(final bool, next func() (router.Result, error)) (router.Result, error) {
		result, err := next()
		f(final, &result, &err)
		return result, err
	}
}

func eachCanary(edit func(*router.Canary)) func(*broken) {
	return func(b *broken) {
		b.rewrite = func(want *router.Traffic) {
			for i := range want.Canaries {
				edit(&want.Canaries[i])
			}
		}
	}
}

func eachCopy(edit func(*rule)) func(*broken) {
	return func(b *broken) {
		b.after(func(bool, *router.Result, *error) {
			b.fake.editRules(func(rules []rule) []rule {
				for i := range rules {
					if len(rules[i].When) > 0 {
						edit(&rules[i])
					}
				}
				return rules
			})
		})
	}
}

func rewritesEveryTime(b *broken) {
	b.after(func(_ bool, _ *router.Result, err *error) { *err = errors.Join(*err, b.config.BeforeWrite()) })
}

func restoresASnapshot(b *broken) {
	snapshot := *b.table()
	b.after(func(final bool, result *router.Result, _ *error) {
		if final && result.Done {
			b.fake.put(snapshot)
		}
	})
}

func deletesEveryClone(b *broken) {
	b.after(func(final bool, result *router.Result, _ *error) {
		if final && len(result.Changes) > 0 {
			maps.DeleteFunc(b.fake.objects, func(ref diff.Ref, _ *object) bool { return ref.Kind == kindClone })
		}
	})
}

func deletesWhileDraining(b *broken) {
	b.after(func(_ bool, result *router.Result, _ *error) {
		if result.Reason == router.ReasonDraining && result.Backend.Service == "clone" {
			delete(b.fake.objects, diff.Ref{Kind: kindClone, Name: "clone"})
		}
	})
}

func assumesReady(b *broken) { b.config.Settings.Readiness = router.AssumeReady() }

func swallows(kind error) func(*broken) {
	return func(b *broken) {
		b.after(func(_ bool, result *router.Result, err *error) {
			if errors.Is(*err, kind) {
				*result, *err = router.Result{Done: true, Settled: true}, nil
			}
		})
	}
}

func doneWhileDraining(b *broken) {
	b.after(func(_ bool, result *router.Result, _ *error) {
		if result.Reason == router.ReasonDraining {
			result.Done, result.Settled = true, true
		}
	})
}

func finalizesFromMemory(b *broken) {
	applied := false
	b.around = func(final bool, next func() (router.Result, error)) (router.Result, error) {
		if applied = applied || !final; !applied {
			return router.Result{Done: true, Settled: true}, nil
		}
		return next()
	}
}

func dropsUnreadableRecords(b *broken) {
	b.around = func(_ bool, next func() (router.Result, error)) (router.Result, error) {
		if result, err := next(); !errors.Is(err, router.ErrRecord) {
			return result, err
		}
		table := *b.table()
		table.Marks = ownership.Marks{}
		b.fake.put(table)
		return next()
	}
}

func ignoresVersions(b *broken) {
	announce := b.config.BeforeWrite
	b.config.BeforeWrite = func() error {
		read := b.table()
		defer func() { b.fake.objects[read.Ref] = read }()
		return announce()
	}
}

func waitsForTheLatestTime(b *broken) {
	var latest time.Time
	b.after(func(_ bool, result *router.Result, _ *error) {
		if now := b.config.Settings.Clock.Now(); now.Before(latest) {
			*result = router.Result{Reason: router.ReasonDraining, Message: "Waiting.", RequeueAfter: latest.Sub(now)}
		} else {
			latest = now
		}
	})
}

func stopsAtAnError(b *broken) {
	b.around = func(_ bool, next func() (router.Result, error)) (router.Result, error) {
		if _, err := b.Router.Plan(context.Background(), only("v1")); err != nil {
			return router.Result{}, err
		}
		return next()
	}
}

func readsTextAsRegex(c *router.Canary) {
	for _, match := range c.Match {
		for name, test := range match.Headers {
			if test.Exact != "" {
				match.Headers[name] = router.StringMatch{Regex: test.Exact}
			}
		}
	}
}

func TestSuiteCatchesBrokenRouters(t *testing.T) {
	caught := map[string]bool{}
	for _, c := range []struct {
		scenario, name string
		flaw           func(*broken)
		complaint      string
	}{
		{"WholeStateFirst/SecondApply", "rewrites every time", rewritesEveryTime, "a second Apply made 1 writes"},
		{"WholeStateFirst/LateError", "writes before it fails", rewritesEveryTime, "must be refused made 1 writes"},
		{"WholeStateFirst/Plan", "plans nothing", func(b *broken) { b.noPlan = true }, "Plan lists []"},
		{"WholeStateFirst/PlanFinalize", "plans nothing", func(b *broken) { b.noPlan = true }, "PlanFinalize lists []"},
		{"DeleteOnlyWhatWeCreated/KeepingSweep", "ignores Keep", func(b *broken) { b.sweepKeeps = false }, `want "v2=100"`},
		{"NoShareOnAnEmptyBackend/StableOnly", "diverts anywhere", func(b *broken) { b.config.Settings.DivertOnlyToStable = false }, `want "v1=99 v2=1"`},
		{"DoneIsTrue/OtherKinds", "drops the kind", eachCanary(func(c *router.Canary) { c.Kind = "" }), "in the same terms"},
		{"DoneIsTrue/OtherNamespaces", "drops the namespace", eachCanary(func(c *router.Canary) { c.Namespace = "" }), "in the same terms"},
		{"DoneIsTrue/Host", "drops the Host", eachCanary(func(c *router.Canary) { c.RequestHeaders.Set = nil }), "at the canary alone"},
		{"DoneIsTrue/CookieAttributes", "drops the Domain", func(b *broken) { b.rewrite = func(want *router.Traffic) { want.Sticky.Domain = "" } }, "lacks Domain"},
		{"GuardsStay/CloneAnnotations", "copies a DNS name", func(b *broken) { b.annotations["external-dns.alpha.kubernetes.io/hostname"] = "https" }, "should be false"},
		{"OnlyOurEdits/UserEdits", "restores a snapshot", restoresASnapshot, "after Finalize, RouteTable routes differs"},
		{"OnlyOurEdits/UserEdits", "shifts every route", func(b *broken) { b.config.Routes = nil }, "Path:/lookalike"},
		{"DeleteOnlyWhatWeCreated/Alone", "takes any owner for its own", func(b *broken) { b.config.Owner = ownerNamed("a") }, "an owner with no claim made"},
		{"DeleteOnlyWhatWeCreated/Shared", "deletes every clone", deletesEveryClone, "another owner still has clone"},
		{"DeleteOnlyWhatWeCreated/UserRoute", "deletes every clone", deletesEveryClone, "missing:clone"},
		{"EveryStateServes/Rollout", "does not settle", func(b *broken) { b.config.Settings.Settle = -1 }, "want at least 8s"},
		{"EveryStateServes/Rollout", "deletes while draining", deletesWhileDraining, "clone was removed 0s after"},
		{"EveryStateServes/Subsets", "settles too briefly", func(b *broken) { b.config.Settings.Settle = 0 }, "got traffic 5s after it was made"},
		{"EveryStateServes/Pin", "assumes readiness", assumesReady, "was aimed at v2, which has no pods"},
		{"GuardsStay/Policy", "copies a route that has a policy", ignoresPolicies, "escapes the route's policy"},
		{"TheWayOutIsOpen/Wait", "cannot see that stable is empty", assumesReady, `want "v2=100"`},
		{"TheWayOutIsOpen/Clock", "waits for a time that is ahead", waitsForTheLatestTime, "an abort still waits"},
		{"TheWayOutIsOpen/Error", "stops at the first error", stopsAtAnError, `want "v1=100"`},
		{"NoShareOnAnEmptyBackend/Gain", "assumes readiness", assumesReady, "moved to v2, which has no pods"},
		{"NoShareOnAnEmptyBackend/Divert", "does not divert", func(b *broken) { b.config.Settings.NoDivert = true }, `want "v2=100"`},
		{"NoShareOnAnEmptyBackend/NeverSeen", "assumes readiness", assumesReady, "held up with Unserved"},
		{"NoShareOnAnEmptyBackend/Idle", "leaves stable listed where that matters", func(b *broken) { b.needs = []string{"v1"} }, "without its pods every request fails"},
		{"NoShareOnAnEmptyBackend/Outage", "waits for stable", func(b *broken) {
			b.after(func(final bool, result *router.Result, _ *error) {
				if final && b.fake.health["v1"] == router.Empty {
					*result = router.Result{RequeueAfter: settle, Reason: router.ReasonNotReady, Message: "Stable is empty."}
				}
			})
		}, "never Done"},
		{"DoneIsTrue/NoRoute", "is Done with no route", swallows(router.ErrNoRoute), `of kind "no route"`},
		{"DoneIsTrue/Features", "skips mirrors", eachCanary(func(c *router.Canary) { c.Mirror = nil }), "want v2=40"},
		{"DoneIsTrue/Precision", "rounds", eachCanary(func(c *router.Canary) { c.Percent = math.Round(c.Percent) }), "v2=0.25"},
		{"DoneIsTrue/Drain", "is Done while draining", doneWhileDraining, "Apply is Done 0s after v1"},
		{"NothingInMemoryAlone/Kill", "finalizes from memory", finalizesFromMemory, "after a rollout that was killed"},
		{"NothingInMemoryAlone/NewerRecord", "drops unreadable records", dropsUnreadableRecords, `of kind "unreadable record"`},
		{"OthersWriteToo/Conflict", "ignores versions", ignoresVersions, "it was overwritten"},
		{"OthersWriteToo/Owners", "hides a rival", swallows(router.ErrOwned), `of kind "owned by someone else"`},
		{"AMatchNarrows/Header", "drops the source's match", eachCopy(func(r *rule) { r.Path = "/" }), "Path:/other"},
		{"AMatchNarrows/Header", "drops the source's timeout", eachCopy(func(r *rule) { r.Timeout = 0 }), "want the user's 7s"},
		{"AMatchNarrows/Path", "drops the source's match", eachCopy(func(r *rule) { r.Path = "/" }), "Path:/other"},
		{"TextStaysText/Matches", "reads text as a regex", eachCanary(readsTextAsRegex), `want "v2=100"`},
		{"TextStaysText/Edits", "does not escape", eachCanary(func(c *router.Canary) {
			for name, value := range c.RequestHeaders.Set {
				c.RequestHeaders.Set[name] = strings.ReplaceAll(value, "%%", "%")
			}
		}), `"100% of`},
	} {
		caught[c.scenario] = true
		t.Run(c.scenario+"/"+c.name, func(t *testing.T) {
			if got := complaint(t, c.scenario, flawed(func(*broken) {})); got != "" {
				t.Fatalf("with no flaw, the scenario fails: %s", got)
			}
			if got := complaint(t, c.scenario, flawed(c.flaw)); !strings.Contains(got, c.complaint) {
				t.Errorf("got complaint %q, want one that says %q", got, c.complaint)
			}
		})
	}
	for _, name := range slices.Sorted(maps.Keys(scenarios())) {
		if !caught[name] {
			t.Errorf("no broken router shows that %s can fail", name)
		}
	}
}

func TestEachLackedFeatureMustBeRefused(t *testing.T) {
	for lacked := router.HeaderMatch; lacked < router.Weights; lacked <<= 1 {
		harness := flawed(func(*broken) {})
		harness.Features = ^lacked
		if got := complaint(t, "DoneIsTrue/Features", harness); !strings.Contains(got, "want ErrUnsupported") {
			t.Errorf("a router accepts %s, which it is said to lack, and the complaint is %q", lacked, got)
		}
	}
}

func flawed(flaw func(*broken)) Harness {
	return Harness{Features: ^router.Feature(0), New: func(testing.TB) Mesh {
		fake := NewFake()
		mesh, hasPolicy := meshOf(fake), false
		mesh.AttachPolicy = func(string) error { hasPolicy = true; return nil }
		last := new(broken)
		mesh.Send = func(request Request) (Reply, error) {
			reply := fake.Send(request)
			reply.Needs = last.needs
			reply.HasPolicy = hasPolicy && len(fake.objects[tableRef()].Body.Routes) == 1 // No copy has the policy.
			return reply, nil
		}
		mesh.Annotate = func(string, map[string]string) error { return nil }
		mesh.Annotations = func(string) (map[string]string, error) { return last.annotations, nil }
		mesh.Sweep = func(sweep router.Sweep) ([]router.Swept, error) {
			sweep.Keep = last.sweepKeeps
			return fake.Sweep(context.Background(), sweep)
		}
		mesh.Router = func(config Config) (_ router.Router, err error) {
			b := &broken{
				fake: fake, config: config, rewrite: func(*router.Traffic) {}, refusesCopies: hasPolicy,
				annotations: map[string]string{"konghq.com/plugins": "https", "acme.io/unheard-of": "https", "prometheus.io/scrape": "https"}, sweepKeeps: true,
			}
			last = b
			b.after(func(bool, *router.Result, *error) {})
			flaw(b)
			b.Router, err = fake.Router(b.config)
			return b, err
		}
		return mesh
	}}
}

func scenarios() map[string]scenario {
	all := map[string]scenario{}
	for _, p := range promises() {
		for _, s := range p.scenarios {
			all[p.name+"/"+s.name] = s
		}
	}
	return all
}

// recorder keeps a scenario's failure from failing the test.
type recorder struct {
	testing.TB
	failure string
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

// complaint runs one scenario, and returns why it failed or "".
func complaint(t *testing.T, name string, harness Harness) string {
	r, over := &recorder{TB: t}, make(chan struct{})
	go func() {
		defer close(over)
		scenarios()[name].run(&trial{TB: r, harness: harness})
	}()
	<-over
	return r.failure
}
