package record

import (
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
)

// Role is what a label says of a target.
//
// A label is up to nine tokens joined by dots. Each is a role, then a digest of a target's key or
// of the object's name. It is all that is left to go by when the record is lost.
type Role string

// The roles of a target in a pool.
const (
	// NoRole is that of a target which the label does not mention.
	NoRole Role = ""
	// Weighted is the user's target, to which they gave weight.
	Weighted Role = "s"
	// Unweighted is the user's target, to which they gave none.
	Unweighted Role = "l"
	// Added is our target.
	Added Role = "a"

	// created says that a router created the object.
	created Role = "o"
)

const (
	// maxTokens fills the 63 characters of a label's value.
	maxTokens = 9
	// emptyLabel has no tokens. Stores take an empty label for none.
	emptyLabel = "none"
)

func token(role Role, key string) string { return string(role) + jsontree.Seed.Text(key).Short(5) }

func labelHas(label string, role Role, key string) bool {
	return slices.Contains(strings.Split(label, "."), token(role, key))
}

// isLabel reports whether a text has the form of what Record.Label returns.
func isLabel(text string) bool {
	return text == emptyLabel || !slices.ContainsFunc(strings.Split(text, "."), func(part string) bool { return len(part) != len(token(Added, "")) })
}

// RoleIn returns the role that a label gives the target with this key.
func RoleIn(label, key string) Role {
	for _, role := range []Role{Weighted, Unweighted, Added} {
		if labelHas(label, role, key) {
			return role
		}
	}
	return NoRole
}

// LabelSaysCreated reports whether a label was written on this very object by a router that created it.
func LabelSaysCreated(label string, ref diff.Ref) bool { return labelHas(label, created, ref.String()) }

// Label returns the label to store beside the record.
func (r *Record) Label() string {
	tokens := make([]string, 0, maxTokens)
	add := func(role Role, key string) {
		if t := token(role, key); !slices.Contains(tokens, t) {
			tokens = append(tokens, t)
		}
	}
	for _, route := range r.Routes {
		for _, key := range route.Added {
			add(Added, key)
		}
		for key, weight := range route.UserWeights {
			if weight > 0 || len(route.UserWeights) == 1 {
				add(Weighted, key)
			} else {
				add(Unweighted, key)
			}
		}
	}
	// In reverse order of the alphabet the weighted targets come first, and recovery needs them most.
	slices.Sort(tokens)
	slices.Reverse(tokens)
	tokens = tokens[:min(len(tokens), maxTokens-1)]
	if r.Created {
		tokens = slices.Insert(tokens, 0, token(created, r.Object.String()))
	}
	if len(tokens) == 0 {
		return emptyLabel
	}
	return strings.Join(tokens, ".")
}
