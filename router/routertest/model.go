package routertest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Config describes one router of a Fake or a Mesh.
type Config struct {
	Owner ownership.Owner
	// Routes limits the shift to these named routes. By default it is all that lead to stable.
	Routes   []string
	Settings router.Settings
	// BeforeWrite, if set, is called before each write that the router sends, on the caller's
	// goroutine and with no lock held. If it returns an error, the write fails and has no effect.
	BeforeWrite func() error
}

// Route is an HTTP route as the user wrote it.
type Route struct {
	Name string
	// Path is the prefix of the requests that it takes. A Fake reads an empty one as "/".
	Path string
	// To holds the weight of each Service that it leads to.
	To map[string]int
	// Timeout stands for all the settings of a route that are not a router's to change.
	Timeout time.Duration
}

// Request is an HTTP request to be routed.
type Request struct {
	// Method and Path default to "GET" and "/" on a Fake. The suite always sets them.
	Method, Path string
	// Headers has names in any case. The suite uses lower case.
	Headers, Query map[string]string
	// SourceLabels are those of the calling pod.
	SourceLabels map[string]string
}

// Reply says what becomes of requests like one Request. It is zero if no route takes them.
type Reply struct {
	// Shares add up to 100. Like Mirrors, they leave out destinations that get nothing.
	Shares, Mirrors []Share
	// Timeout is that of the route which takes them.
	Timeout time.Duration
	// HasPolicy is set if the policy of Mesh.AttachPolicy applies to them.
	HasPolicy bool
	// Needs lists the destinations without whose pods the proxy fails all these requests, whatever their
	// share. Find them out on the real proxy: to Traefik they are all that a route lists, even at weight 0.
	Needs []string
}

// Share is the part of a Reply's requests that one destination gets.
type Share struct {
	// Destination is the name of a Service. For a subset it is any name that tells it from the
	// rest: a Fake writes "service{label=value}".
	Destination string
	Percent     float64
	// RequestHeaders and ResponseHeaders hold what is set or added, under lower-case names.
	RequestHeaders, ResponseHeaders map[string]string
}

// String spells the Shares in order of name, such as "web=90 web-canary=10".
func (r Reply) String() string {
	return spell(r.Shares, func(destination string) string { return destination })
}

// spell adds up the shares that have one name.
func spell(shares []Share, name func(destination string) string) string {
	totals := map[string]float64{}
	for _, share := range shares {
		totals[name(share.Destination)] += share.Percent
	}
	var words []string
	for _, key := range slices.Sorted(maps.Keys(totals)) {
		words = append(words, fmt.Sprintf("%s=%.6g", key, totals[key]))
	}
	return strings.Join(words, " ")
}
