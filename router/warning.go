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
	// WarningCannotRead means that something could not be read, and that the call went on because it gave no canary
	// more on the strength of it, or because the caller has replaced readiness. The message names the right.
	WarningCannotRead WarningKind = "CannotRead"
	// WarningNotRestored means that Finalize has left a route or a selector other than the user wrote it,
	// because theirs leads to no pods.
	WarningNotRestored WarningKind = "NotRestored"
	// WarningReadinessUnknown means that a backend which is not a Service has no pods in this cluster to
	// judge it by, as with a ServiceEntry. It gets its traffic unchecked.
	WarningReadinessUnknown WarningKind = "ReadinessUnknown"
	// WarningInheritedHost means that a promoted backend's requests get the Host that the user's route sets for
	// the former stable. Nothing in the cluster says whether a proxy behind it routes by that.
	WarningInheritedHost WarningKind = "InheritedHost"
)

// withNew appends those of more that are not there yet.
func withNew[T comparable](all, more []T) []T {
	for _, item := range more {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}
