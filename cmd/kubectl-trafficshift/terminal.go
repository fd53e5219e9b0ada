package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/routing"
)

// terminal is the only way to the output streams. Anyone who can edit a route chooses text that is
// printed here, so nothing passes that could move the cursor, or make a line read as another.
type terminal struct{ w io.Writer }

// print writes text that has lines of its own.
func (t terminal) print(text string) {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = escape(line)
	}
	_, _ = io.WriteString(t.w, strings.Join(lines, "\n")) // There is nowhere to report a closed stream.
}

// printf keeps each argument on one line.
func (t terminal) printf(format string, args ...string) {
	escaped := make([]any, len(args))
	for i, arg := range args {
		escaped[i] = escape(arg)
	}
	t.print(fmt.Sprintf(format, escaped...))
}

// printJSON keeps every value as it is, since escape spells a character as JSON does.
func (t terminal) printJSON(value any) error {
	data, err := json.MarshalIndent(value, "", "    ")
	if err == nil {
		t.print(string(data) + "\n")
	}
	return err
}

func (t terminal) printPlan(plan diff.Plan) {
	plan = slices.Clone(plan)
	for i := range plan {
		plan[i].Changes = slices.Clone(plan[i].Changes)
		for j, change := range plan[i].Changes {
			plan[i].Changes[j].Path = escape(change.Path) // Values are printed as JSON, and keys are not.
		}
	}
	t.print(strings.TrimSuffix(plan.String(), "\n") + "\n")
}

// escape spells out control characters, and those that end a line or turn its direction.
func escape(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// inOurWords replaces the library's advice to a programmer with this program's flags and fields.
func inOurWords(message string) string {
	return strings.NewReplacer(
		"pass the option router.Keep", "finalize with --keep",
		"pass the option router.Force", "pass --force",
		"CloneOf and Revision", "cloneOf and revision",
	).Replace(routing.Reword(message))
}
