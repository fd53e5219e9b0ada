package nginx

import (
	"cmp"
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router/driver"
)

// pathPlan deals a path's targets out to the user's Ingress and its canary, which name one each.
type pathPlan struct {
	path path
	// index is its place among the Ingress's paths.
	index int
	// users is the backend that the user wrote, and main the one that their Ingress is to name.
	users, main kube.Tree
	// canary has no backend if the path needs none.
	canary canaryPath
}

func plan(view kube.View, ingress *kube.Object, edits []driver.Edit) (plans []pathPlan, _ error) {
	var stable string
	if want := view.Want(); want != nil {
		stable = want.Stable.Service
	}
	paths, canaries := pathsOf(ingress.Body), canariesOf(view, ingress)
	backends := backendsOf(ingress.Body, paths)
	dropped := map[string]bool{}
	for _, edit := range edits {
		dropped[edit.Route.Name] = edit.Drop
	}
	for _, edit := range edits {
		if edit.Route.Section != sectionPaths {
			continue
		}
		i := edit.Route.Index
		p, live := pathPlan{path: paths[i], index: i, users: backends[i].Entries[0].Value}, canaries[backends[i].Route]
		var tests []canaryPath
		if live.copyName != "" && !dropped[live.copyName] {
			tests = append(tests, live)
		}
		for _, c := range edit.Copies {
			header, err := headerTestFor(c.When)
			if err != nil {
				return nil, err
			}
			tests = append(tests, canaryPath{backend: spell(p.users, c.Targets[0]), header: header, copyName: c.Name})
		}
		p, err := p.dealt(edit.Targets, tests, live, stable)
		if err != nil {
			return nil, err
		}
		plans = append(plans, p)
	}
	return plans, nil
}

// dealt returns p with its main backend and its canary. tests are the header tests that are wanted, in order of precedence.
func (p pathPlan) dealt(targets []driver.Target, tests []canaryPath, live canaryPath, stable string) (pathPlan, error) {
	at := p.path
	backendOf := func(t driver.Target) kube.Tree { return spell(p.users, t) }
	weighted := slices.DeleteFunc(slices.Clone(targets), func(t driver.Target) bool { return t.Weight <= 0 })
	if p.main = p.users; len(weighted) == 0 {
		return p, nil
	}
	// A header leads only to the canary Ingress's backend. If that and two others are to be served, whichever is new waits.
	for _, test := range tests {
		isMatched := func(t driver.Target) bool { return upstreamOf(backendOf(t)) == upstreamOf(test.backend) }
		others := slices.DeleteFunc(slices.Clone(weighted), isMatched)
		if isInEffect := live.copyName != "" && upstreamOf(live.backend) == upstreamOf(test.backend); isInEffect && len(others) > 1 {
			others = slices.DeleteFunc(others, func(t driver.Target) bool { return t.Backend.Service != serviceOf(at.backend()) })
		}
		if len(others) != 1 {
			continue
		}
		if other := others[0].Backend.Service; others[0].Unserved && other != serviceOf(at.backend()) {
			return p, unsupported(diff.Ref{}, "", "for a header to lead to %s, %s would have to name %s, which has no pods and would fail every request", serviceOf(test.backend), at, other)
		}
		p.main, p.canary, p.canary.weight = backendOf(others[0]), test, 0
		if i := slices.IndexFunc(weighted, isMatched); i >= 0 {
			p.canary.weight = shareOf(weighted[i], weighted)
		}
		return p, nil
	}
	main := slices.MaxFunc(weighted, func(a, b driver.Target) int {
		return cmp.Compare(claimToBeMain(a, at, stable), claimToBeMain(b, at, stable))
	})
	p.main = backendOf(main)
	for _, t := range weighted {
		if upstreamOf(backendOf(t)) != upstreamOf(p.main) {
			p.canary = canaryPath{backend: backendOf(t), weight: shareOf(t, weighted)}
		}
	}
	return p, nil
}

// claimToBeMain ranks the targets that the user's Ingress could name. One that is new there gets all
// requests until the canary Ingress is written too, so it must have pods.
func claimToBeMain(t driver.Target, at path, stable string) int {
	switch {
	case t.Backend.Service == stable && !t.Unserved:
		return 3
	case t.Backend.Service == serviceOf(at.backend()):
		return 2
	case !t.Unserved:
		return 1
	}
	return 0
}

func shareOf(t driver.Target, all []driver.Target) int64 {
	var total int64
	for _, other := range all {
		total += other.Weight
	}
	return t.Weight * whole / total
}

// spell returns the backend for a target. One that has no port of its own takes the user's.
func spell(users kube.Tree, t driver.Target) kube.Tree {
	backend := jsontree.With(users, t.Backend.Service, "service", "name")
	if t.Backend.Port != 0 {
		return jsontree.With(backend, kube.Tree{"number": int64(t.Backend.Port)}, "service", "port")
	}
	return backend
}

// Render changes the user's Ingress only where its own backend is to get nothing, or to be the canary.
func (dialect) Render(_ context.Context, view kube.View, ingress *kube.Object, edits []driver.Edit) (kube.Tree, error) {
	plans, err := plan(view, ingress, edits)
	if err != nil {
		return nil, err
	}
	body := ingress.Body
	backends := backendsOf(body, pathsOf(body))
	for _, p := range plans {
		entries := []manifest.Entry{{Name: serviceOf(p.main), Value: p.main}}
		if upstreamOf(p.main) != upstreamOf(p.users) {
			entries = slices.Insert(entries, 0, manifest.Entry{Name: serviceOf(p.users), Value: p.users, Omitted: true})
		}
		if backends[p.index].Entries = entries; upstreamOf(p.main) != upstreamOf(p.path.backend()) {
			body = withBackend(body, p.path, p.main)
		}
	}
	return manifest.NoteOmitted(body, backends)
}
