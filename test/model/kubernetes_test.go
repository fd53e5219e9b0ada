package model

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1"
	networkingv1 "istio.io/client-go/pkg/apis/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

const namespace = "shop"

type tree = kube.Tree

// cluster is the mesh of Istio or of Gateway API, on the in-memory API server.
type cluster struct {
	t      *rapid.T
	server *kubetest.Server
	// kinds are those that routers write beside Services, and kind is the first: that of the route objects.
	kinds   []kube.Kind
	kind    kube.Kind
	section string
	// ports counts those of each Service, from 80.
	ports int
	// hasWebhook gives every route that is written a default, as a mutating webhook does.
	hasWebhook bool
	// stamps counts the writes, if a webhook stamps every object with the time.
	stamps *int
	// stalled has all that the caches hold, while they hear of no changes.
	stalled   map[schema.GroupVersionKind][]tree
	overQuota bool
	hookCalls int32
	processes [2]*kube.Cluster
	// rule is the user's DestinationRule, which is created once a route names one of its subsets.
	rule tree
}

func newIstio(t *rapid.T) mesh {
	c := newCluster(t, istio.Kinds()[:2], "http", 1)
	names := []string{"v1", "front", "v1-front"}
	subsets := make([]any, len(names))
	for i, name := range names {
		subsets[i] = tree{"name": name, "labels": jsontree.FromStrings(userSubsets()[name])}
	}
	c.rule = manifest(istio.Kinds()[1].GroupVersionKind, "web", tree{"host": "web", "subsets": subsets})
	return c
}

func newGatewayAPI(t *rapid.T) mesh { return newCluster(t, gatewayapi.Kinds()[:1], "rules", 1) }

func newCluster(t *rapid.T, kinds []kube.Kind, section string, ports int) *cluster {
	c := &cluster{t: t, server: kubetest.New(), kinds: kinds, kind: kinds[0], section: section, ports: ports, hasWebhook: chance(t, "webhook", 4)}
	if chance(t, "a webhook that stamps", 5) {
		c.stamps = new(0)
	}
	for _, p := range allPods() {
		c.setPod(p, true)
	}
	for _, name := range append(versions(), "web", "legacy") {
		c.setService(name, true)
	}
	c.restart(0, drawCache(t))
	c.restart(1, noCache)
	return c
}

func (c *cluster) must(err error) {
	if err != nil {
		c.t.Fatalf("the harness failed: %v", err)
	}
}

func (c *cluster) isIstio() bool { return c.section == "http" }

func (c *cluster) abilities() abilities {
	return abilities{kubernetes: true, subsets: c.isIstio(), prefixBySegment: !c.isIstio()}
}

func (c *cluster) restart(process int, cache cacheKind) {
	config := c.server.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return webhook{c, next} })
	var options []kube.Option
	switch cache {
	case noCache:
	case wholeCache:
		options = append(options, kube.WithClusterCache(hostCache{c, cache}))
	default:
		options = append(options, kube.WithCache(hostCache{c, cache}))
	}
	var err error
	c.processes[process], err = kube.Connect(config, options...)
	c.must(err)
}

type webhook struct {
	cluster *cluster
	next    http.RoundTripper
}

