// Package diff builds a whole desired value on a copy of the live one, compares the two,
// and renders the changes. It knows nothing of a server's defaults, or of whose a field is. To keep an object
// that others write to as well, such as a Deployment, use package owned, whose plans are this package's.
//
// There is deliberately no function that just compares two values of the caller's. With one,
// it is easy to mutate the live object, compare it with itself, and never write. Build and
// Baseline both notice that mistake.
package diff

import (
	"errors"
	"reflect"
	"slices"

	"github.com/trafficshift/trafficshift/internal/delta"
	"github.com/trafficshift/trafficshift/jsontree"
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
	// Named is Path for people, with "[name]" for each list item that has a name. It is empty if none has.
	Named string `json:"named,omitempty"`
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
	// selectorIsMap is set for the kinds whose empty selector selects nothing, and is not stored.
	selectorIsMap bool
}

func comparerFor(live any, opts []Option) delta.Comparer {
	var o options
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	if o.allPresent {
		return delta.Comparer{}
	}
	if wrapped, ok := live.(interface{ UnstructuredContent() map[string]any }); ok && !reflect.ValueOf(live).IsZero() {
		live = wrapped.UnstructuredContent()
	}
	o.selectorIsMap = slices.Contains([]string{"Service", "ReplicationController"}, jsontree.String(live, "kind"))
	return delta.Comparer{Present: o.isPresent}
}

// AllPresent makes an empty object differ from none at every key. It suits a desired value
// that was made from the live one, and so spells everything as the server does.
func AllPresent() Option { return func(o *options) { o.allPresent = true } }

// Present names keys of a raw JSON tree at which an empty object differs from none, although Build would take it for none.
func Present(keys ...string) Option {
	return func(o *options) { o.present = append(o.present, keys...) }
}

// Build calls mutate on a deep copy of live, and returns the copy and how it differs.
// No changes means that there is nothing to write.
//
// T may be a raw JSON tree, a Kubernetes object, a protobuf message, or a struct that
// holds unions, as AWS's do. Null and an empty list equal an absent value. An empty object
// is a value, as in "selector: {}", except where the API server would not store the difference: in
// a typed value, an empty map or a zero struct; in a raw tree, one of Kubernetes' maps or plain structs, such
// as labels, data or resources. A field that encodes itself, as a RawExtension does, is compared by its JSON.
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

// isPresent takes any key that it does not know for one where an empty object means something. A write too many does less harm than one that is never made.
func (o options) isPresent(parent, key string) bool {
	switch {
	case slices.Contains(o.present, key), parent == "withoutHeaders", parent == "queryParams":
		return true
	case parent == "headers": // Under an Istio route's own headers, these two hold edits, and any other is a matcher.
		return key != "request" && key != "response"
	}
	switch key {
	case "selector":
		return !o.selectorIsMap
	case "", "metadata", "status", "labels", "annotations", "matchLabels", "nodeSelector", "data", "stringData", "binaryData", "parameters",
		"resources", "limits", "requests", "strategy", "updateStrategy", "loadBalancer", "headers", "set", "add", "sourceLabels":
		return false
	}
	return true
}
