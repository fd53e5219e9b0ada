package diff

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/trafficshift/trafficshift/internal/delta"
	"github.com/trafficshift/trafficshift/jsontree"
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

// String renders the plan as a diff for people. Of a text of several lines it shows those that differ, and of a Secret only the keys.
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
		for _, change := range step.Redacted().Changes {
			for _, part := range byLines(change) {
				if part.Old != nil {
					render(&out, "  - ", cmp.Or(part.Named, part.Path), part.Old)
				}
				if part.New != nil {
					render(&out, "  + ", cmp.Or(part.Named, part.Path), part.New)
				}
			}
		}
	}
	return out.String()
}

// byLines returns a change for each line that differs, if both sides are texts of several lines.
func byLines(change Change) (changes []Change) {
	var sides [2][]any
	for i, side := range [2]any{change.Old, change.New} {
		for line := range strings.SplitSeq(jsontree.String(side), "\n") {
			sides[i] = append(sides[i], line)
		}
	}
	if len(sides[0]) < 2 || len(sides[1]) < 2 {
		return []Change{change}
	}
	lines, _ := delta.Comparer{}.Compare(sides[0], sides[1]) // Lists of strings always compare.
	for _, line := range lines {
		index, _ := strconv.Atoi(line.Path[1:])
		changes = append(changes, Change{Path: fmt.Sprintf("%s, line %d", cmp.Or(change.Named, change.Path), index+1), Old: line.Old, New: line.New})
	}
	return changes
}

// Redacted returns the step with each of a Secret's values replaced by "(hidden)". String and MarshalJSON go through it.
func (s Step) Redacted() Step {
	if s.Object.Kind != "Secret" {
		return s
	}
	s.Changes = slices.Clone(s.Changes)
	for i, change := range s.Changes {
		s.Changes[i].Old, s.Changes[i].New = hidden(change.Path, change.Old), hidden(change.Path, change.New)
	}
	return s
}

// hidden hides annotations too, since kubectl keeps a copy of the whole Secret in one.
func hidden(path string, value any) any {
	if object, isObject := value.(map[string]any); isObject {
		keys := make(map[string]any, len(object))
		for key, inner := range object {
			keys[key] = hidden(path+"/"+key, inner)
		}
		return keys
	}
	isHarmless := slices.ContainsFunc([]string{"/apiVersion", "/kind", "/type", "/immutable", "/metadata/"}, func(field string) bool { return strings.HasPrefix(path, field) })
	if value == nil || isHarmless && !strings.HasPrefix(path, "/metadata/annotations") {
		return value
	}
	return "(hidden)"
}

// MarshalJSON writes the step as Redacted returns it.
func (s Step) MarshalJSON() ([]byte, error) {
	type fields Step
	return json.Marshal(fields(s.Redacted()))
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
