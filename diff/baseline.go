package diff

import "github.com/trafficshift/trafficshift/internal/delta"

// Baseline is a live value, and enough to tell whether it has been changed since. It is for code
// that builds the desired value by copying only what it changes. For a raw JSON tree that costs
// far less than Build, since nothing else is copied.
//
// The zero Baseline stands for an object that does not exist yet.
type Baseline[T any] struct {
	live    T
	witness delta.Witness
}

// NewBaseline must be called before live is handed to anything that might change it.
func NewBaseline[T any](live T) (Baseline[T], error) {
	witness, err := delta.NewWitness(live)
	if err != nil {
		return Baseline[T]{}, err
	}
	return Baseline[T]{live: live, witness: witness}, nil
}

// Compare returns how desired differs from the live value, by the rules that Build sets out. The
// two may share memory. If the live value has changed since NewBaseline, the error is ErrLiveMutated.
func (b Baseline[T]) Compare(desired T, opts ...Option) ([]Change, error) {
	comparer := comparerFor(b.live, opts)
	mutated, err := b.witness.Changed(b.live, comparer)
	if err != nil {
		return nil, err
	}
	if mutated {
		return nil, ErrLiveMutated
	}
	found, err := comparer.Compare(b.live, desired)
	if err != nil {
		return nil, err
	}
	var changes []Change
	for _, change := range found {
		changes = append(changes, Change(change))
	}
	return changes, nil
}
