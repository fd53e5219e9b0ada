package model

import (
	"slices"

	"pgregory.net/rapid"
)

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
	if m.routesDiffer && edit != "order" {
		edit = "name"
	}
	switch {
	case edit == "order":
		slices.Reverse(routes)
	case edit == "match":
		m.noteLeaving(object, at)
		edited.path = fresh.path
		routes[at] = edited
	case edit == "name":
		edited.name = fresh.name
		routes[at] = edited
	case len(routes) < mostRoutes && !m.mesh.omitsEntries(object) && slices.Contains(m.configured, object):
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

// noteLeaving is called before a route gives up its path.
func (m *machine) noteLeaving(object string, at int) {
	for i, other := range m.routes[object] {
		if i != at && other.path == m.routes[object][at].path {
			m.leftToTwin[other.path] = true
		}
	}
}

// mostRoutes leaves an HTTPRoute room for the copies of most Traffic.
const mostRoutes = 2

func (m *machine) addOrDeleteRoute(t *rapid.T) {
	defer m.userActed()
	object, at := m.drawLiveRoute(t)
	routes := slices.Clone(m.routes[object])
	if m.routesDiffer && m.mesh.omitsEntries(object) {
		return // To add one and delete the other would look just like an edit of its match.
	}
	if len(routes) < mostRoutes {
		added := m.drawRoute(t)
		if m.can.kubernetes && !m.can.ingress && chance(t, "a twin", 5) && !m.routesDiffer {
			added = routes[0].twin(added.id)
		}
		m.routes[object] = append(routes, added)
		if m.editsLive(object) {
			m.mesh.add(object, added)
		}
		return
	}
	m.noteLeaving(object, at)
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
	switch pick(t, "obstacle", "Service", "object", "room", "quota") {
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
	case "quota":
		m.overQuota, m.fullUntil = m.can.kubernetes, m.steps+3
		m.mesh.setQuota(m.overQuota)
	}
}

func (m *machine) setFull(object string, full bool) {
	// A way out may cost such an object its record, and its label cannot say which of two routes listed v2.
	if full && m.can.ingress && m.routesDiffer {
		return
	}
	if m.mesh.exists(object) {
		m.mesh.fill(object, full)
		m.full[object], m.fullUntil = full, m.steps+3
	}
}

func (m *machine) makeRoom() {
	m.overQuota = false
	m.mesh.setQuota(false)
	for _, object := range objects() {
		if m.full[object] {
			m.setFull(object, false)
			m.full[object] = false
		}
	}
}
