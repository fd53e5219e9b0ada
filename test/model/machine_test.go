package model

import (
	"context"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/trafficshift/trafficshift/router"
)

// objects are the route objects that the owner under test may be configured with.
func objects() []string { return []string{"web", "extra"} }

// machine is one sequence: what the user wrote, what the controller wants, and which pods live.
type machine struct {
	mesh  mesh
	can   abilities
	total *tally
	now   time.Time

	origin destination
	routes map[string][]route
	// generated is set if the object web comes from a template.
	generated bool
	dead      map[pod]bool
	full      map[string]bool
	// fullUntil is the last step at which an object stays full. While one is, little else can happen.
	fullUntil int

	configured []string
	noDivert   bool
	style      style
	want       router.Traffic
	// forgotten is set once no record may be left that says where the user's routes lead.
	forgotten bool
	// copyUnseen is set until a call has seen the route that the user copied. In an object that has
	// left the config, a route that no record names is the user's own, whatever its weights.
	copyUnseen bool

	serial, steps, calls int
	watchdog
}

func newMachine(t *rapid.T, mesh mesh, total *tally) *machine {
	m := &machine{
		mesh: mesh, can: mesh.abilities(), total: total, now: time.Unix(1_800_000_000, 0),
		routes: map[string][]route{}, dead: map[pod]bool{}, full: map[string]bool{}, configured: objects()[:1], forgotten: true,
	}
	total.sequences++
	m.origin = drawOrigin(t, m.can)
	m.generated = m.can.kubernetes && chance(t, "generated", 5)
	for _, object := range objects() {
		m.routes[object] = []route{m.drawRoute(t)}
		if !m.isGenerated(object) {
			mesh.put(object, m.routes[object], false)
		}
	}
	mesh.put("other", otherRoutes(m.origin), false)
	m.want = m.drawTraffic(t)
	mesh.watch(m.onRequest, m.afterWrite)
	return m
}

// otherRoutes are the second owner's. They lead to the same Service as the first owner's.
func otherRoutes(origin destination) []route {
	return []route{{id: 900, path: 900, name: "other", to: destination{service: origin.service}}}
}

// Now implements router.Clock.
func (m *machine) Now() time.Time { return m.now }

func (m *machine) isGenerated(object string) bool { return m.generated && object == "web" }

func (m *machine) config() config {
	c := config{owner: "first", objects: m.configured, settings: router.Settings{Clock: m, NoDivert: m.noDivert}}
	if m.generated {
		c.template = m.routes["web"]
	}
	return c
}

func (m *machine) otherConfig() config {
	return config{owner: "second", objects: []string{"other"}, hook: true, settings: router.Settings{Clock: m}}
}

func (m *machine) actions() map[string]func(*rapid.T) {
	all := map[string]func(*rapid.T){
		"ask for another Traffic": m.askForAnother, "ask and see it through": m.askAndSeeItThrough, "reconcile": m.reconcile,
		"be cut short": m.beCutShort, "change the config": m.changeConfig, "restart": m.restart,
		"run a second owner": m.runSecondOwner, "race a second process": m.raceSecondProcess, "take the way out": m.takeTheWayOut,
		"edit a route": m.editRoute, "add or delete a route": m.addOrDeleteRoute, "re-apply an object": m.reapply,
		"obstruct": m.obstruct, "pods die": m.podsDie, "pods return": m.podsReturn, "time passes": m.passTime,
	}
	for name, action := range all {
		all[name] = func(t *rapid.T) {
			m.steps++
			m.total.steps++
			if m.steps > m.fullUntil {
				m.makeRoom()
			}
			action(t)
		}
	}
	return all
}

// What the controller does.

// call makes one call under the watchdog.
func (m *machine) call(t *rapid.T, do func(context.Context) (router.Result, error)) (router.Result, error) {
	m.calls++
	m.total.calls++
	result, err := do(context.Background())
	m.checkCall(t, result, err)
	return result, err
}

