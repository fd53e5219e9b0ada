package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Format is the one that this version writes, and the newest that it reads. It rises whenever an older version would misread
// a record, or lose part of it. CONTRIBUTING.md lists the steps.
const Format = 3

const sumField = `,"sum":"`

// Encode returns JSON whose last field is a checksum of the text before it. A record decides
// what may be deleted, so one that was edited by hand must not be believed.
func (r *Record) Encode() (string, error) {
	stored := *r
	stored.Format = Format
	data, err := json.Marshal(&stored)
	if err != nil {
		return "", &router.Error{Kind: router.ErrInvalid, Object: r.Object, Message: "the record cannot be encoded", Cause: err}
	}
	text := string(data[:len(data)-1])
	return text + sumField + checksum(text) + `"}`, nil
}

// IsARouters reports whether a mark, whose record may be damaged, is a router's. Other claimants keep theirs under the same keys.
func IsARouters(mark ownership.Mark) bool {
	const start = `{"format":`
	text := mark.Record
	saysSomething := json.Valid([]byte(text)) && len(text) > len("{}")
	beginsAsOne := strings.HasPrefix(text, start) || strings.HasPrefix(start, text)
	endsAsOne := strings.Contains(text, `"provider":`) && strings.Contains(text, sumField)
	return endsAsOne || beginsAsOne && strings.Contains(text, `"router":`) || !saysSomething && (beginsAsOne || isLabel(mark.Label))
}

// IsQualified reports whether a backend has a Kind or a Namespace.
func IsQualified(b router.Backend) bool { return b.Kind != "" || b.Namespace != "" }

func checksum(text string) string { return jsontree.Seed.Text(text).Short(8) }

// Decode reads the record that is stored on an object under a claim's ID. Its error is a
// router.ErrRecord that says how to recover.
func Decode(ref diff.Ref, id, text string) (*Record, error) {
	r := new(Record)
	err := json.Unmarshal([]byte(text), r) // fills in Format even if other fields have new types
	if r.Format > Format {
		return nil, &router.Error{Kind: router.ErrRecord, Object: ref, Field: ownership.KeyPrefix + id,
			Message: fmt.Sprintf("its format is %d, and this version reads up to %d; upgrade the controller", r.Format, Format)}
	}
	if err == nil {
		err = r.verify(text)
	}
	if err == nil && r.Format < Format {
		err = r.migrate(text)
	}
	if err != nil {
		return nil, &router.Error{Kind: router.ErrRecord, Object: ref, Field: ownership.KeyPrefix + id,
			Message: "it is damaged; remove the record but not the label of the same key, and Apply again", Cause: err}
	}
	return r, nil
}

func (r *Record) verify(text string) error {
	at := strings.LastIndex(text, sumField)
	if at < 0 || text[at+len(sumField):] != checksum(text[:at])+`"}` {
		return errors.New("its checksum is wrong")
	}
	if r.Format < 1 {
		return errors.New("it has no format")
	}
	return nil
}
