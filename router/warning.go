package router

import "slices"

// Warning is something that a call did although it could not check it, or would not advise it.
// It holds nothing up. A warning that comes from a request is given only by the calls that make
// that request.
type Warning struct {
	Kind WarningKind
	// Message is a sentence for people. It fits an Event.
	Message string
}

// WarningKind says what a Warning is about.
type WarningKind string

// The kinds of Warning.
const (
	// WarningCannotRead means that a right is missing, so that something went unchecked. The message
	// names the right.
	WarningCannotRead WarningKind = "CannotRead"
	// WarningNotRestored means that Finalize has left a route or a selector other than the user wrote it,
	// because theirs leads to no pods.
	WarningNotRestored WarningKind = "NotRestored"
	// WarningReadinessUnknown means that the pods of a backend which is not a Service cannot be seen, so
	// that it gets its traffic unchecked.
	WarningReadinessUnknown WarningKind = "ReadinessUnknown"
	// WarningInheritedHost means that a backend's requests get the Host that a route sets for another,
	// which a proxy behind it may route by.
	WarningInheritedHost WarningKind = "InheritedHost"
)

// withWarnings appends those of more that are new.
func withWarnings(warnings, more []Warning) []Warning {
	for _, warning := range more {
		if !slices.Contains(warnings, warning) {
			warnings = append(warnings, warning)
		}
	}
	return warnings
}
