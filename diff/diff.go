// Package diff builds a whole desired value on a copy of the live one, compares the two,
// and renders the changes. It is useful in any controller.
//
// There is deliberately no function that just compares two values of the caller's. With one,
// it is easy to mutate the live object, compare it with itself, and never write. Build and
// Baseline both notice that mistake.
package diff

import (
	"errors"
	"slices"

	"github.com/trafficshift/trafficshift/internal/delta"
)

var (
	// ErrLiveMutated means that the live value was changed while the desired one was built.
	ErrLiveMutated = errors.New("the live value was changed instead of its copy")
	// ErrUncomparable means that a value could not be copied or compared: it is cyclic, say.
	ErrUncomparable = delta.ErrUncomparable
)

// Change is one difference between a live and a desired value.
type Change struct {
	// Path is a JSON pointer. A list index is the item's place in the desired list or,
	// for a removed item, in the live one.
	Path string `json:"path"`
	// Old and New are raw JSON values. Old is nil for an addition, and New for a removal.
	Old any `json:"old,omitempty"`
	New any `json:"new,omitempty"`
}

// Option adjusts how values are compared.
type Option func(*options)

type options struct {
	present []string
	// allPresent makes every empty object differ from none.
	allPresent bool
}

func comparerFor(opts []Option) delta.Comparer {
	var o options
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	if o.allPresent {
		return delta.Comparer{}
	}
	return delta.Comparer{Present: o.isPresent}
}

// AllPresent makes an empty object differ from none at every key. It suits a desired value
// that was made from the live one, and so spells everything as the server does.
func AllPresent() Option { return func(o *options) { o.allPresent = true } }

// Present names more keys of a raw JSON tree at which an empty object differs from none.
func Present(keys ...string) Option {
	return func(o *options) { o.present = append(o.present, keys...) }
}

// Build calls mutate on a deep copy of live, and returns the copy and how it differs.
// No changes means that there is nothing to write.
//
// T may be a raw JSON tree, a Kubernetes object, a protobuf message, or a struct that
// holds unions, as AWS's do. Null, an empty list and an empty object equal an absent value,
// except where presence is the meaning: a set pointer or message in a typed value and, in
// a raw tree, a matcher under headers, withoutHeaders or queryParams, a key that Kubernetes
// or Istio reads that way (such as retries or emptyDir), or one named with Present.
// Under headers, the keys request and response are read as header edits, not as matchers.
//
// What an unexported field points to is shared with live, unless its struct is a protobuf
// message or has a DeepCopy method on its value. Mutate must leave that alone.
func Build[T any](live T, mutate func(desired *T) error, opts ...Option) (desired T, changes []Change, err error) {
	var zero T
	baseline, err := NewBaseline(live)
	if err != nil {
		return zero, nil, err
	}
	if desired, err = delta.Clone(live); err != nil {
		return zero, nil, err
	}
	if mutate != nil {
		if err := mutate(&desired); err != nil {
			return zero, nil, err
		}
	}
	if changes, err = baseline.Compare(desired, opts...); err != nil {
		return zero, nil, err
	}
	return desired, changes, nil
}

func (o options) isPresent(parent, key string) bool {
	switch parent {
	case "withoutHeaders", "queryParams":
		return true
	case "headers":
		// Under a route's own headers, these two hold edits rather than matchers.
		return key != "request" && key != "response"
	}
	switch key {
	case "retries", "mirrorPercentage", "percentage", "outlierDetection", "corsPolicy", "tls",
		"emptyDir", "podSelector", "namespaceSelector", "labelSelector":
		return true
	}
	return slices.Contains(o.present, key)
}
