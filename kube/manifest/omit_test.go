package manifest_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube/manifest"
)

// routes reads "1:a,-b 2:c": the routes 1 and 2, of which the first omits b.
func routes(text string) (all []manifest.Targets) {
	for route := range strings.FieldsSeq(text) {
		targets := manifest.Targets{Route: uint64(route[0])}
		for entry := range strings.SplitSeq(route[2:], ",") {
			name, omitted := strings.CutPrefix(entry, "-")
			targets.Entries = append(targets.Entries, manifest.Entry{Name: name, Value: jsontree.Tree{"name": name, "port": int64(80)}, Omitted: omitted})
		}
		all = append(all, targets)
	}
	return all
}

func TestOmittedEntriesReturnUnlessTheUserHasMovedOn(t *testing.T) {
	for _, c := range []struct{ name, written, live, want string }{
		{"nothing changed", "1:-a,b 2:-a,b 3:b,-c", "1:b 2:b 3:b", "1:-a,b 2:-a,b 3:b,-c"},
		{"an entry added", "1:-a,b", "1:b,c", "1:-a,b,c"},
		{"the manifest applied again", "1:-a,b", "1:a,b", "1:a,b"},
		{"another entry removed", "1:-a,b,c", "1:b", "1:-a,b"},
		{"its match edited, and a lookalike's", "1:b 2:-a,b", "3:b 4:b", "3:b 4:-a,b"},
		{"pointed elsewhere", "1:-a,b", "1:c", "1:c"},
		{"its match edited", "1:b 2:-a,b", "1:b 3:b", "1:b 3:-a,b"},
		{"deleted, beside a lookalike", "1:b 2:-a,b", "1:b", "1:b"},
	} {
		object, err := manifest.NoteOmitted(jsontree.Tree{}, routes(c.written))
		if got := manifest.WithOmitted(object, routes(c.live)); err != nil || !reflect.DeepEqual(got, routes(c.want)) {
			t.Errorf("%s: got %v, %v; want %s", c.name, got, err, c.want)
		}
	}
}
