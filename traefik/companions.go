package traefik

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// A route can only split. To stick, mirror or edit headers, it names an object that does.

// maxMirroredBody is the largest body that is mirrored. Traefik holds a body whole before it sends anyone a byte of it, and
// by default has no limit. A larger one streams to its backend alone.
const maxMirroredBody = 1 << 20

// copyParts is where a copy leads, and the objects that it names.
type copyParts struct {
	services   []any
	middleware kube.Tree
	// specs are in the order of writing: each after what it names.
	specs []driver.Companion[kube.Tree]
}

func (r *rendering) partsOf(edit driver.Edit, c driver.Copy) (parts copyParts, _ error) {
	view, of := r.view, r.object.Ref
	add := func(kind, role string, spec kube.Tree) string {
		ref := view.CompanionRef(of, kind, jsontree.Seed.Text(c.Name).Short(6)+"-"+role)
		parts.specs = append(parts.specs, driver.Companion[kube.Tree]{Ref: ref, Body: kube.Tree{role: spec}})
		return ref.Name
	}
	parts.services = manifest.Targets{Entries: r.spellAll(edit, c.Targets)}.Listed()
	if len(parts.services) == 1 {
		parts.services[0] = jsontree.With(jsontree.Map(parts.services[0]), nil, "weight") // A TraefikService would not serve a lone 0.
	}
	if c.Sticky != nil || len(c.Mirrors) > 0 {
		weighted := kube.Tree{"services": parts.services}
		if c.Sticky != nil {
			weighted["sticky"] = kube.Tree{"cookie": cookieFor(*c.Sticky)}
		}
		parts.services = []any{kube.Tree{"kind": kindService, "name": add(kindService, sectionWeighted, weighted)}}
	}
	if len(c.Mirrors) > 0 {
		var mirrors []any
		for _, m := range c.Mirrors {
			m.Target.Weight, m.Target.Omitted = driver.NoWeight, false
			mirrors = append(mirrors, jsontree.With(r.spellAll(edit, []driver.Target{m.Target})[0].Value, int64(m.Percent), "percent"))
		}
		mirroring := jsontree.With(jsontree.Map(parts.services[0]), mirrors, "mirrors")
		mirroring["maxBodySize"] = int64(maxMirroredBody)
		parts.services = []any{kube.Tree{"kind": kindService, "name": add(kindService, "mirroring", mirroring)}}
	}
	headers, err := headersFor(view, of, c.Targets)
	if len(headers) > 0 {
		parts.middleware = kube.Tree{"name": add(kindMiddleware, "headers", headers)}
	}
	return parts, err
}

func cookieFor(sticky router.Sticky) kube.Tree {
	cookie := kube.Tree{"name": sticky.Cookie, "httpOnly": true, "path": cmp.Or(sticky.Path, "/")}
	if sticky.MaxAgeSeconds > 0 {
		cookie["maxAge"] = int64(sticky.MaxAgeSeconds)
	}
	if sticky.IsSecure() {
		cookie["secure"] = true
	}
	if sticky.SameSite != "" {
		cookie["sameSite"] = strings.ToLower(sticky.SameSite)
	}
	if sticky.Domain != "" {
		cookie["domain"] = sticky.Domain
	}
	return cookie
}

// headersFor returns the headers middleware for a copy all of whose requests go to one canary. A
// split that is only held on the way there goes without it, since the result is not Done meanwhile.
func headersFor(view kube.View, of diff.Ref, targets []driver.Target) (kube.Tree, error) {
	at := slices.IndexFunc(targets, func(t driver.Target) bool { return !t.RequestHeaders.IsZero() || !t.ResponseHeaders.IsZero() })
	if at < 0 {
		return nil, nil
	}
	canary, isSplit := targets[at], false
	for _, t := range targets {
		if t.Backend.Service == canary.Backend.Service || t.Weight == 0 || t.Omitted {
			continue
		}
		if isOurs := t.New || slices.ContainsFunc(view.Backends(), func(b router.Backend) bool { return b.Service == t.Backend.Service }); !isOurs {
			return nil, unsupported(of, "", "%s, and a route leads to %s too", editsLeak, t.Backend.Service)
		}
		isSplit = true
	}
	headers := kube.Tree{}
	for field, edits := range map[string]router.HeaderEdits{"customRequestHeaders": canary.RequestHeaders, "customResponseHeaders": canary.ResponseHeaders} {
		values := jsontree.FromStrings(edits.Set)
		for _, name := range edits.Remove {
			values[name] = "" // That is how Traefik is told to remove one.
		}
		if len(values) > 0 && !isSplit {
			headers[field] = values
		}
	}
	return headers, nil
}

// Companions gives each object its route's labels, since Traefik may be told to load only what has them.
func (d dialect) Companions(ctx context.Context, view kube.View, object *kube.Object, edits []driver.Edit) (all []driver.Companion[kube.Tree], _ error) {
	if !slices.ContainsFunc(edits, func(edit driver.Edit) bool { return len(edit.Copies) > 0 }) {
		return nil, nil
	}
	r, err := d.newRendering(ctx, view, object)
	if err != nil {
		return nil, err
	}
	for _, edit := range edits {
		own, copies := r.copiesOf(edit)
		if own != nil {
			copies = append(slices.Clip(copies), *own)
		}
		for _, c := range copies {
			parts, err := r.partsOf(edit, c)
			if err != nil {
				return nil, err
			}
			all = append(all, parts.specs...)
		}
	}
	for i, c := range all {
		live, err := view.Get(ctx, c.Ref)
		if err != nil {
			return nil, err
		}
		template := kube.Tree{"metadata": kube.Tree{"labels": jsontree.Map(object.Body, "metadata", "labels")}, "spec": c.Body}
		all[i].Body = manifest.Generate("traefik.io/v1alpha1", c.Ref, cmp.Or(live, new(kube.Object)).Body, template)
		for key, value := range d.Labels {
			all[i].Body = jsontree.With(all[i].Body, value, "metadata", "labels", key)
		}
	}
	return all, nil
}
