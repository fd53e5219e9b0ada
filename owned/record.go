package owned

import (
	"encoding/json"
	"fmt"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// recordFormat rises whenever an older version would misread a record.
const recordFormat = 1

// The values of a claim's label, which is all that is left if its record is lost.
const (
	labelCreated = "created"
	labelKept    = "kept"
)

// record is what a set stores on each of its objects.
type record struct {
	// Format also tells a set's record from any other.
	Format int `json:"setFormat"`
	ownership.Claim
	Set string `json:"set"`
	// Proof is the result of the last lookup of the owner.
	Proof ownership.Proof `json:"proof,omitempty"`
	// Digest is that of the desired object. Fields has one for each field that was then ours.
	Digest    string      `json:"digest,omitempty"`
	Fields    string      `json:"fields,omitempty"`
	Displaced []displaced `json:"displaced,omitempty"`
}

// displaced is a field as it was before we took it.
type displaced struct {
	Path  fieldPath       `json:"path"`
	Value json.RawMessage `json:"value"`
	// Holders are entries of managedFields, without their fields.
	Holders []kube.Tree `json:"holders,omitempty"`
}

// readRecord returns nil unless a mark is a set's, and was written on this very object.
func readRecord(object *kube.Object, id string) *record {
	r := new(record)
	if json.Unmarshal([]byte(object.Marks.Claims[id].Record), r) != nil || r.Format == 0 || r.Object != ownership.ObjectName(object.Ref) {
		return nil
	}
	return r
}

// recordOn returns the set's record on an object, or nil if that is not the set's. A lost one is made up from the label, if
// managedFields shows that the set has written the object.
func (s *set) recordOn(object *kube.Object) *record {
	if object == nil {
		return nil
	}
	if r := readRecord(object, s.id); r != nil {
		return r
	}
	mark := object.Marks.Claims[s.id]
	isCopied := json.Valid([]byte(mark.Record))
	if mark.Label == "" || isCopied || len(fieldsOf(object, s.objects.Manager())) == 0 {
		return nil
	}
	r := &record{Format: recordFormat, Set: s.Name, Claim: ownership.Claim{Owner: s.Owner, Strategy: ownership.Shared, Object: ownership.ObjectName(object.Ref)}}
	if mark.Label == labelCreated {
		r.Strategy, r.Created = ownership.Label, true
	}
	return r
}

func (r *record) mark() ownership.Mark {
	text, _ := json.Marshal(r) // It holds only what was decoded from JSON.
	if r.Created && r.Strategy != ownership.Shared {
		return ownership.Mark{Label: labelCreated, Record: string(text)}
	}
	return ownership.Mark{Label: labelKept, Record: string(text)}
}

func (r *record) checkFormat() error {
	if r != nil && r.Format > recordFormat {
		return &router.Error{Kind: router.ErrRecord, Object: diff.Ref(r.Object), Message: fmt.Sprintf("its format is %d, and this version reads up to %d; upgrade the controller", r.Format, recordFormat)}
	}
	return nil
}
