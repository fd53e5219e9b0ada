package manifest

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
)

// OmittedAnnotation holds the user's entries that have been taken out of an object's routes, so that
// they can be put back whole. It is removed with the object's last claim.
const OmittedAnnotation = ownership.KeyPrefix + "omitted"

// Targets is the list of where one route leads.
type Targets struct {
	// Route identifies the route within its object, as driver.Route.Match does. It is stored.
	Route   uint64
	Entries []Entry
}

// Entry is one item of such a list.
type Entry struct {
	// Name is that of the backend which it leads to. It is stored.
	Name  string
	Value jsontree.Tree
	// Omitted is set if the route is not to list it.
	Omitted bool
}

// Listed returns the values of the entries that are not omitted.
func (t Targets) Listed() (values []any) {
	for _, e := range t.Entries {
		if !e.Omitted {
			values = append(values, e.Value)
		}
	}
	return values
}

func (t Targets) id() string { return strconv.FormatUint(t.Route, 36) }

func (t Targets) listedNames() (names []string) {
	for _, e := range t.Entries {
		if !e.Omitted {
			names = append(names, e.Name)
		}
	}
	return names
}

// omission is what OmittedAnnotation says of some routes that are alike.
type omission struct {
	Routes []string `json:"routes"`
	// Places has the index of each.
	Places []int `json:"places"`
	// Beside names the entries that stayed.
	Beside  []string       `json:"beside"`
	Entries []omittedEntry `json:"entries"`
	// Lookalikes are the routes that led just where this one did, with nothing omitted.
	Lookalikes []string `json:"lookalikes,omitempty"`
}

type omittedEntry struct {
	At    int           `json:"at"`
	Name  string        `json:"name"`
	Value jsontree.Tree `json:"value"`
}

// NoteOmitted returns an object whose OmittedAnnotation holds the omitted entries of routes, which are
// all of the object's. It does not change the routes themselves: write Targets.Listed there.
func NoteOmitted(object jsontree.Tree, routes []Targets) (jsontree.Tree, error) {
	var notes []omission
	var whole []Targets
	for place, route := range routes {
		note := omission{Routes: []string{route.id()}, Places: []int{place}, Beside: route.listedNames()}
		for at, e := range route.Entries {
			if e.Omitted {
				note.Entries = append(note.Entries, omittedEntry{at, e.Name, e.Value})
			}
		}
		switch last := len(notes) - 1; {
		case len(note.Entries) == 0:
			whole = append(whole, route)
		case last >= 0 && slices.Equal(notes[last].Beside, note.Beside) && reflect.DeepEqual(notes[last].Entries, note.Entries):
			// An object has little room for annotations.
			notes[last].Routes, notes[last].Places = append(notes[last].Routes, route.id()), append(notes[last].Places, place)
		default:
			notes = append(notes, note)
		}
	}
	for i := range notes {
		for _, route := range whole {
			if slices.Equal(route.listedNames(), notes[i].Beside) {
				notes[i].Lookalikes = append(notes[i].Lookalikes, route.id())
			}
		}
	}
	annotations := jsontree.Map(object, "metadata", "annotations")
	if len(notes) == 0 {
		if _, noted := annotations[OmittedAnnotation]; !noted {
			return object, nil
		}
		return jsontree.With(object, jsontree.OrNil(jsontree.With(annotations, nil, OmittedAnnotation)), "metadata", "annotations"), nil
	}
	text, err := json.Marshal(notes)
	return jsontree.With(object, string(text), "metadata", "annotations", OmittedAnnotation), err
}

// WithOmitted returns all of an object's routes with their omitted entries back in place. A route that the
// user has pointed elsewhere since, or in which they have listed such an entry again, is left as they wrote it.
func WithOmitted(object jsontree.Tree, routes []Targets) []Targets {
	var notes []omission
	text := jsontree.String(object, "metadata", "annotations", OmittedAnnotation)
	if text == "" || kjson.Unmarshal([]byte(text), &notes) != nil {
		return routes
	}
	routes = slices.Clone(routes)
	restored := make([]bool, len(routes))
	restore := func(note omission, isItsRoute func(place int, route Targets) bool) bool {
		for i, route := range routes {
			if !restored[i] && isItsRoute(i, route) && note.standsFor(route) {
				routes[i], restored[i] = note.putBack(route), true
				return true
			}
		}
		return false
	}
	type orphan struct {
		omission
		place int
	}
	var orphans []orphan
	for _, note := range notes {
		for i, id := range note.Routes[:min(len(note.Routes), len(note.Places))] {
			digest, _ := strconv.ParseUint(id, 36, 64) // A damaged one is no route's.
			if slices.ContainsFunc(routes, func(route Targets) bool { return route.Route == digest }) {
				restore(note, func(_ int, route Targets) bool { return route.Route == digest })
			} else {
				orphans = append(orphans, orphan{note, note.Places[i]})
			}
		}
	}
	// A route gets another ID when the user edits its match. It is then most likely still in its place.
	orphans = slices.DeleteFunc(orphans, func(o orphan) bool {
		return restore(o.omission, func(place int, route Targets) bool { return place == o.place && o.mayHaveBeen(route) })
	})
	for _, o := range orphans {
		restore(o.omission, func(_ int, route Targets) bool { return o.mayHaveBeen(route) })
	}
	return routes
}

func (o omission) mayHaveBeen(route Targets) bool {
	return slices.Equal(route.listedNames(), o.Beside) && !slices.Contains(o.Lookalikes, route.id())
}

func (o omission) standsFor(route Targets) bool {
	listed := route.listedNames()
	keepsOne := slices.ContainsFunc(o.Beside, func(name string) bool { return slices.Contains(listed, name) })
	listedAgain := slices.ContainsFunc(o.Entries, func(e omittedEntry) bool {
		return slices.Contains(listed, e.Name) && !slices.Contains(o.Beside, e.Name)
	})
	return keepsOne && !listedAgain
}

func (o omission) putBack(route Targets) Targets {
	route.Entries = slices.Clone(route.Entries)
	for _, e := range o.Entries {
		route.Entries = slices.Insert(route.Entries, min(max(e.At, 0), len(route.Entries)), Entry{Name: e.Name, Value: e.Value, Omitted: true})
	}
	return route
}

// ForgetOmitted is NoteOmitted without the omitted entries of some routes, which are given as in Targets.Route.
func ForgetOmitted(object jsontree.Tree, routes []Targets, forgotten []uint64) (jsontree.Tree, error) {
	routes = slices.Clone(routes)
	for i, route := range routes {
		if slices.Contains(forgotten, route.Route) {
			routes[i].Entries = slices.DeleteFunc(slices.Clone(route.Entries), func(e Entry) bool { return e.Omitted })
		}
	}
	return NoteOmitted(object, routes)
}