func (m *machine) apply(t *rapid.T) (router.Result, error) {
	result, err := m.call(t, func(ctx context.Context) (router.Result, error) {
		return m.mesh.router(0, m.config()).Apply(ctx, m.want)
	})
	t.Logf("  Apply %s on %v: %s %s %v (%d writes)", describe(m.want), m.configured, result.Reason, result.Message, err, len(result.Changes))
	if err == nil && result.Done {
		m.copyUnseen = false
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
	if m.copyUnseen {
		return
	}
	m.configured = pick(t, "objects", objects()[:1], objects(), objects(), objects()[1:])
	m.noDivert = chance(t, "noDivert", 6)
	if !slices.Contains(m.configured, "web") {
		m.forgotten = true
	}
}

func (m *machine) restart(t *rapid.T) { m.mesh.restart(0, rapid.Bool().Draw(t, "cached")) }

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
// The two use one style: no write to one object can be made to conflict with a write to another,
// such as a new pin with a route to a subset.
func (m *machine) raceSecondProcess(t *rapid.T) {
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
	switch pick(t, "way out", "divert", "abort", "promote") {
	case "abort":
		m.want = router.Traffic{Stable: m.want.Stable}
	case "promote":
		victim, m.want = m.want.Stable, promoted(m.want)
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

func promoted(want router.Traffic) router.Traffic {
	stable := want.Canaries[0].Backend()
	if stable.CloneOf != "" {
		stable = router.Backend{Service: stable.CloneOf, Revision: stable.Revision, Pin: true}
	}
	return router.Traffic{Stable: stable}
}

// What the user does. They edit the template of a generated object, and any other object in place.

func (m *machine) editsLive(object string) bool {
	return !m.isGenerated(object) && m.mesh.exists(object)
}

func (m *machine) editRoute(t *rapid.T) {
	defer m.userActed()
	object, at := m.drawLiveRoute(t)
	routes := slices.Clone(m.routes[object])
	edited, fresh := routes[at], m.drawRoute(t)
	edit := pick(t, "edit", "match", "name", "copy", "order")
	switch {
	case edit == "order":
		slices.Reverse(routes)
	case edit == "match":
		edited.path = fresh.path
		routes[at] = edited
	case edit == "name":
		edited.name = fresh.name
		routes[at] = edited
	case len(routes) < mostRoutes && slices.Contains(m.configured, object):
		m.copyUnseen = true
		edited.id, edited.path, edited.name = fresh.id, fresh.path, fresh.name
		routes = append(routes, edited)
	default:
		return
	}
	if m.editsLive(object) && edit == "order" {
		m.mesh.reverse(object)
	} else if m.editsLive(object) {
		m.mesh.rewrite(object, m.routes[object][at].id, edited, edit == "copy")
	}
	m.routes[object] = routes
}

// mostRoutes leaves an HTTPRoute room for the copies of most Traffic.
const mostRoutes = 2

func (m *machine) addOrDeleteRoute(t *rapid.T) {
	defer m.userActed()
	object, at := m.drawLiveRoute(t)
	routes := slices.Clone(m.routes[object])
	if len(routes) < mostRoutes {
		added := m.drawRoute(t)
		m.routes[object] = append(routes, added)
		if m.editsLive(object) {
			m.mesh.add(object, added)
		}
		return
	}
	if m.editsLive(object) {
		m.mesh.remove(object, routes[at].id)
	}
	m.routes[object] = slices.Delete(routes, at, at+1)
}

func (m *machine) reapply(t *rapid.T) {
	defer m.userActed()
	object, at := m.drawLiveRoute(t)
	if chance(t, "with a changed match", 2) {
		m.routes[object] = slices.Clone(m.routes[object])
		m.routes[object][at].path = m.drawRoute(t).path
	}
	if m.isGenerated(object) {
		return
	}
	keepMarks := !chance(t, "without our marks", 3)
	m.forgotten = m.forgotten || !keepMarks
	m.full[object] = m.full[object] && keepMarks
	m.mesh.put(object, m.routes[object], keepMarks)
}

// obstruct does something that gets in the controller's way, or undoes it.
func (m *machine) obstruct(t *rapid.T) {
	defer m.userActed()
	switch pick(t, "obstacle", "Service", "object", "room") {
	case "Service":
		name := pick(t, "service", "v1", "v2", "web", "clone-1")
		if exists := m.mesh.hasService(name); m.can.kubernetes && (exists || name != "clone-1") {
			m.mesh.setService(name, !exists)
		}
	case "object":
		object := pick(t, "object", objects()...)
		m.forgotten, m.full[object] = true, false
		if m.mesh.exists(object) {
			m.mesh.deleteObject(object)
		} else if !m.isGenerated(object) {
			m.mesh.put(object, m.routes[object], false)
		}
	case "room":
		object := pick(t, "object", objects()...)
		m.setFull(object, !m.full[object])
	}
}

func (m *machine) setFull(object string, full bool) {
	if m.mesh.exists(object) {
		m.mesh.fill(object, full)
		m.full[object], m.fullUntil = full, m.steps+3
	}
}

func (m *machine) makeRoom() {
	for _, object := range objects() {
		if m.full[object] {
			m.setFull(object, false)
			m.full[object] = false
		}
	}
}

// What the world does.

func (m *machine) setPod(p pod, alive bool) {
	if m.dead[p] == alive {
		m.dead[p] = !alive
		m.mesh.setPod(p, alive)
		m.userActed()
	}
}

func (m *machine) podsDie(t *rapid.T) {
	for _, p := range m.drawPods(t) {
		m.setPod(p, false)
	}
}

func (m *machine) podsReturn(t *rapid.T) {
	pods := allPods()
	if chance(t, "only some", 3) {
		pods = m.drawPods(t)
	}
	for _, p := range pods {
		m.setPod(p, true)
	}
}

func (m *machine) passTime(t *rapid.T) {
	m.now = m.now.Add(pick(t, "time", time.Second, router.DefaultSettle, time.Hour, -time.Second, -3*time.Minute))
}

// allIsWell reports whether no pod is dead, and nothing of the user's is missing or full.
func (m *machine) allIsWell() bool {
	for _, p := range allPods() {
		if m.dead[p] {
			return false
		}
	}
	for _, object := range objects() {
		if m.full[object] || !m.isGenerated(object) && !m.mesh.exists(object) {
			return false
		}
	}
	return m.mesh.hasService("v1") && m.mesh.hasService("v2") && m.mesh.hasService("web")
}

func (m *machine) makeAllWell() {
	defer m.userActed()
	for _, p := range allPods() {
		m.setPod(p, true)
	}
	m.makeRoom()
	for _, object := range objects() {
		if !m.isGenerated(object) && !m.mesh.exists(object) {
			m.mesh.put(object, m.routes[object], false)
		}
	}
	for _, name := range []string{"v1", "v2", "web"} {
		if !m.mesh.hasService(name) {
			m.mesh.setService(name, true)
		}
	}
}
