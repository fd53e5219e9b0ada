package model

import (
	"context"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/trafficshift/trafficshift/router"
)

// What the controller does.

// call makes one call under the watchdog.
func (m *machine) call(t *rapid.T, do func(context.Context) (router.Result, error)) (router.Result, error) {
	m.calls++
	m.total.calls++
	m.writesBeforeCall = m.writes
	result, err := do(context.Background())
	m.checkCall(t, result, err)
	// To take an entry out of a full object, a way out gives up the record.
	if isFull := m.full["web"] || m.full["extra"]; isFull && m.can.ingress && err != nil && len(result.Changes) > 0 {
		m.forgotten = true
	}
	return result, err
}

func (m *machine) apply(t *rapid.T) (router.Result, error) {
	result, err := m.call(t, func(ctx context.Context) (router.Result, error) {
		return m.mesh.router(0, m.config()).Apply(ctx, m.want)
	})
	t.Logf("  Apply %s on %v: %s %s %v (%d writes)", describe(m.want), m.configured, result.Reason, result.Message, err, len(result.Changes))
	if err == nil && result.Done {
		m.copyUnseen = false
		clear(m.leftToTwin)
		m.checkDone(t)
	}
	return result, err
}

func (m *machine) reconcile(t *rapid.T) {
	result, _ := m.apply(t)
	m.now = m.now.Add(result.RequeueAfter)
}

func (m *machine) askForAnother(t *rapid.T) {
	m.want = m.drawTraffic(t)
	m.reconcile(t)
}

func (m *machine) askAndSeeItThrough(t *rapid.T) {
	m.want = m.drawTraffic(t)
	_, _ = m.settle(t)
}

// beCutShort kills a call at one of its writes. The next call may well be for another Traffic.
func (m *machine) beCutShort(t *rapid.T) {
	earlier, left := m.want, rapid.IntRange(0, 3).Draw(t, "writes that land")
	m.want = m.drawTraffic(t)
	last := pick(t, "the last", refused, replyLost)
	m.interfere = func(write bool) fault {
		if write {
			left--
		}
		switch {
		case left == -1 && write:
			return last
		case left < 0:
			return refused
		}
		return noFault
	}
	_, _ = m.apply(t)
	m.interfere = nil
	if rapid.Bool().Draw(t, "go back") {
		m.want = earlier
	}
}

func (m *machine) changeConfig(t *rapid.T) {
	if m.can.subsets && chance(t, "a fickle hook, for one call", 4) {
		m.fickleHook = true
		m.reconcile(t)
		m.fickleHook = false
		return
	}
	if m.copyUnseen {
		return
	}
	m.configured = pick(t, "objects", objects()[:1], objects(), objects(), objects()[1:])
	m.noDivert = chance(t, "noDivert", 6)
	if !slices.Contains(m.configured, "web") {
		m.forgotten = true
	}
}

func (m *machine) restart(t *rapid.T) { m.mesh.restart(0, drawCache(t)) }

func (m *machine) otherTraffic(percent float64) router.Traffic {
	if m.can.subsets && m.origin.service == "web" {
		version := func(v string) map[string]string { return map[string]string{"version": v} }
		return router.Traffic{
			Stable:   router.Backend{Service: "web", Revision: version("v1")},
			Canaries: []router.Canary{{Service: "web", Revision: version("v2"), Percent: percent}},
		}
	}
	return router.Traffic{Stable: router.Backend{Service: m.origin.service}, Canaries: []router.Canary{{Service: "v3", Percent: percent}}}
}

func (m *machine) runSecondOwner(t *rapid.T) {
	percent := pick(t, "percent", 10.0, 50, -1)
	r := m.mesh.router(1, m.otherConfig())
	result, err := m.call(t, func(ctx context.Context) (router.Result, error) {
		if percent < 0 {
			return r.Finalize(ctx)
		}
		return r.Apply(ctx, m.otherTraffic(percent))
	})
	t.Logf("  the second owner, at %v: %s %v", percent, result.Message, err)
	m.otherPercent = max(percent, 0)
}

