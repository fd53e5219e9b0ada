package manifest

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router/driver"
)

// Mirrors, header edits and cookies are made on the user's own route. An annotation for each claim says what each
// field was before, so that it can be put back exactly. Labels outlast the loss of annotations, so each value that
// was added also has one, with its digest in the key and the claim's ID as the value.
const (
	editsPrefix     = ownership.KeyPrefix + "edits-"
	editLabelPrefix = ownership.KeyPrefix + "added-"
)

// ClaimOfEdits returns the ID of the claim whose edits a label or an annotation notes, or "" for any other.
func ClaimOfEdits(key, value string) string {
	if id, isAnnotation := strings.CutPrefix(key, editsPrefix); isAnnotation {
		return id
	}
	if strings.HasPrefix(key, editLabelPrefix) {
		return value
	}
	return ""
}

// Edits is what routers have done to an object's routes in place, as driver.Edit.InPlace asks. A route is a JSON
// object. Where it has a list of weighted entries named route or backendRefs, each of those is followed apart.
type Edits struct {
	notes []editNote
	// labelled has the claim that added each value, by its label, where that claim's annotation is lost.
	labelled map[string]string
	// made has the routes that Add was given, by their digest.
	made map[jsontree.Hash]editedRoute
}

// editNote is the edits of some routes that are alike.
type editNote struct {
	Routes  []string `json:"routes"`
	Changes []change `json:"changes"`
	// Lookalikes are the routes that had all that we added here by the user's own doing.
	Lookalikes []string `json:"lookalikes,omitempty"`

	claim string
}

type editedRoute struct {
	plain jsontree.Tree
	claim string
}

// ReadEdits returns those that an object notes. A note that cannot be read counts as lost.
func ReadEdits(object jsontree.Tree) (e Edits) {
	for key, text := range jsontree.Map(object, "metadata", "annotations") {
		if claim := ClaimOfEdits(key, ""); claim != "" {
			e.read(claim, jsontree.String(text))
		}
	}
	slices.SortStableFunc(e.notes, func(a, b editNote) int { return strings.Compare(a.claim, b.claim) })
	for key, value := range jsontree.Map(object, "metadata", "labels") {
		claim := ClaimOfEdits(key, jsontree.String(value))
		if claim != "" && !slices.ContainsFunc(e.notes, func(note editNote) bool { return note.claim == claim }) {
			if e.labelled == nil {
				e.labelled = map[string]string{}
			}
			e.labelled[key] = claim
		}
	}
	return e
}

func (e *Edits) read(claim, text string) {
	var notes []editNote
	if kjson.Unmarshal([]byte(text), &notes) != nil {
		return
	}
	for _, note := range notes {
		note.claim = claim
		e.notes = append(e.notes, note)
	}
}

func (e *Edits) isEmpty() bool { return len(e.notes)+len(e.labelled)+len(e.made) == 0 }

// Undo returns a route as the user wrote it, but for its weights, and its driver.Route.InPlace. What they have
// changed since is kept.
func (e *Edits) Undo(route jsontree.Tree) (plain jsontree.Tree, inPlace string) {
	if e.isEmpty() {
		return route, ""
	}
	edited := e.undo(route)
	if edited.claim == "" {
		return route, ""
	}
	return edited.plain, "trafficshift-" + edited.claim + "-"
}

func (e *Edits) undo(route jsontree.Tree) editedRoute {
	if note := e.noteOf(route); note != nil {
		return editedRoute{reverted(route, note.Changes), note.claim}
	}
	var claim string
	plain := withoutValues(route, func(value jsontree.Hash) bool {
		addedBy, added := e.labelled[editLabel(value)]
		if added {
			claim = addedBy
		}
		return added
	})
	return editedRoute{plain, claim}
}

// noteOf returns the note that is about a route, or nil. A route that has none of what we added has been applied
// again. One that no note lists has been renamed or duplicated, if it has all of it.
func (e *Edits) noteOf(route jsontree.Tree) (best *editNote) {
	id, has, mostFound := routeID(route), valuesOf(route), 0
	isListed := slices.ContainsFunc(e.notes, func(note editNote) bool { return slices.Contains(note.Routes, id) })
	// Two routes without names and with one match have one ID, and may have the same values in different places.
	left := func(note *editNote) int {
		return countAmong(addedBy(note.Changes), valuesOf(reverted(route, note.Changes)))
	}
	for i, note := range e.notes {
		added := addedBy(note.Changes)
		found := countAmong(added, has)
		fits := slices.Contains(note.Routes, id) || !isListed && found == len(added) && !slices.Contains(note.Lookalikes, id)
		if fits && (found > mostFound || best != nil && found == mostFound && left(&e.notes[i]) < left(best)) {
			best, mostFound = &e.notes[i], found
		}
	}
	return best
}