func (w webhook) RoundTrip(request *http.Request) (*http.Response, error) {
	if w.cluster.overQuota && request.Method == http.MethodPost {
		status := tree{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Forbidden", "code": 403, "message": "it is forbidden: exceeded quota"}
		header := http.Header{"Content-Type": {"application/json"}}
		return &http.Response{StatusCode: http.StatusForbidden, Header: header, Body: io.NopCloser(bytes.NewReader(w.cluster.encode(status)))}, nil
	}
	stores := request.Method == http.MethodPut || request.Method == http.MethodPost
	if stores && (w.cluster.hasWebhook || w.cluster.stamps != nil) {
		var object tree
		w.cluster.must(json.NewDecoder(request.Body).Decode(&object))
		if strings.Contains(request.URL.Path, w.cluster.kind.Resource) {
			object = w.cluster.withDefaults(object)
		}
		request = request.Clone(request.Context())
		request.Body = io.NopCloser(bytes.NewReader(w.cluster.encode(w.cluster.stamped(object))))
	}
	return w.next.RoundTrip(request)
}

func (c *cluster) setQuota(exceeded bool) { c.overQuota = exceeded }

func (c *cluster) withDefaults(object tree) tree {
	if !c.hasWebhook {
		return object
	}
	routes := slices.Clone(jsontree.List(object, "spec", c.section))
	for i, r := range routes {
		if c.isIstio() {
			routes[i] = jsontree.With(jsontree.Map(r), int64(3), "retries", "attempts")
		} else {
			routes[i] = jsontree.With(jsontree.Map(r), "1s", "timeouts", "backendRequest")
		}
	}
	return jsontree.With(object, routes, "spec", c.section)
}

const stampKey = "example.com/written-at"

func (c *cluster) stamped(object tree) tree {
	if c.stamps == nil {
		return object
	}
	*c.stamps++
	return jsontree.With(object, fmt.Sprintf("%06d", *c.stamps), "metadata", "annotations", stampKey)
}

func (c *cluster) encode(value any) []byte {
	data, err := json.Marshal(value)
	c.must(err)
	return data
}

func (c *cluster) router(process int, config config) router.Router {
	owner := ownership.Owner{APIVersion: "acme.io/v1", Kind: "Rollout", Namespace: namespace, Name: config.owner, UID: config.owner}
	onIstio := istio.Config{Owner: owner, Namespace: namespace, Settings: config.settings}
	onGateway := gatewayapi.Config{Owner: owner, Namespace: namespace, Settings: config.settings}
	for _, name := range config.objects {
		vs, route := istio.VirtualService{Name: name}, gatewayapi.Route{Kind: c.kind.Kind, Name: name}
		if name == "web" && config.template != nil && c.isIstio() {
			vs.Template = new(networkingv1.VirtualService)
			c.must(json.Unmarshal(c.encode(c.object(name, config.template)), vs.Template))
		} else if name == "web" && config.template != nil {
			route.Template = new(gatewayv1.HTTPRoute)
			c.must(json.Unmarshal(c.encode(c.object(name, config.template)), route.Template))
		}
		onIstio.VirtualServices, onGateway.Routes = append(onIstio.VirtualServices, vs), append(onGateway.Routes, route)
	}
	if config.hook {
		onIstio.Hook.DestinationRule = kube.HookOf(func(rule *networkingv1.DestinationRule) error {
			rule.Spec.TrafficPolicy = &networking.TrafficPolicy{Tls: &networking.ClientTLSSettings{Mode: networking.ClientTLSSettings_ISTIO_MUTUAL}}
			return nil
		})
	}
	if config.fickleHook {
		onIstio.Hook = c.fickleHook()
	}
	var r router.Router
	var err error
	if c.isIstio() {
		r, err = istio.New(c.processes[process], onIstio)
	} else {
		r, err = gatewayapi.New(c.processes[process], onGateway)
	}
	c.must(err)
	return r
}

// fickleHook changes nothing that decides where a request goes.
func (c *cluster) fickleHook() istio.Hook {
	return istio.Hook{
		VirtualService: kube.HookOf(func(vs *networkingv1.VirtualService) error {
			c.hookCalls++
			vs.Spec.Hosts = append(vs.Spec.Hosts, fmt.Sprintf("alias-%d.example", c.hookCalls))
			return nil
		}),
		DestinationRule: kube.HookOf(func(rule *networkingv1.DestinationRule) error {
			c.hookCalls++
			pool := &networking.ConnectionPoolSettings{Tcp: &networking.ConnectionPoolSettings_TCPSettings{MaxConnections: c.hookCalls}}
			rule.Spec.TrafficPolicy = &networking.TrafficPolicy{ConnectionPool: pool}
			return nil
		}),
	}
}

func (c *cluster) watch(onRequest func(bool) fault, afterWrite func()) {
	c.server.Intercept(func(r kubetest.Request) kubetest.Fault {
		if f := onRequest(r.Write); f != noFault {
			return kubetest.Fault{Status: http.StatusInternalServerError, Applied: f == replyLost}
		}
		return kubetest.Fault{}
	})
	c.server.AfterWrite(func(kubetest.Request) { afterWrite() })
}

// get returns the server's own copy of an object, or nil.
func (c *cluster) get(kind schema.GroupVersionKind, name string) tree {
	object, err := c.server.Cache().Get(context.Background(), kind, namespace, name)
	if err != nil {
		return nil
	}
	return object.(*unstructured.Unstructured).Object
}

func (c *cluster) list(kind schema.GroupVersionKind) (all []tree) {
	objects, err := c.server.Cache().List(context.Background(), kind, namespace, nil)
	c.must(err)
	for _, object := range objects {
		all = append(all, object.(*unstructured.Unstructured).Object)
	}
	return all
}

func serviceKind() schema.GroupVersionKind { return kube.WorkloadKinds()[0].GroupVersionKind }

func (c *cluster) follow(object string, r request) (flows, mirrors []flow) {
	live, sent := c.get(c.kind.GroupVersionKind, object), meshsim.Request{Path: r.path, Headers: map[string]string{"x-group": r.group}}
	if live == nil {
		return nil, nil
	}
	var outcome meshsim.Outcome
	if c.isIstio() {
		outcome = meshsim.Istio(live, c.list(istio.Kinds()[1].GroupVersionKind), sent)
	} else {
		outcome = meshsim.Gateway(live, sent)
	}
	return c.flows(outcome.Destinations), c.flows(outcome.Mirrors)
}

func (c *cluster) flows(destinations []meshsim.Destination) []flow {
	flows := make([]flow, len(destinations))
	for i, d := range destinations {
		flows[i].percent, flows[i].setsCookie = d.Percent, strings.Contains(d.ResponseHeaders["set-cookie"], canaryCookie)
		if service := c.get(serviceKind(), d.Service); service != nil && !d.MissingSubset {
			flows[i].pods = selected(jsontree.Strings(service, "spec", "selector"), d.Labels)
		}
	}
	return flows
}

const filler = "example.com/filler"

func (c *cluster) dump() string {
	var out strings.Builder
	for _, kind := range slices.Concat(c.kinds, kube.WorkloadKinds()[:1]) {
		for _, object := range c.list(kind.GroupVersionKind) {
			metadata, spec := jsontree.With(jsontree.Map(object, "metadata"), nil, "annotations", stampKey), jsontree.Map(object, "spec")
			if kind.GroupVersionKind == serviceKind() {
				spec = jsontree.Map(spec, "selector")
			}
			fmt.Fprintf(&out, "%s %s %s\n", kind.Kind, metadata["name"], bytes.ReplaceAll(c.encode(spec), []byte(`"`), nil))
			for _, field := range []string{"labels", "annotations"} {
				for _, key := range slices.Sorted(maps.Keys(jsontree.Map(metadata, field))) {
					fmt.Fprintf(&out, "    %s: %.1500s\n", key, strings.Trim(strings.ReplaceAll(jsontree.String(metadata, field, key), `"`, ""), "x"))
				}
			}
		}
	}
	return out.String()
}

func manifest(kind schema.GroupVersionKind, name string, spec tree) tree {
	return tree{"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind, "metadata": tree{"namespace": namespace, "name": name}, "spec": spec}
}

func (c *cluster) write(object tree) { c.must(c.server.Apply(string(c.encode(c.stamped(object))))) }

func (c *cluster) object(name string, routes []route) tree {
	items := make([]any, len(routes))
	for i, r := range routes {
		items[i] = c.route(r)
	}
	spec := tree{c.section: items}
	if c.isIstio() {
		spec["hosts"] = []any{name + ".example"}
	}
	return manifest(c.kind.GroupVersionKind, name, spec)
}

func (c *cluster) route(r route) tree {
	var entries []any
	for _, e := range r.entries() {
		entry := tree{"name": e.service, "port": int64(80), "weight": int64(e.weight)}
		if c.isIstio() {
			entry = tree{"destination": tree{"host": e.service}, "weight": int64(e.weight)}
		}
		if e.subset != "" {
			entry = jsontree.With(entry, e.subset, "destination", "subset")
		}
		entries = append(entries, entry)
	}
	if c.isIstio() {
		return c.identified(tree{"route": entries}, r)
	}
	return c.identified(tree{"backendRefs": entries}, r)
}

// identified returns a route with the name, the path and the ID of r.
func (c *cluster) identified(item tree, r route) tree {
	item = jsontree.With(item, nil, "name")
	if r.name != "" {
		item["name"] = r.name
	}
	if c.isIstio() {
		item["match"], item["timeout"] = []any{tree{"uri": tree{"prefix": r.prefix()}}}, fmt.Sprint(r.id, "s")
		return item
	}
	item["matches"] = []any{tree{"path": tree{"type": "PathPrefix", "value": r.prefix()}}}
	return jsontree.With(item, fmt.Sprint(r.id, "s"), "timeouts", "request")
}

func isUsers(item any, id int) bool {
	timeout := jsontree.String(item, "timeout") + jsontree.String(item, "timeouts", "request")
	return timeout == fmt.Sprint(id, "s") && !strings.HasPrefix(jsontree.String(item, "name"), "trafficshift-")
}

func (c *cluster) put(name string, routes []route, keepMarks bool) {
	if routes[0].to.subset != "" && c.get(istio.Kinds()[1].GroupVersionKind, "web") == nil {
		c.write(c.rule)
	}
	object := c.object(name, routes)
	if live := c.get(c.kind.GroupVersionKind, name); live != nil && keepMarks {
		object["metadata"] = live["metadata"]
	}
	c.write(c.withDefaults(object))
}

// edit changes the list of routes in a live object. An HTTPRoute that is full first loses the generated ones.
func (c *cluster) edit(name string, edit func(routes []any) []any) {
	live := c.get(c.kind.GroupVersionKind, name)
	routes := edit(slices.Clone(jsontree.List(live, "spec", c.section)))
	if c.section == "rules" && len(routes) > 16 {
		routes = slices.DeleteFunc(routes, func(item any) bool { return strings.HasPrefix(jsontree.String(item, "name"), "trafficshift-") })
	}
	c.write(c.withDefaults(jsontree.With(live, routes, "spec", c.section)))
}

func (c *cluster) rewrite(object string, id int, as route, keep bool) {
	c.edit(object, func(routes []any) []any {
		at := slices.IndexFunc(routes, func(item any) bool { return isUsers(item, id) })
		if keep {
			return append(routes, c.identified(jsontree.Map(routes[at]), as))
		}
		routes[at] = c.identified(jsontree.Map(routes[at]), as)
		return routes
	})
}

func (c *cluster) add(object string, r route) {
	c.edit(object, func(routes []any) []any { return append(routes, c.route(r)) })
}

func (c *cluster) remove(object string, id int) {
	c.edit(object, func(routes []any) []any {
		return slices.DeleteFunc(routes, func(item any) bool { return isUsers(item, id) })
	})
}

func (c *cluster) reverse(object string) {
	c.edit(object, func(routes []any) []any { slices.Reverse(routes); return routes })
}

func (c *cluster) deleteObject(object string) { c.server.Delete(c.kind.Kind, namespace, object) }

func (c *cluster) exists(object string) bool { return c.get(c.kind.GroupVersionKind, object) != nil }

func (c *cluster) fill(object string, full bool) {
	live := jsontree.With(c.get(c.kind.GroupVersionKind, object), nil, "metadata", "annotations", filler)
	if full {
		room := 256<<10 - len(filler) - 8
		for key, value := range jsontree.Strings(live, "metadata", "annotations") {
			room -= len(key) + len(value)
		}
		live = jsontree.With(live, strings.Repeat("x", room), "metadata", "annotations", filler)
	}
	c.must(c.server.Update(&unstructured.Unstructured{Object: live}))
}
