package model

import (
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
	// listsV2 is that of every route, unless routesDiffer. Two routes that differ only so look alike
	// once we have shifted them, and nothing could tell which of them a copy or a new match is of.
	listsV2, routesDiffer bool
	// generated is set if the object web comes from a template.
	generated bool
	dead      map[pod]bool
	full      map[string]bool
	// fullUntil is the last step at which an object stays full. While one is, little else can happen.
	fullUntil int
	// overQuota is set while nothing can be created. It ends when objects stop being full.
	overQuota bool

	configured []string
	noDivert   bool
	fickleHook bool
	style      style
	want       router.Traffic
	// forgotten is set once no record may be left that says where the user's routes lead.
	forgotten bool
	// copyUnseen is set until a call has seen the route that the user copied. In an object that has
	// left the config, a route that no record names is the user's own, whatever its weights.
	copyUnseen bool
	// leftToTwin has the paths from which the user has taken one of two twins, since the last Done. The
	// copies that we made of it have to go, wherever the other leads.
	leftToTwin map[int]bool
	// hasEditedEntries is set once the user has edited an entry that we added.
	hasEditedEntries bool

	serial, steps, calls int
	watchdog
}

func newMachine(t *rapid.T, mesh mesh, total *tally) *machine {
	m := &machine{
		mesh: mesh, can: mesh.abilities(), total: total, now: time.Unix(1_800_000_000, 0),
		routes: map[string][]route{}, dead: map[pod]bool{}, full: map[string]bool{}, leftToTwin: map[int]bool{},
		configured: objects()[:1], forgotten: true,
	}
	total.sequences++
	m.origin = drawOrigin(t, m.can)
	m.listsV2, m.routesDiffer = chance(t, "listsV2", 6), chance(t, "routes differ", 4)
	m.generated = m.can.kubernetes && !m.can.ingress && chance(t, "generated", 5)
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
	c := config{owner: "first", objects: m.configured, fickleHook: m.fickleHook, settings: router.Settings{Settle: router.DefaultSettle, Clock: m, NoDivert: m.noDivert}}
	if m.generated {
		c.template = m.routes["web"]
	}
	return c
}

func (m *machine) otherConfig() config {
	return config{owner: "second", objects: []string{"other"}, hook: true, settings: router.Settings{Settle: router.DefaultSettle, Clock: m}}
}

func (m *machine) actions() map[string]func(*rapid.T) {
	all := map[string]func(*rapid.T){
		"ask for another Traffic": m.askForAnother, "ask and see it through": m.askAndSeeItThrough, "reconcile": m.reconcile,
		"be cut short": m.beCutShort, "change the config": m.changeConfig, "restart": m.restart,
		"run a second owner": m.runSecondOwner, "race a second process": m.raceSecondProcess, "take the way out": m.takeTheWayOut,
		"edit a route": m.editRoute, "add or delete a route": m.addOrDeleteRoute, "re-apply an object": m.reapply,
		"obstruct": m.obstruct, "pods die": m.podsDie, "pods return": m.podsReturn, "time passes": m.passTime,
		"a blip": m.blip, "ask for an overlap": m.askForOverlap, "ask for nonsense": m.askForNonsense,
		"edit our entries": m.editOurEntries, "take over": m.takeOver, "combine with a stuck member": m.combineWithAStuckMember,
		"the watches stall": m.stallTheWatches, "writes are slow": m.writeSlowly,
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
	return !m.overQuota && m.mesh.hasService("v1") && m.mesh.hasService("v2") && m.mesh.hasService("web")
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