// Add says that a Copy has been made in place, which has turned one route into another.
func (e *Edits) Add(c *driver.Copy, plain, edited jsontree.Tree) {
	if e.made == nil {
		e.made = map[jsontree.Hash]editedRoute{}
	}
	_, rest, _ := strings.Cut(c.Name, "-")
	claim, _, _ := strings.Cut(rest, "-")
	e.made[jsontree.Seed.Value(edited)] = editedRoute{plain, claim}
}

// Note returns an object that notes the edits of its routes, which were before and are now after. Those are the
// ones that Add was given, and the earlier ones of each route that has stayed just as it was.
func (e *Edits) Note(object jsontree.Tree, before, after []any) (jsontree.Tree, error) {
	if e.isEmpty() {
		return object, nil
	}
	notes, plain := e.notesFor(before, after)
	labels, annotations := withoutEditNotes(object, "labels"), withoutEditNotes(object, "annotations")
	users, byClaim := map[jsontree.Hash]bool{}, map[string][]editNote{}
	for _, route := range plain {
		has, id := valuesOf(route.plain), routeID(route.plain)
		if !(driver.Route{Name: jsontree.String(route.plain, "name")}).Generated() {
			maps.Copy(users, has)
		}
		for i, note := range notes {
			if added := addedBy(note.Changes); route.claim == "" && countAmong(added, has) == len(added) {
				notes[i].Lookalikes = append(notes[i].Lookalikes, id)
			}
		}
	}
	for _, note := range notes {
		byClaim[note.claim] = append(byClaim[note.claim], note)
		for value := range addedBy(note.Changes) {
			// To take a value out by its label alone must cost the user nothing.
			if !users[value] && !slices.ContainsFunc(note.Changes, change.displaces) {
				labels[editLabel(value)] = note.claim
			}
		}
	}
	for claim, notes := range byClaim {
		text, err := json.Marshal(notes)
		if err != nil {
			return nil, err
		}
		annotations[editsPrefix+claim] = string(text)
	}
	return jsontree.With(jsontree.With(object, jsontree.OrNil(labels), "metadata", "labels"), jsontree.OrNil(annotations), "metadata", "annotations"), nil
}

// notesFor returns one note for all the routes that are edited alike, since an object has little room for
// annotations. It also returns each route without its edits.
func (e *Edits) notesFor(before, after []any) (notes []editNote, plain []editedRoute) {
	untouched, places := map[jsontree.Hash]bool{}, map[jsontree.Hash]int{}
	for _, route := range before {
		untouched[jsontree.Seed.Value(route)] = true
	}
	for _, item := range after {
		route, digest := jsontree.Map(item), jsontree.Seed.Value(item)
		edited, isMade := e.made[digest]
		if !isMade {
			if edited.plain = route; untouched[digest] && !(driver.Route{Name: jsontree.String(route, "name")}).Generated() {
				edited = e.undo(route)
			}
		}
		changes := changesBetween(edited.plain, route)
		if len(changes) == 0 {
			edited.claim = ""
		}
		if plain = append(plain, edited); edited.claim == "" {
			continue
		}
		key := jsontree.Seed.Text(edited.claim)
		for _, c := range changes {
			key = key.Text(c.Entry).Text(c.Field).Value(c.Was).Text(">").Value(c.Wrote)
		}
		if _, known := places[key]; !known {
			places[key], notes = len(notes), append(notes, editNote{Changes: changes, claim: edited.claim})
		}
		notes[places[key]].Routes = append(notes[places[key]].Routes, routeID(route))
	}
	return notes, plain
}

func withoutEditNotes(object jsontree.Tree, field string) jsontree.Tree {
	kept := jsontree.With(jsontree.Map(object, "metadata", field), nil)
	maps.DeleteFunc(kept, func(key string, value any) bool { return ClaimOfEdits(key, jsontree.String(value)) != "" })
	return kept
}

func routeID(route jsontree.Tree) string {
	return jsontree.Seed.Value(route["name"]).Value(route["match"]).Value(route["matches"]).Short(8)
}

func editLabel(value jsontree.Hash) string { return editLabelPrefix + value.Short(10) }

func countAmong(some, all map[jsontree.Hash]bool) (count int) {
	for value := range some {
		if all[value] {
			count++
		}
	}
	return count
}
