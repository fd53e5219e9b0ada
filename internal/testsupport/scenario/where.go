package scenario

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// Nobody stands for the versions behind a destination that has no pods.
const Nobody = "none"

// Get is a request for a path, with pairs of header names and values.
func Get(path string, headers ...string) meshsim.Request {
	request := meshsim.Request{Path: path, Headers: map[string]string{}}
	for pair := range slices.Chunk(headers, 2) {
		request.Headers[pair[0]] = pair[1]
	}
	return request
}

// state is the namespace at one moment.
type state struct {
	w                       *World
	routes, rules, services []kube.Tree
	// ingresses are all the objects that an ingress controller reads.
	ingresses []kube.Tree
}

func (w *World) state() state {
	s := state{w: w, routes: w.List("VirtualService"), rules: w.List("DestinationRule"), services: w.List("Service")}
	for _, kind := range append([]string{"HTTPRoute"}, w.moreKinds...) {
		s.routes = append(s.routes, w.List(kind)...)
	}
	s.rules = append(s.rules, w.meshWide...)
	if !w.mesh.isIngress() {
		return s
	}
	s.ingresses = w.List(w.mesh.Kind)
	s.routes = append(s.routes, slices.DeleteFunc(slices.Clone(s.ingresses), isCanaryIngress)...)
	if w.mesh == Traefik() {
		s.ingresses = slices.Concat(s.ingresses, w.List("TraefikService"), w.List("Middleware"))
	}
	return s
}

func (s state) route(object kube.Tree, request meshsim.Request) meshsim.Outcome {
	switch object["kind"] {
	case "VirtualService":
		return meshsim.Istio(object, s.rules, request)
	case "Ingress", "IngressRoute":
		return s.throughIngress(object, request)
	}
	return meshsim.Gateway(object, request)
}

// Route returns what the first route object of that name does with a request.
func (w *World) Route(name string, request meshsim.Request) meshsim.Outcome {
	s := w.state()
	return s.route(named(s.routes, name), request)
}

// versions names the pods that a destination reaches, such as "v1+v2".
func (w *World) versions(s state, d meshsim.Destination) string {
	service := named(s.services, d.Service)
	var reached []string
	for _, version := range slices.Sorted(maps.Keys(w.pods)) {
		selects := service != nil && !d.MissingSubset && w.pods[version] > 0
		for _, selector := range []map[string]string{jsontree.Strings(service, "spec", "selector"), d.Labels} {
			for key, value := range selector {
				selects = selects && map[string]string{"app": "web", "version": version}[key] == value
			}
		}
		if selects {
			reached = append(reached, version)
		}
	}
	if reached == nil {
		return Nobody
	}
	return strings.Join(reached, "+")
}

func (w *World) spell(s state, destinations []meshsim.Destination) string {
	shares := map[string]float64{}
	for _, d := range destinations {
		shares[w.versions(s, d)] += d.Percent
	}
	var words []string
	for _, versions := range slices.Sorted(maps.Keys(shares)) {
		words = append(words, fmt.Sprintf("%s=%v", versions, math.Round(shares[versions]*1e6)/1e6))
	}
	return strings.Join(words, " ")
}

// Where says which pods the route object web sends a request to, such as "v1=90 v2=10".
func (w *World) Where(request meshsim.Request) string { return w.whereIn("web", request) }

func (w *World) whereIn(object string, request meshsim.Request) string {
	s := w.state()
	return w.spell(s, s.route(named(s.routes, object), request).Destinations)
}

// Expect checks Where for each request, or for a plain one.
func (w *World) Expect(want string, requests ...meshsim.Request) {
	w.Helper()
	if requests == nil {
		requests = []meshsim.Request{Get("/")}
	}
	for _, request := range requests {
		if got := w.Where(request); got != want {
			w.Fatalf("%+v goes to %q, want %q\n%s", request, got, want, w.Snapshot())
		}
	}
}

