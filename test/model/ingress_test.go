package model

import (
	"fmt"
	"slices"

	"pgregory.net/rapid"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/traefik"
)

// ingress is the mesh of ingress-nginx or of Traefik. Their routes have no field to keep an ID in.
type ingress struct {
	*cluster
	// written has each of the user's routes by its ID.
	written map[int]route
}

// ingressPorts gives each object a port of its own, since an nginx split reaches every path with the same Service and port.
func ingressPorts() []string { return []string{"web", "extra", "other"} }

func newNginx(t *rapid.T) mesh { return newIngress(t, nginx.Kinds()) }

func newTraefik(t *rapid.T) mesh { return newIngress(t, traefik.Kinds()) }

func newIngress(t *rapid.T, kinds []kube.Kind) mesh {
	c := newCluster(t, kinds, "routes", len(ingressPorts()))
	c.hasWebhook = false
	return &ingress{c, map[int]route{}}
}

func (g *ingress) isNginx() bool { return g.kind == nginx.Kinds()[0] }

func (g *ingress) abilities() abilities {
	return abilities{kubernetes: true, ingress: true, singleCanary: g.isNginx()}
}

func (g *ingress) router(process int, config config) router.Router {
	owner := ownership.Owner{APIVersion: "acme.io/v1", Kind: "Rollout", Namespace: namespace, Name: config.owner, UID: config.owner}
	onNginx := nginx.Config{Owner: owner, Namespace: namespace, Settings: config.settings}
	onTraefik := traefik.Config{Owner: owner, Namespace: namespace, Settings: config.settings}
	for _, name := range config.objects {
		onNginx.Ingresses, onTraefik.Routes = append(onNginx.Ingresses, nginx.Ingress{Name: name}), append(onTraefik.Routes, traefik.Route{Name: name})
	}
	r, err := traefik.New(g.processes[process], onTraefik)
	if g.isNginx() {
		r, err = nginx.New(g.processes[process], onNginx)
	}
	g.must(err)
	return r
}

func (g *ingress) follow(object string, r request) (flows, mirrors []flow) {
	if !g.exists(object) {
		return nil, nil
	}
	var all []tree
	for _, kind := range g.kinds {
		all = append(all, g.list(kind.GroupVersionKind)...)
	}
	sent := meshsim.Request{Path: r.path, Headers: map[string]string{"x-group": r.group}}
	outcome, err := meshsim.Traefik(all, sent)
	if g.must(err); g.isNginx() {
		outcome = meshsim.Nginx(all, sent)
	}
	flows = g.flows(outcome.Destinations)
	for _, service := range outcome.Needs {
		for i := range flows {
			flows[i].needs = append(flows[i].needs, g.flows([]meshsim.Destination{{Service: service}})[0].pods)
			if g.isNginx() {
				flows[i].fallback = flows[i].needs[0] // It ignores a canary that has no pods.
			}
		}
	}
	return flows, g.flows(outcome.Mirrors)
}

func (g *ingress) item(object string, r route) tree {
	port := int64(80 + slices.Index(ingressPorts(), object))
	if g.isNginx() {
		return g.withPath(tree{"pathType": "Prefix", "backend": tree{"service": tree{"name": r.to.service, "port": tree{"number": port}}}}, r)
	}
	var services []any
	for _, e := range r.entries() {
		services = append(services, tree{"name": e.service, "port": port, "weight": int64(e.weight)})
	}
	return g.withPath(tree{"kind": "Rule", "services": services}, r)
}

func (g *ingress) withPath(item tree, r route) tree {
	if g.written[r.id] = r; g.isNginx() {
		return jsontree.With(item, r.prefix(), "path")
	}
	return jsontree.With(item, fmt.Sprintf("PathPrefix(`%s`)", r.prefix()), "match")
}

func (g *ingress) hasID(item any, id int) bool {
	prefix := g.written[id].prefix()
	return jsontree.String(item, "path") == prefix || jsontree.String(item, "match") == fmt.Sprintf("PathPrefix(`%s`)", prefix)
}

func (g *ingress) withItems(object tree, items []any) tree {
	if g.isNginx() {
		return jsontree.With(jsontree.With(object, "nginx", "spec", "ingressClassName"), []any{tree{"http": tree{"paths": items}}}, "spec", "rules")
	}
	return jsontree.With(object, items, "spec", "routes")
}

func (g *ingress) put(name string, routes []route, keepMarks bool) {
	var items []any
	for _, r := range routes {
		items = append(items, g.item(name, r))
	}
	object := g.withItems(manifest(g.kind.GroupVersionKind, name, tree{}), items)
	if live := g.get(g.kind.GroupVersionKind, name); live != nil && keepMarks {
		object["metadata"] = live["metadata"]
	}
	g.write(object)
}

func (g *ingress) edit(name string, edit func(items []any) []any) {
	live := g.get(g.kind.GroupVersionKind, name)
	items := jsontree.List(live, "spec", "routes")
	if g.isNginx() {
		items = jsontree.List(jsontree.List(live, "spec", "rules")[0], "http", "paths")
	}
	g.write(g.withItems(live, edit(slices.Clone(items))))
}

func (g *ingress) rewrite(object string, id int, as route, keep bool) {
	g.edit(object, func(items []any) []any {
		at := slices.IndexFunc(items, func(item any) bool { return g.hasID(item, id) })
		if keep {
			return append(items, g.withPath(jsontree.Map(items[at]), as))
		}
		items[at] = g.withPath(jsontree.Map(items[at]), as)
		return items
	})
}

func (g *ingress) add(object string, r route) {
	g.edit(object, func(items []any) []any { return append(items, g.item(object, r)) })
}

func (g *ingress) remove(object string, id int) {
	g.edit(object, func(items []any) []any {
		return slices.DeleteFunc(items, func(item any) bool { return g.hasID(item, id) })
	})
}

func (g *ingress) reverse(object string) {
	g.edit(object, func(items []any) []any { slices.Reverse(items); return items })
}
