package traefik

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// A route with one entry has a definition of that Service to itself. Routes with several, and every kind of
// TraefikService, share one for each Service and port, and the last wins. So a split could take a login off an
// entry, or put it on another route's.

// split is a list of entries that we write: a route's own, or a copy's.
type split struct {
	object  diff.Ref
	route   string
	entries []splitEntry
	// sharesDefinitions is set unless it is one entry of a route. sticks is set if a visitor stays with one entry.
	sharesDefinitions, sticks bool
	// ofStable are the middlewares of the user's entries for stable.
	ofStable []any
}

type splitEntry struct {
	value kube.Tree
	// isNew is as in driver.Target. wasShared is set for the user's entry in a list that shared definitions as they wrote it.
	isNew, wasShared bool
}

func (d dialect) CheckAdditions(ctx context.Context, view kube.View, additions driver.Additions[kube.Tree]) error {
	var splits []split
	for _, shift := range additions.Shifts {
		r, err := d.newRendering(ctx, view, shift.Object)
		if err != nil {
			return err
		}
		for _, edit := range shift.Edits {
			splits = append(splits, r.splitsOf(edit)...)
		}
	}
	for _, s := range splits {
		if err := checkCanariesAreGuarded(s, view.Want().Canaries); err != nil {
			return err
		}
		if additions.InEffect {
			continue
		}
		if err := d.checkFields(ctx, view, s); err != nil {
			return err
		}
	}
	return checkSharedEntries(ctx, view, splits, additions)
}

func (r *rendering) splitsOf(edit driver.Edit) (splits []split) {
	if edit.Drop {
		return nil
	}
	it, isService := r.items[edit.Route.Index], r.object.Ref.Kind == kindService
	common := split{object: r.object.Ref, route: edit.Route.String()}
	var users int
	for _, t := range edit.Targets {
		if !t.New {
			users++
		}
		if !t.New && t.Backend.Service == r.view.Want().Stable.Service {
			common.ofStable = append(common.ofStable, jsontree.List(it.list.Entries[t.From].Value, "middlewares")...)
		}
	}
	own, copies := r.copiesOf(edit)
	for _, c := range append(slices.Clip(copies), *cmp.Or(own, &driver.Copy{Targets: edit.Targets})) {
		s, targets := common, slices.DeleteFunc(slices.Clone(c.Targets), func(t driver.Target) bool { return t.Omitted })
		s.sharesDefinitions = len(targets) > 1 || isService || c.Sticky != nil || len(c.Mirrors) > 0
		s.sticks = r.view.Want().Sticky != nil || it.plain["sticky"] != nil
		for _, mirror := range c.Mirrors {
			targets = append(targets, mirror.Target)
		}
		for i, e := range r.spellAll(edit, targets) {
			s.entries = append(s.entries, splitEntry{e.Value, targets[i].New, !targets[i].New && (users > 1 || isService)})
		}
		splits = append(splits, s)
	}
	return splits
}

// checkCanariesAreGuarded refuses to move requests to an entry that the user has listed without stable's middlewares.
func checkCanariesAreGuarded(s split, canaries []router.Canary) error {
	for _, e := range s.entries {
		name, has := jsontree.String(e.value, "name"), jsontree.List(e.value, "middlewares")
		getsRequests := slices.ContainsFunc(canaries, func(c router.Canary) bool { return c.Service == name && (c.Percent > 0 || len(c.Match) > 0) })
		for _, middleware := range s.ofStable {
			if getsRequests && !e.isNew && !slices.ContainsFunc(has, func(other any) bool { return isSame(other, middleware) }) {
				return unsupported(s.object, s.route, "stable's entry has the middleware %s, and that of %s lacks it; add it there", jsontree.String(middleware, "name"), name)
			}
		}
	}
	return nil
}

func isSame(a, b any) bool { return jsontree.Seed.Value(a) == jsontree.Seed.Value(b) }

// definition is an entry that shares one, and the object that has it.
type definition struct {
	in    diff.Ref
	value kube.Tree
}