// watchdog holds what inspect knew before a write.
type watchdog struct {
	unwatched bool
	// mesh is the provider under test, if Run has made the world.
	mesh Mesh
	// moreKinds are the kinds of route beyond the usual two, and meshWide the rules in other namespaces.
	moreKinds []string
	meshWide  []kube.Tree

	// lost is the share that reaches nobody, by route object and request.
	lost map[string]float64
	// selects is what each Service and subset selects, and carried whether it has traffic.
	selects map[string]string
	carried map[string]bool
	// changed and unrouted are when the library last did that to a destination.
	changed, unrouted map[string]time.Time
}

// Unwatch turns the watchdog off, for tests that ask for unsafe steps or write in parallel.
func (w *World) Unwatch() { w.unwatched = true }

// inspect looks at the cluster. If write names a request, it blames that for what got worse.
func (w *World) inspect(write string) {
	s := w.state()
	lost, carried, selects := map[string]float64{}, map[string]bool{}, map[string]string{}
	for _, service := range s.services {
		selects[jsontree.String(service, "metadata", "name")+"/"] = fmt.Sprint(jsontree.Get(service, "spec", "selector"))
	}
	for _, rule := range s.rules {
		for _, subset := range jsontree.List(rule, "spec", "subsets") {
			selects[jsontree.String(rule, "spec", "host")+"/"+jsontree.String(subset, "name")] = fmt.Sprint(jsontree.Get(subset, "labels"))
		}
	}
	for _, object := range s.routes {
		for i, request := range []meshsim.Request{Get("/"), Get("/", "version", "canary"), Get("/foo"), {Protocol: "tcp"}} {
			key := fmt.Sprint(object["kind"], " ", jsontree.Get(object, "metadata", "name"), " request ", i)
			outcome := s.route(object, request)
			for _, d := range slices.Concat(outcome.Destinations, outcome.Mirrors) {
				carried[d.Service+"/"+d.Subset] = true
				if lost[key] += 0; w.versions(s, d) == Nobody {
					lost[key] += d.Percent
				}
			}
		}
	}
	if write != "" {
		w.blame(write, s, lost, carried, selects)
	}
	w.lost, w.carried, w.selects = lost, carried, selects
}

func (w *World) blame(write string, s state, lost map[string]float64, carried map[string]bool, selects map[string]string) {
	if w.changed == nil {
		w.changed, w.unrouted = map[string]time.Time{}, map[string]time.Time{}
	}
	recent := func(at time.Time) bool { return w.Now().Sub(at) < router.DefaultSettle }
	anyPods := slices.ContainsFunc(slices.Collect(maps.Keys(w.pods)), func(version string) bool { return version != "old" && w.pods[version] > 0 })
	for key, share := range lost {
		if before, existed := w.lost[key]; existed && min(share, 100) > before+1e-9 && anyPods {
			w.Errorf("%s: %v%% of %s reaches nobody, up from %v%%\n%s", write, share, key, before, w.Snapshot())
		}
	}
	rescues := false // No wait keeps requests on a backend that has no pods.
	for key, before := range w.lost {
		rescues = rescues || lost[key] < before
	}
	for key := range carried {
		if !w.carried[key] && recent(w.changed[key]) && !rescues {
			w.Errorf("%s: %s gains traffic before it has settled", write, key)
		}
	}
	for key := range w.carried {
		if !carried[key] {
			w.unrouted[key] = w.Now()
		}
	}
	for key, before := range w.selects {
		if _, stays := selects[key]; !stays && (carried[key] || recent(w.unrouted[key]) && anyPods) {
			w.Errorf("%s: %s is removed while proxies may use it", write, key)
		} else if stays && selects[key] != before {
			w.changed[key] = w.Now()
		}
	}
	for key := range selects {
		if _, existed := w.selects[key]; !existed {
			w.changed[key] = w.Now()
		}
	}
	for _, object := range slices.Concat(s.routes, s.rules) {
		if err := meshsim.IstiodRefuses(object); err != nil {
			w.Errorf("%s: istiod would refuse it: %v", write, err)
		}
	}
}
