package router

import "strings"

// Feature is a set of things that a Traffic can ask for and a provider may lack.
// Combine them with |.
type Feature uint32

// The features.
const (
	// HeaderMatch is Match.Headers.
	HeaderMatch Feature = 1 << iota
	// CookieMatch is Match.Cookies.
	CookieMatch
	// QueryMatch is Match.Query.
	QueryMatch
	// PathMatch is Match.Path.
	PathMatch
	// MethodMatch is Match.Method.
	MethodMatch
	// SourceLabelMatch is Match.SourceLabels.
	SourceLabelMatch
	// HeaderPattern is a header match other than Exact.
	HeaderPattern
	// QueryPattern is a query match other than Exact.
	QueryPattern
	// PathRegex is a path match by Regex.
	PathRegex
	// Mirroring is Canary.Mirror.
	Mirroring
	// HeaderEditing is Canary.RequestHeaders and Canary.ResponseHeaders.
	HeaderEditing
	// Stickiness is Traffic.Sticky.
	Stickiness
	// Subsets is two backends on one Service.
	Subsets
	// ServiceEditing is Backend.Pin and Backend.CloneOf.
	ServiceEditing
	// Weights is Canary.Percent.
	Weights
	// OtherKinds is Backend.Kind.
	OtherKinds
	// OtherNamespaces is Backend.Namespace.
	OtherNamespaces
	// HostRewrite is a Host in Canary.RequestHeaders. It needs HeaderEditing too.
	HostRewrite
)

// String lists the features in words.
func (f Feature) String() string {
	var names []string
	for i, name := range [...]string{
		"header matches", "cookie matches", "query matches", "path matches", "method matches",
		"source label matches", "header matches other than exact", "query matches other than exact",
		"path matches by regex", "mirroring", "header edits", "sticky sessions",
		"two backends on one Service", "pinning and cloning Services", "weights",
		"backends of other kinds", "backends in other namespaces", "a Host for a canary",
	} {
		if f&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}
