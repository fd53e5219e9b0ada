package manifest

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router/driver"
)

func route(t *testing.T, fields string) (parsed jsontree.Tree) {
	t.Helper()
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), &parsed); err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestEditsComeOffARouteThatTheUserHasChanged(t *testing.T) {
	const (
		bare    = "name: a, route: [{destination: {host: web}}]"
		ours    = "{destination: {host: next}, percentage: {value: 5}}"
		theirs  = "{destination: {host: audit}}"
		setsA   = "headers: {request: {set: {a: %}}}"
		filters = "filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [%]}}]"
	)
	with := func(field, value string) string { return bare + ", " + strings.Replace(field, "%", value, 1) }
	mirrors := func(list string) string { return with("mirrors: [%]", list) }
	for name, c := range map[string]struct {
		plain, edited, live, want string
		losesAnnotations          bool
	}{
		"untouched":                  {bare, mirrors(ours), mirrors(ours), bare, false},
		"applied again":              {bare, mirrors(ours), bare, bare, false},
		"given a mirror of theirs":   {bare, mirrors(ours), mirrors(theirs + ", " + ours), mirrors(theirs), false},
		"our mirror's share changed": {bare, mirrors(ours), mirrors(strings.Replace(ours, "5", "50", 1)), bare, false},
		"renamed":                    {bare, mirrors(ours), strings.Replace(mirrors(ours), "name: a", "name: b", 1), strings.Replace(bare, "name: a", "name: b", 1), false},
		"a displaced value":          {with(setsA, "theirs"), with(setsA, "ours"), with(setsA, "ours, b: new"), with(setsA, "theirs, b: new"), false},
		"our value overwritten":      {with(setsA, "theirs"), with(setsA, "ours"), with(setsA, "newer"), with(setsA, "newer"), false},
		"a shared filter": {
			bare, with(filters, "{name: a, value: ours}"), with(filters, "{name: a, value: ours}, {name: b, value: new}"), with(filters, "{name: b, value: new}"), false,
		},
		"without annotations":                {mirrors(theirs), mirrors(theirs + ", " + ours), mirrors(theirs + ", " + ours), mirrors(theirs), true},
		"without annotations, and displaced": {with(setsA, "theirs"), with(setsA, "ours"), with(setsA, "ours"), with(setsA, "ours"), true},
	} {
		var edits Edits
		plain, edited := route(t, c.plain), route(t, c.edited)
		edits.Add(&driver.Copy{Name: "trafficshift-us-main-all"}, plain, edited)
		object, err := edits.Note(jsontree.Tree{}, []any{plain}, []any{edited})
		if err != nil {
			t.Fatal(err)
		}
		if c.losesAnnotations {
			object = jsontree.With(object, nil, "metadata", "annotations")
		}
		noted := ReadEdits(object)
		if got, _ := noted.Undo(route(t, c.live)); !isSame(got, route(t, c.want)) {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestARouteThatHasOurMirrorByTheUsersDoingKeepsIt(t *testing.T) {
	const mirror = ", mirrors: [{destination: {host: next}}]"
	plain, edited, lookalike := route(t, "name: a"), route(t, "name: a"+mirror), route(t, "name: b"+mirror)
	var edits Edits
	edits.Add(&driver.Copy{Name: "trafficshift-us-main-all"}, plain, edited)
	object, err := edits.Note(jsontree.Tree{}, []any{plain, lookalike}, []any{edited, lookalike})
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range []jsontree.Tree{object, jsontree.With(object, nil, "metadata", "annotations")} {
		noted := ReadEdits(object)
		if got, inPlace := noted.Undo(lookalike); !isSame(got, lookalike) || inPlace != "" {
			t.Errorf("got %v, %q", got, inPlace)
		}
	}
}

func TestTwoRoutesWithOneIDAreEachUndone(t *testing.T) {
	const edit = "filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: a, value: ours}]}}]"
	plain := route(t, "backendRefs: [{name: next}]")
	edited := []any{route(t, "backendRefs: [{name: next, "+edit+"}]"), route(t, "backendRefs: [{name: next}], "+edit)}
	var edits Edits
	for _, one := range edited {
		edits.Add(&driver.Copy{Name: "trafficshift-us-main-all"}, plain, jsontree.Map(one))
	}
	object, err := edits.Note(jsontree.Tree{}, []any{plain, plain}, edited)
	if err != nil {
		t.Fatal(err)
	}
	noted := ReadEdits(object)
	for _, one := range edited {
		if got, _ := noted.Undo(jsontree.Map(one)); !isSame(got, plain) {
			t.Errorf("got %v", got)
		}
	}
}