// raceSecondProcess has an old leader apply the last Traffic just before one of the new leader's writes.
// A write to one object cannot conflict with a write to another, so the two never race a change of
// pin against a route to a revision's subset. The manual gives that as a limit.
func (m *machine) raceSecondProcess(t *rapid.T) {
	if styleOf(m.want, m.style) == byClone && userSubsets()[m.origin.subset]["version"] != "" {
		m.reconcile(t)
		return
	}
	old, left := m.want, rapid.IntRange(0, 2).Draw(t, "writes before it")
	m.want = m.drawTrafficIn(t, styleOf(old, m.style))
	applyOld := func() {
		m.interfere = nil
		result, err := m.mesh.router(1, m.config()).Apply(context.Background(), old)
		t.Logf("  the old leader applies %s: %s %v", describe(old), result.Message, err)
	}
	for range 2 {
		m.interfere = func(write bool) fault {
			if write {
				left--
			}
			if write && left == -1 {
				applyOld()
			}
			return noFault
		}
		if !m.can.kubernetes {
			applyOld() // App Mesh has no conditional write, so its two processes can only take turns.
		}
		// Whatever this call reports, the other process may have overtaken it.
		result, _ := m.call(t, func(ctx context.Context) (router.Result, error) {
			return m.mesh.router(0, m.config()).Apply(ctx, m.want)
		})
		t.Logf("  the new leader applies %s: %s", describe(m.want), result.Message)
		m.now = m.now.Add(result.RequeueAfter)
	}
	m.interfere = nil
}

// takeTheWayOut kills the pods of a backend that has traffic, perhaps puts an obstacle in the way,
// and expects one call to move every request off them.
func (m *machine) takeTheWayOut(t *rapid.T) {
	result, err := m.settle(t)
	if *gateOnly || err != nil || result.Reason != router.ReasonDone || m.forgotten || m.noDivert || !m.allIsWell() || len(m.want.Canaries) != 1 {
		return
	}
	canary := m.want.Canaries[0]
	if canary.Percent == 100 {
		return
	}
	victim := canary.Backend()
	switch pick(t, "way out", "divert", "abort", "promote", "replace", "refused") {
	case "refused":
		defer func(valid router.Traffic) { m.want = valid }(m.want)
		m.want = nonsense(m.want)
	case "abort":
		m.want = router.Traffic{Stable: m.want.Stable}
	case "promote":
		victim, m.want = m.want.Stable, promoted(m.want)
	case "replace":
		victim, m.want = m.want.Stable, replaced(m.want)
	}
	for _, p := range selected(map[string]string{"version": versionOf(victim)}) {
		m.setPod(p, false)
	}
	switch obstacle := pick(t, "obstacle", "none", "the other object is gone", "no room", "the clock"); {
	case obstacle == "the other object is gone" && slices.Equal(m.configured, objects()):
		m.mesh.deleteObject("extra")
	case obstacle == "no room":
		m.setFull(m.configured[0], true)
	case obstacle == "the clock":
		m.now = m.now.Add(-3 * time.Minute)
	}
	m.userActed()
	result, err = m.apply(t)
	for _, object := range m.configured {
		if lost := m.mostLost(object); lost > 0 && m.mesh.exists(object) {
			t.Fatalf("the way out is blocked: %v%% of %s still reaches no pods after %+v, %v\n%s", lost, object, result, err, m.mesh.dump())
		}
	}
}

func versionOf(b router.Backend) string {
	if len(b.Revision) > 0 {
		return b.Revision["version"]
	}
	return b.Service
}

// replaced returns the Traffic whose stable is the version that has no destination yet.
func replaced(want router.Traffic) router.Traffic {
	stable := want.Stable
	unused := slices.DeleteFunc(versions(), func(v string) bool { return v == versionOf(stable) || v == versionOf(want.Canaries[0].Backend()) })[0]
	if len(stable.Revision) == 0 {
		stable.Service = unused
	} else {
		stable.Revision = map[string]string{"version": unused}
	}
	return router.Traffic{Stable: stable}
}

func promoted(want router.Traffic) router.Traffic {
	stable := want.Canaries[0].Backend()
	if stable.CloneOf != "" {
		stable = router.Backend{Service: stable.CloneOf, Revision: stable.Revision, Pin: true}
	}
	return router.Traffic{Stable: stable}
}
