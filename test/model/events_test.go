package model

import (
	"context"
	"errors"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/router"
)

// Events of several steps, each with a promise of its own to check.

// settleOn reports whether a Traffic is Done with all well, so that an event starts from a known state.
func (m *machine) settleOn(t *rapid.T, want router.Traffic) bool {
	m.want = want
	result, err := m.settle(t)
	return !*gateOnly && err == nil && result.Reason == router.ReasonDone && !m.forgotten && m.allIsWell()
}

// blip takes stable's pods away for one call. Once they are back, no more requests may be lost than before.
func (m *machine) blip(t *rapid.T) {
	// In an outage a way out goes ahead, even to a Service that is gone.
	if _, err := m.settle(t); err != nil || *gateOnly || !m.mesh.hasService(m.want.Stable.Service) {
		return
	}
	before := m.lostShares(m.configured...)
	pods := slices.DeleteFunc(selected(map[string]string{"version": versionOf(m.want.Stable)}), func(p pod) bool { return m.dead[p] })
	var err error
	for _, alive := range []bool{false, true} {
		for _, p := range pods {
			m.setPod(p, alive)
		}
		_, err = m.apply(t)
	}
	for p, lost := range m.lostShares(m.configured...) {
		// A match may go during the blip, since dropping one is a way out.
		if err == nil && !m.noDivert && !p.mirrored && p.group == "" && lost > before[p]+1e-6 {
			t.Fatalf("after a blip, %v%% of %+v reaches no pods, up from %v%%\n%s", lost, p, before[p], m.mesh.dump())
		}
	}
}

// stallTheWatches goes on while the controller's cache hears of no change, not even of the controller's own.
func (m *machine) stallTheWatches(t *rapid.T) {
	if !m.settleOn(t, m.want) {
		return
	}
	m.mesh.stall(true)
	defer m.mesh.stall(false)
	if len(m.want.Canaries) != 1 || rapid.Bool().Draw(t, "any Traffic") {
		m.askAndSeeItThrough(t)
		return
	}
	// A step that leaves every backend in use may rest on the cache. One that takes stable's last requests may not.
	before := m.want.Canaries[0]
	for _, p := range selected(map[string]string{"version": versionOf(before.Backend())}) {
		m.setPod(p, false)
	}
	if before.Percent < 100 && before.MatchPercent == nil && m.want.Sticky == nil {
		m.want.Canaries = []router.Canary{before}
		m.want.Canaries[0].Percent = 100
		m.reconcile(t)
		m.reconcile(t)
	}
}

// writeSlowly has each write take longer than a wait.
func (m *machine) writeSlowly(t *rapid.T) {
	m.interfere = func(write bool) fault {
		if write {
			m.now = m.now.Add(router.DefaultSettle + time.Second)
		}
		return noFault
	}
	m.isSlow = true
	m.askAndSeeItThrough(t)
	m.interfere, m.isSlow = nil, false
}

// askForOverlap asks for a share for v2 beside the whole Service, which reaches v2's pods too.
func (m *machine) askForOverlap(t *rapid.T) {
	whole := router.Traffic{Stable: router.Backend{Service: "web"}}
	if m.origin != (destination{service: "web"}) || !m.settleOn(t, whole) {
		return
	}
	m.want.Canaries = []router.Canary{{Service: "v2", Percent: pick(t, "percent", 1.0, 50)}}
	if _, err := m.apply(t); !errors.Is(err, router.ErrInvalid) {
		t.Fatalf("stable reaches the canary's pods, and yet: %v\n%s", err, m.mesh.dump())
	}
	m.want = whole
	m.checkDone(t)
}

// askForNonsense makes one call with a Traffic that is refused.
func (m *machine) askForNonsense(t *rapid.T) {
	valid := m.want
	m.want = nonsense(m.drawTraffic(t))
	if _, err := m.apply(t); !errors.Is(err, router.ErrInvalid) {
		t.Fatalf("got %v", err)
	}
	m.want = valid
}

