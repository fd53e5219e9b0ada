package diff

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Ref names an object. For App Mesh, Namespace is the mesh.
type Ref struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// String returns "Kind namespace/name".
func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// Action is what a Step does to its object.
type Action string

// The actions of a Step.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
)

// Step is one write to one object.
type Step struct {
	Action Action `json:"action"`
	Object Ref    `json:"object"`
	// Changes are those to the object's content. They are empty for a delete, and for a
	// write that changes only the record.
	Changes []Change `json:"changes,omitempty"`
	// Note says what the write does besides Changes.
	Note string `json:"note,omitempty"`
	// Reason is package ownership's, for a step that claims, releases or deletes its object or
	// changes how it is owned. String leaves it out.
	Reason string `json:"reason,omitempty"`
}

// Plan is a list of writes, in the order in which they are made.
type Plan []Step

// String renders the plan as a diff for people.
func (p Plan) String() string {
	if len(p) == 0 {
		return "no changes\n"
	}
	var out strings.Builder
	for _, step := range p {
		fmt.Fprintf(&out, "%s %s", step.Action, step.Object)
		if step.Note != "" {
			fmt.Fprintf(&out, " (%s)", step.Note)
		}
		out.WriteByte('\n')
		for _, change := range step.Changes {
			if change.Old != nil {
				render(&out, "  - ", change.Path, change.Old)
			}
			if change.New != nil {
				render(&out, "  + ", change.Path, change.New)
			}
		}
	}
	return out.String()
}

// MarshalJSON writes the plan as a list, which is [] when it is empty.
func (p Plan) MarshalJSON() ([]byte, error) {
	return json.Marshal(append([]Step{}, p...))
}

// render writes a value on one line, or as an indented outline when it would not fit.
func render(out *strings.Builder, margin, label string, value any) {
	const width = 100
	if label == "" {
		label = "/"
	}
	line := margin + label + ": " + compact(value)
	object, isObject := value.(map[string]any)
	list, isList := value.([]any)
	if len(line) <= width || !isObject && !isList {
		out.WriteString(line + "\n")
		return
	}
	out.WriteString(margin + label + ":\n")
	for _, key := range slices.Sorted(maps.Keys(object)) {
		render(out, margin+"  ", key, object[key])
	}
	for i, item := range list {
		render(out, margin+"  ", fmt.Sprint(i), item)
	}
}

func compact(value any) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return fmt.Sprint(value)
	}
	return strings.TrimSuffix(out.String(), "\n")
}
