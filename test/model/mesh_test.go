package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/router"
)

// Every mesh has the Services v1, v2 and v3, which select one version each, and legacy, whose pods
// never die. On Kubernetes, web selects all three versions. Each version has a front and a back pod.
func versions() []string { return []string{"v1", "v2", "v3"} }

// pod is named like "v1/front".
type pod string

const legacyPod pod = "legacy/back"

func (p pod) labels() map[string]string {
	version, tier, _ := strings.Cut(string(p), "/")
	app := "web"
	if p == legacyPod {
		app = "legacy"
	}
	return map[string]string{"app": app, "version": version, "tier": tier, hashLabel: version}
}

// hashLabel is what another controller pins a Service by.
const hashLabel = "rollouts-pod-template-hash"

func allPods() []pod {
	return []pod{"v1/back", "v1/front", "v2/back", "v2/front", "v3/back", "v3/front", legacyPod}
}

// selected returns the pods, dead or alive, that have all the labels of every selector.
func selected(selectors ...map[string]string) (pods []pod) {
	for _, p := range allPods() {
		labels, fits := p.labels(), true
		for _, selector := range selectors {
			for key, value := range selector {
				fits = fits && labels[key] == value
			}
		}
		if fits {
			pods = append(pods, p)
		}
	}
	return pods
}

// flow is a share of some requests, and the pods that their destination selects.
type flow struct {
	pods    []pod
	percent float64
	// setsCookie is set if its responses have the cookie that a canary adds.
	setsCookie bool
	// needs has the pods of each Service without which its whole route fails.
	needs [][]pod
	// fallback takes its requests while it has no pods.
	fallback []pod
}

// canaryCookie is what a canary may add to its responses.
const canaryCookie = "beta=1"

// request is a path and the value of the header x-group.
type request struct{ path, group string }

// requestsTo returns the requests that are followed through a route. One path is a prefix of
// another as text, and not segment by segment.
func requestsTo(r route) []request {
	return []request{{r.prefix(), ""}, {r.prefix() + "/api", "a"}, {r.prefix() + "/apiv2", "b"}}
}

// destination is a Service, or one of the user's subsets of it.
type destination struct{ service, subset string }

// userSubsets are in the user's DestinationRule for web.
func userSubsets() map[string]map[string]string {
	return map[string]map[string]string{"v1": {"version": "v1"}, "front": {"tier": "front"}, "v1-front": {"version": "v1", "tier": "front"}}
}

// route is one of the user's routes, as they wrote it.
type route struct {
	// id is kept in a field that routers do not read. path is another number, which only a twin shares.
	id, path int
	name     string
	to       destination
	// withLegacy gives legacy a fifth of the requests, and listsV2 lists the Service v2 without weight.
	withLegacy, listsV2 bool
}

// twin returns an unnamed route that differs from r only in a field that routers do not read.
func (r route) twin(id int) route {
	r.id, r.name = id, ""
	return r
}

func (r route) prefix() string { return fmt.Sprintf("/p%03d", r.path) }

// weighted is one entry of a route.
type weighted struct {
	destination
	weight int
}

func (r route) entries() []weighted {
	entries := []weighted{{r.to, 100}}
	if r.withLegacy {
		entries = []weighted{{r.to, 80}, {destination{service: "legacy"}, 20}}
	}
	if r.listsV2 {
		entries = append(entries, weighted{destination{service: "v2"}, 0})
	}
	return entries
}

// config is what a controller passes to a provider's New.
type config struct {
	owner   string
	objects []string
	// template, if set, has the object web generated with these routes.
	template []route
	// hook sets mutual TLS on generated DestinationRules.
	hook bool
	// fickleHook has the hooks give another result each time.
	fickleHook bool
	settings   router.Settings
}

// abilities is what can be drawn for a mesh.
type abilities struct {
	kubernetes, subsets, prefixBySegment bool
	// ingress is for a provider without templates, in which a route cannot be told from its twin.
	ingress bool
	// singleCanary allows a route one Service, and one canary with a share and a header.
	singleCanary bool
}

// mesh is a provider, with the user, the pods and the proxies around it.
type mesh interface {
	abilities() abilities
	// router runs in one of two processes, which share nothing in memory.
	router(process int, c config) router.Router
	restart(process int, cache cacheKind)
	// stall has the caches hear of no more changes, or catch up.
	stall(stalled bool)
	// onRequest is called before each of the library's requests, and may make it fail. afterWrite is
	// called once a write has landed.
	watch(onRequest func(write bool) fault, afterWrite func())

	// follow says where an object's routes send a request, and its mirrored copies.
	follow(object string, r request) (flows, mirrors []flow)
	// dump spells out the user's route objects, and everything else that routers write.
	dump() string

	// put writes an object as its manifest says, with or without the marks that it has.
	put(object string, routes []route, keepMarks bool)
	// rewrite gives a live route another name and path. With keep, the original stays as well.
	rewrite(object string, id int, as route, keep bool)
	add(object string, r route)
	remove(object string, id int)
	reverse(object string)
	// editAdded gives a setting to each entry with weight that the user's routes did not have, and returns how many have it.
	editAdded(object string, routes []route) int
	countEdited(object string) int
	// omitsEntries reports whether an entry of the user's has been taken out of a route. A copy of that route
	// would not lead to stable at all, and so would be the user's own.
	omitsEntries(object string) bool
	deleteObject(object string)
	exists(object string) bool
	// fill leaves only a few bytes of room for records on an object, or frees the room again.
	fill(object string, full bool)
	// setQuota has every creation of the library's refused, or allowed again.
	setQuota(exceeded bool)

	setPod(p pod, alive bool)
	// setService creates one of the user's Services as they wrote it, or deletes any.
	setService(name string, exists bool)
	hasService(name string) bool
	podsOfService(name string) []pod
	// setHash pins the Service web to a version by hashLabel, or with "" takes that label out of its selector.
	setHash(version string)
}

// fault is what becomes of one of the library's requests.
type fault int

const (
	noFault fault = iota
	refused
	replyLost
)

// spell writes flows as "v1/back+v1/front=90 v2/front=10".
func spell(flows []flow) string {
	shares := map[string]float64{}
	for _, f := range flows {
		if f.percent > 0 {
			pods := strings.ReplaceAll(strings.Trim(fmt.Sprint(f.pods), "[]"), " ", "+")
			if f.setsCookie {
				pods += "+cookie"
			}
			shares[pods] += f.percent
		}
	}
	var words []string
	for _, pods := range slices.Sorted(maps.Keys(shares)) {
		words = append(words, fmt.Sprintf("%s=%.4f", pods, shares[pods]))
	}
	return strings.Join(words, " ")
}
