package traefik

import (
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// rendering is one object that is being edited.
type rendering struct {
	view   kube.View
	object *kube.Object
	notes  manifest.Edits
	items  []item
	// externalNames are those of the backends that are ExternalName Services, if any entry has a healthCheck.
	externalNames []string
	// near is the result of routesNear, once that has been called.
	near map[int64]map[string][]parsedRoute
}

func (d dialect) newRendering(ctx context.Context, view kube.View, object *kube.Object) (r *rendering, err error) {
	r = &rendering{view: view, object: object, notes: manifest.ReadEdits(object.Body)}
	if r.items, err = readItems(ctx, view, object, &r.notes); err == nil {
		r.externalNames = d.externalNames(ctx, view, r.items)
	}
	return r, err
}

func (d dialect) Render(ctx context.Context, view kube.View, object *kube.Object, edits []driver.Edit) (kube.Tree, error) {
	r, err := d.newRendering(ctx, view, object)
	if err != nil || len(edits) == 0 {
		return object.Body, err
	}
	section, before, edited := sectionRoutes, itemsOf(object.Body), slices.Clone(r.items)
	if object.Ref.Kind == kindService {
		section = sectionWeighted
	}
	rendered, err := driver.Splice(before, section, edits, func(_ any, edit driver.Edit) ([]any, error) {
		if len(edit.Copies) > 0 && section == sectionWeighted {
			return nil, unsupported(object.Ref, "", weightsOnly)
		}
		if err := ctx.Err(); err != nil {
			return nil, &router.Error{Kind: router.ErrRetry, Cause: err}
		}
		it := &edited[edit.Route.Index]
		it.list.Entries = r.spellAll(edit, edit.Targets)
		return r.routesFor(ctx, edit, jsontree.With(it.plain, it.list.Listed(), "services"))
	})
	if err != nil {
		return nil, err
	}
	body := jsontree.With(object.Body, rendered, "spec", section)
	if section == sectionWeighted {
		body = jsontree.With(object.Body, rendered[0], "spec", section)
	}
	if body, err = r.notes.Note(body, before, rendered); err != nil {
		return nil, err
	}
	return manifest.NoteOmitted(body, usersLists(edited))
}

func (dialect) ForgetOmitted(body kube.Tree, routes []uint64) (kube.Tree, error) {
	notes := manifest.ReadEdits(body)
	return manifest.ForgetOmitted(body, usersLists(withOmitted(body, notedItems(body, &notes))), routes)
}

// routesFor returns the copies of one of the user's routes, and last the route itself, which has its new weights already.
func (r *rendering) routesFor(ctx context.Context, edit driver.Edit, weighted kube.Tree) (routes []any, err error) {
	own, copies := r.copiesOf(edit)
	var excluded []string
	if len(copies) > 0 {
		if excluded, err = r.rivalsOf(ctx, edit.Route); err != nil {
			return nil, err
		}
	}
	// All copies have one priority, so each leaves out the requests of those before it.
	for _, c := range copies {
		route, err := r.withParts(weighted, edit, c)
		if err != nil {
			return nil, err
		}
		if err := checkPatterns(c.When); err != nil {
			return nil, unsupported(r.object.Ref, edit.Route.String(), "Traefik could not compile the pattern that this match takes: %v", err)
		}
		condition := anyOf(c.When)
		route["syntax"] = "v3" // Traefik may have been given another default.
		route["match"], route["priority"] = copyRule(c.Name, jsontree.String(weighted, "match"), condition, excluded), priorityOf(weighted)+1
		routes, excluded = append(routes, route), append(slices.Clip(excluded), condition)
	}
	if own == nil {
		return append(routes, weighted), nil
	}
	route, err := r.withParts(weighted, edit, *own)
	if own.Sticky == nil && len(own.Mirrors) == 0 {
		route["services"] = weighted["services"]
	}
	r.notes.Add(own, weighted, route)
	return append(routes, route), err
}

// withParts returns a route that leads where a copy does.
func (r *rendering) withParts(route kube.Tree, edit driver.Edit, c driver.Copy) (kube.Tree, error) {
	parts, err := r.partsOf(edit, c)
	route = jsontree.With(route, parts.services, "services")
	if parts.middleware != nil {
		route["middlewares"] = append(slices.Clip(jsontree.List(route, "middlewares")), parts.middleware)
	}
	return route, err
}

// copiesOf is Edit.InPlace. It returns none for a route that gets no request: of two with the same rule, Traefik keeps the last.
func (r *rendering) copiesOf(edit driver.Edit) (own *driver.Copy, copies []driver.Copy) {
	if len(edit.Copies) == 0 || slices.ContainsFunc(r.items[edit.Route.Index+1:], func(later item) bool { return !isCopy(later.plain) && later.list.Route == edit.Route.Match }) {
		return nil, nil
	}
	return edit.InPlace()
}