func nonsense(want router.Traffic) router.Traffic {
	if want.Canaries = slices.Clone(want.Canaries); len(want.Canaries) > 0 {
		want.Canaries[0].Percent = 120
	} else {
		want.Sticky = &router.Sticky{Cookie: "no spaces"}
	}
	return want
}

// editOurEntries has the user give a setting to the entries that we have added. It must outlast a change of weights.
func (m *machine) editOurEntries(t *rapid.T) {
	object := m.configured[0]
	if m.isGenerated(object) || !m.settleOn(t, m.want) || len(m.want.Canaries) == 0 || m.want.Canaries[0].Percent != 50 {
		return
	}
	edited := m.mesh.editAdded(object, m.routes[object])
	m.hasEditedEntries = true
	m.userActed()
	lower := m.want
	lower.Canaries = slices.Clone(lower.Canaries)
	lower.Canaries[0].Percent = 10
	if m.settleOn(t, lower) && m.mesh.countEdited(object) < edited {
		t.Fatalf("the user's edit of our entry is lost\n%s", m.mesh.dump())
	}
}

// takeOver starts from a Service that another controller has pinned to a revision's hash. The end of the
// sequence shows that the hash is not restored.
func (m *machine) takeOver(t *rapid.T) {
	if m.origin != (destination{service: "web"}) || !m.settleOn(t, router.Traffic{Stable: router.Backend{Service: "web"}}) {
		return
	}
	m.mesh.setHash(pick(t, "version", versions()...))
	m.userActed()
	if m.want = m.drawTrafficIn(t, byClone); !m.want.Stable.Pin || !m.settleOn(t, m.want) {
		m.mesh.setHash("") // It has not been taken over, so its controller ends its own release.
		m.userActed()
	}
}

// stuckMember is a member of a combination whose routes can be read, and not written.
type stuckMember struct {
	router.Router
	seen router.Observation
}

func (stuckMember) Apply(context.Context, router.Traffic, ...router.Option) (router.Result, error) {
	return router.Result{}, &router.Error{Kind: router.ErrRetry, Message: "its cluster takes no writes"}
}

func (stuckMember) Plan(context.Context, router.Traffic) (diff.Plan, error) { return nil, nil }

func (s stuckMember) Observe(context.Context) (router.Observation, error) { return s.seen, nil }

// combineWithAStuckMember goes on beside a member that stays where the router is now. The clones that it
// routes to must keep their pods, and a lower share must still take effect.
func (m *machine) combineWithAStuckMember(t *rapid.T) {
	if !m.settleOn(t, m.want) {
		return
	}
	own, earlier := m.mesh.router(0, m.config()), m.want
	seen, err := own.Observe(context.Background())
	both, combineErr := router.Combine(router.Member{Name: "stuck", Router: stuckMember{own, seen}}, router.Member{Name: "own", Router: own})
	if err = errors.Join(err, combineErr); err != nil {
		t.Fatal(err)
	}
	lowers := len(earlier.Canaries) > 0 && earlier.Canaries[0].Percent == 50 && rapid.Bool().Draw(t, "a lower share")
	if m.want.Canaries = slices.Clone(earlier.Canaries); lowers {
		m.want.Canaries[0].Percent = 10
	} else {
		m.want = m.drawTrafficIn(t, styleOf(earlier, m.style))
	}
	for range 3 {
		result, err := m.call(t, func(ctx context.Context) (router.Result, error) { return both.Apply(ctx, m.want) })
		if t.Logf("  Combine %s: %v (%d writes)", describe(m.want), err, len(result.Changes)); err == nil {
			t.Fatal("a member has failed, and there is no error")
		}
		m.now = m.now.Add(router.DefaultSettle)
	}
	for _, canary := range earlier.Canaries {
		if canary.CloneOf != "" && canary.Percent > 0 && !slices.Equal(m.mesh.podsOfService(canary.Service), selected(canary.Revision)) {
			t.Fatalf("%s has other pods, while a member still routes to it\n%s", canary.Service, m.mesh.dump())
		}
	}
	if lowers {
		m.checkShares(t, m.configured[0])
	}
}