// checkSharedEntries refuses splits if a definition that they come to share is given other settings anywhere. Once a
// split is in effect, only the settings that guard its requests are worth taking it back for.
func checkSharedEntries(ctx context.Context, view kube.View, splits []split, additions driver.Additions[kube.Tree]) error {
	definitions := map[string][]definition{}
	var ours []definition
	var names []string
	for _, s := range splits {
		for _, e := range s.entries {
			key, d := serviceAndPort(e.value, s.object.Namespace), definition{s.object, e.value}
			isKnown := slices.ContainsFunc(definitions[key], func(other definition) bool { return differenceOf(other.value, e.value, false) == "" })
			if s.sharesDefinitions && !isKnown {
				definitions[key] = append(definitions[key], d)
			}
			if s.sharesDefinitions && !e.wasShared {
				ours, names = append(ours, d), append(names, jsontree.String(e.value, "name"))
			}
		}
	}
	slices.Sort(names)
	if err := addOthersDefinitions(ctx, view, definitions, slices.Compact(names), additions.Shifts); err != nil {
		return err
	}
	for _, d := range ours {
		for _, other := range definitions[serviceAndPort(d.value, d.in.Namespace)] {
			if field := differenceOf(d.value, other.value, additions.InEffect); field != "" {
				return unsupported(d.in, "", "routes that are split share one definition of %s and its port, and %s has another %s for it; "+
					"move that setting to the route, or name the port in one and number it in the other", d.value["name"], other.in, field)
			}
		}
	}
	return nil
}

// addOthersDefinitions adds those of some Services that routes which we do not write share.
func addOthersDefinitions(ctx context.Context, view kube.View, definitions map[string][]definition, names []string, shifts []driver.Shift[kube.Tree]) error {
	if len(names) == 0 {
		return nil
	}
	for _, kind := range []string{kindRoute, kindService} {
		others, err := view.FindNaming(ctx, kind, fmt.Sprint("entries for ", names), names, func(body kube.Tree) bool {
			return slices.ContainsFunc(entriesIn(body["spec"]), func(entry kube.Tree) bool { return slices.Contains(names, jsontree.String(entry, "name")) })
		})
		if err != nil {
			return err
		}
		for _, other := range others {
			if view.IsCompanion(other.Ref) {
				continue
			}
			for _, entry := range sharedEntries(other, shifts) {
				key := serviceAndPort(entry, other.Ref.Namespace)
				definitions[key] = append(definitions[key], definition{other.Ref, entry})
			}
		}
	}
	return nil
}

// sharedEntries returns those of an object that share a definition, but for the ones that some shifts replace.
func sharedEntries(object *kube.Object, shifts []driver.Shift[kube.Tree]) (entries []kube.Tree) {
	replaced := map[int]bool{}
	for _, shift := range shifts {
		for _, edit := range shift.Edits {
			replaced[edit.Route.Index] = replaced[edit.Route.Index] || shift.Object.Ref == object.Ref
		}
	}
	if object.Ref.Kind == kindService && !replaced[0] {
		return entriesIn(object.Body["spec"])
	}
	for i, item := range itemsOf(object.Body) {
		if len(jsontree.List(item, "services")) > 1 && !replaced[i] {
			entries = append(entries, entriesIn(item)...)
		}
	}
	return entries
}

func serviceAndPort(entry kube.Tree, home string) string {
	kind, namespace := cmp.Or(jsontree.String(entry, "kind"), "Service"), cmp.Or(jsontree.String(entry, "namespace"), home)
	return fmt.Sprint(kind, "/", namespace, "/", entry["name"], ":", entry["port"])
}

// differenceOf returns a setting in which two entries for one Service differ, or "".
func differenceOf(a, b kube.Tree, onlyGuards bool) string {
	fields := []string{"middlewares", "scheme", "serversTransport"}
	if !onlyGuards {
		fields = append(fields, "sticky", "passHostHeader", "strategy", "responseForwarding", "healthCheck", "passiveHealthCheck", "nativeLB", "nodePortLB")
	}
	if at := slices.IndexFunc(fields, func(field string) bool { return !isSame(a[field], b[field]) }); at >= 0 {
		return fields[at]
	}
	return ""
}
