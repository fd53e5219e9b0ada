package record_test

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

func web() diff.Ref { return diff.Ref{Kind: "VirtualService", Namespace: "shop", Name: "web"} }

func owner(uid string) ownership.Owner {
	return ownership.Owner{Kind: "Rollout", Namespace: "shop", Name: "web", UID: uid}
}

// sample is the record of a router that created the object, and has shifted one route in it.
func sample(uid string) *record.Record {
	return &record.Record{
		Format: record.Format, Owner: owner(uid), Router: "istio", Provider: "istio", Namespace: "shop", Object: web(), Strategy: ownership.Label, Created: true,
		Asked:   &router.Traffic{Stable: router.Backend{Service: "web"}, Canaries: []router.Canary{{Service: "next", CloneOf: "base"}}},
		Routes:  []record.Route{{UserWeights: map[string]int64{"web": 80, "idle": 0}, Added: []string{"next"}}},
		Serving: []record.Serving{{Backend: router.Backend{Service: "seen"}}},
		Parts:   []record.Part{{Backend: router.Backend{Service: "pinned", Pin: true}}},
	}
}

func encode(t *testing.T, r *record.Record) string {
	t.Helper()
	text, err := r.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestARecordIsReadBackWhole(t *testing.T) {
	got, err := record.Decode(web(), "id", encode(t, sample("1")))
	if err != nil || !reflect.DeepEqual(got, sample("1")) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestARecordThatCannotBeBelievedIsRefused(t *testing.T) {
	text := encode(t, sample("1"))
	for name, tc := range map[string]struct{ text, says string }{
		"cut short":      {text[:len(text)/2], "damaged"},
		"edited by hand": {strings.Replace(text, `"Label"`, `"Shared"`, 1), "checksum"},
		"no format":      {`{"router":"a","sum":"` + jsontree.Seed.Text(`{"router":"a"`).Short(8) + `"}`, "no format"},
		"a newer format": {`{"format":99,"owner":7}`, "upgrade"},
	} {
		if _, err := record.Decode(web(), "id", tc.text); !errors.Is(err, router.ErrRecord) || !strings.Contains(err.Error(), tc.says) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestALabelKeepsWhatRecoveryNeeds(t *testing.T) {
	label := sample("1").Label()
	for key, want := range map[string]record.Role{"web": record.Weighted, "idle": record.Unweighted, "next": record.Added, "other": record.NoRole} {
		if got := record.RoleIn(label, key); got != want {
			t.Errorf("%s has the role %q, want %q", key, got, want)
		}
	}
	if !record.LabelSaysCreated(label, web()) || record.LabelSaysCreated(label, diff.Ref{Name: "a copy"}) {
		t.Error("the label must say that we created this object, and no other")
	}
	crowded := sample("1")
	crowded.Routes[0].Added = strings.Split("abcdefghijklmnop", "")
	if label := crowded.Label(); len(label) > 63 || record.RoleIn(label, "web") != record.Weighted {
		t.Errorf("%q must fit a label's value, and keep the weighted target", label)
	}
	if new(record.Record).Label() == "" {
		t.Error("a label is never empty")
	}
}

func TestReadClaims(t *testing.T) {
	us := record.Identity{Owner: owner("1"), Router: "istio", Provider: "istio", ID: "us"}
	elsewhere := func(uid string) string {
		r := sample(uid)
		r.Object.Name = "original"
		return encode(t, r)
	}
	type summary struct {
		id                                string
		mine, original, others, deletable bool
	}
	for name, tc := range map[string]struct {
		records map[string]string
		want    summary
	}{
		"no marks":              {nil, summary{}},
		"ours":                  {map[string]string{"us": encode(t, sample("1"))}, summary{id: "us", mine: true, original: true, deletable: true}},
		"ours, under an old ID": {map[string]string{"old": encode(t, sample("1"))}, summary{id: "old", mine: true, original: true, deletable: true}},
		"only our label":        {map[string]string{"us": ""}, summary{id: "us"}},
		"ours, copied":          {map[string]string{"us": elsewhere("1")}, summary{id: "us", mine: true}},
		"another's":             {map[string]string{"them": encode(t, sample("2"))}, summary{others: true}},
		"another's, copied":     {map[string]string{"them": elsewhere("2")}, summary{}},
		"ours, and a label":     {map[string]string{"us": encode(t, sample("1")), "them": ""}, summary{id: "us", mine: true, original: true, others: true}},
	} {
		var marks ownership.Marks
		for id, text := range tc.records {
			marks = marks.Claim(id, ownership.Mark{Label: "none", Record: text})
		}
		c, err := record.ReadClaims(web(), marks, us)
		if got := (summary{c.ID, c.Mine != nil, c.Original() != nil, c.HasOthers, c.Deletable()}); err != nil || got != tc.want {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	if _, err := record.ReadClaims(web(), ownership.Marks{}.Claim("them", ownership.Mark{Record: "{"}), us); !errors.Is(err, router.ErrRecord) {
		t.Errorf("another's damaged record must be refused too: got %v", err)
	}
}

func TestMarksMapBackToOwners(t *testing.T) {
	marks := ownership.Marks{}.Claim("a", ownership.Mark{Record: encode(t, sample("1"))}).Claim("damaged", ownership.Mark{Record: "{"})
	if got := marks.Owners(); !slices.Equal(got, []ownership.Owner{owner("1")}) {
		t.Errorf("got %v", got)
	}
	for service, want := range map[string]int{"web": 1, "next": 1, "base": 1, "seen": 1, "pinned": 1, "idle": 0} {
		if got := record.OwnersByService(marks)[record.ServiceName{Namespace: "shop", Name: service}]; len(got) != want {
			t.Errorf("%s: got %v", service, got)
		}
	}
	if got := record.OwnersByService(marks)[record.ServiceName{Namespace: "zoo", Name: "web"}]; len(got) != 0 {
		t.Errorf("in another namespace: got %v", got)
	}
	if parts := record.Parts(marks); len(parts) != 1 || !parts[0].IsPin() || !parts[0].SetsSelector() {
		t.Errorf("got %+v", parts)
	}
}

func TestWhichRoutesDependOnAPart(t *testing.T) {
	clone, subset := record.Part{Backend: router.Backend{Service: "web"}}, record.Part{Backend: router.Backend{Service: "web"}, Subset: "v1"}
	for _, tc := range []struct {
		part            record.Part
		service, subset string
		want            bool
	}{{clone, "web", "", true}, {clone, "web", "v2", true}, {clone, "other", "", false}, {subset, "web", "v1", true}, {subset, "web", "", false}} {
		if tc.part.NamedBy(tc.service, tc.subset) != tc.want {
			t.Errorf("%+v", tc)
		}
	}
	if clone.SamePlace(subset) || !subset.SamePlace(subset) {
		t.Error("a selector and a subset are different places")
	}
}

func TestCanariesInEffectDefaultToThoseAskedFor(t *testing.T) {
	heldBack := sample("1")
	heldBack.InEffect = &[]router.Canary{}
	for r, want := range map[*record.Record]int{nil: 0, sample("1"): 1, heldBack: 0} {
		if got := r.CanariesInEffect(); len(got) != want {
			t.Errorf("got %v, want %d", got, want)
		}
	}
}
