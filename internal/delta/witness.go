package delta

import (
	"math"
	"math/bits"

	"github.com/trafficshift/trafficshift/jsontree"
)

// Witness remembers enough of a value to tell whether it has changed. The zero Witness remembers
// nothing, and reports no change.
type Witness struct {
	// fingerprint is for a raw JSON tree, and costs no allocation. It is never stored.
	fingerprint    uint64
	hasFingerprint bool
	// clone is for a typed value, whose hidden fields may change although its meaning does not.
	clone any
}

// NewWitness looks at a value as it is now.
func NewWitness(value any) (w Witness, err error) {
	if !isRaw(value) {
		w.clone, err = Clone(value)
		return w, err
	}
	defer recoverInto(&err)
	return Witness{fingerprint: fingerprint(value, 0), hasFingerprint: true}, nil
}

// Changed reports whether value differs from what it was at NewWitness.
func (w Witness) Changed(value any, comparer Comparer) (changed bool, err error) {
	if w.clone != nil {
		changes, err := comparer.Compare(w.clone, value)
		return len(changes) > 0, err
	}
	defer recoverInto(&err)
	return w.hasFingerprint && fingerprint(value, 0) != w.fingerprint, nil
}

// Each kind of value starts from a number of its own, so that "1", 1 and [1] differ.
const (
	objectStart = iota + 1
	listStart
	textStart
	numberStart
	trueStart
	falseStart
)

func fingerprint(value any, depth int) uint64 {
	switch v := plain(value).(type) {
	case map[string]any:
		var sum uint64 // a sum, because a map has no order
		for key, item := range v {
			sum += mix(fingerprintText(key), fingerprint(item, deeper(depth)))
		}
		return mix(objectStart, sum)
	case []any:
		sum := uint64(listStart)
		for _, item := range v {
			sum = mix(sum, fingerprint(item, deeper(depth)))
		}
		return sum
	case string:
		return fingerprintText(v)
	case bool:
		if v {
			return trueStart
		}
		return falseStart
	case int64:
		return mix(numberStart, uint64(v))
	case uint64:
		return mix(numberStart, v)
	default:
		if number, ok := jsontree.Number(v); ok {
			return mix(numberStart, math.Float64bits(number))
		}
		return 0
	}
}

// fingerprintText takes eight bytes at a time, since most of an object's size is its annotations.
func fingerprintText(text string) uint64 {
	sum := mix(textStart, uint64(len(text)))
	var word uint64
	for i := range len(text) {
		word = word<<8 | uint64(text[i])
		if i%8 == 7 {
			sum = mix(sum, word)
		}
	}
	return mix(sum, word)
}

// mix folds a word into a sum. For a given sum, different words give different results.
func mix(sum, word uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	return bits.RotateLeft64((sum*odd^word)*odd, 29)
}
