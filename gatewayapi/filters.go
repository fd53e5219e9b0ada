package gatewayapi

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

const noBackendFilters = "it would take a filter on one backend of a rule, which this gateway cannot be trusted with"

// checkBackendFilters refuses a Traffic that needs filters on a backendRef, if the gateway lacks
// them.
func (d *dialect) checkBackendFilters(want router.Traffic) error {
	if !d.Gateway.NoBackendFilters {
		return nil
	}
	if want.Sticky != nil {
		return &router.Error{Kind: router.ErrUnsupported, Field: "Sticky", Message: noBackendFilters}
	}
	for i, c := range want.Canaries {
		editsHeaders := !c.RequestHeaders.IsZero() || !c.ResponseHeaders.IsZero()
		sharesRule := c.Percent > 0 && c.Percent < 100
		if editsHeaders && sharesRule {
			return &router.Error{Kind: router.ErrUnsupported, Field: fmt.Sprintf("Canaries[%d]", i), Message: noBackendFilters}
		}
	}
	return nil
}

// withFilters adds a copy's header edits and mirrors to a rule whose backendRefs are already the
// copy's targets.
func (d *dialect) withFilters(ref diff.Ref, rule, source kube.Tree, c *driver.Copy) (_ kube.Tree, err error) {
	if rule, err = d.withHosts(ref.Kind, rule, c); err != nil {
		return nil, err
	}
	if sole := soleTarget(c); sole >= 0 {
		return d.withHeaderEdits(rule, c.Targets[sole])
	}
	refs := slices.Clone(jsontree.List(rule, "backendRefs"))
	for i, target := range c.Targets {
		editsRequest, editsResponse := !target.RequestHeaders.IsZero(), !target.ResponseHeaders.IsZero()
		if d.Gateway.NoBackendFilters && (editsRequest || editsResponse) || d.Gateway.noBackendResponseEdits && editsResponse {
			return nil, unsupported(noBackendFilters)
		}
		refs[i], err = d.withHeaderEdits(jsontree.Map(refs[i]), target)
		if err != nil {
			return nil, err
		}
	}
	filters := slices.Clone(jsontree.List(rule, "filters"))
	for _, mirror := range c.Mirrors {
		backend, err := d.backendRef(ref, source, mirror.Target)
		if err != nil {
			return nil, err
		}
		backend = jsontree.With(jsontree.With(backend, nil, "weight"), nil, "filters")
		spec := kube.Tree{"backendRef": backend, "percent": int64(mirror.Percent)}
		if mirror.Percent != math.Trunc(mirror.Percent) {
			spec = kube.Tree{"backendRef": backend, "fraction": kube.Tree{"numerator": int64(math.Round(mirror.Percent * 100)), "denominator": int64(10000)}}
		}
		filters = append(filters, filterWithDefaults(kube.Tree{"type": "RequestMirror", "requestMirror": spec}))
		mirrors := slices.DeleteFunc(slices.Clone(filters), func(filter any) bool { return jsontree.Get(filter, "requestMirror") == nil })
		if most := d.Gateway.maxMirrors; most > 0 && len(mirrors) > most {
			return nil, tooMany("mirrors in a rule", len(mirrors), most)
		}
	}
	return jsontree.With(jsontree.With(rule, refs, "backendRefs"), jsontree.OrNil(filters), "filters"), nil
}

// soleTarget returns the place of the target whose edits may be made on the whole rule, or -1. Every gateway
// supports edits there, and only some on a backend. But a rule's edits would reach its mirrors too.
func soleTarget(c *driver.Copy) int {
	hasWeight := func(target driver.Target) bool { return target.Weight > 0 }
	first := slices.IndexFunc(c.Targets, hasWeight)
	if len(c.Mirrors) > 0 || slices.ContainsFunc(c.Targets[first+1:], hasWeight) {
		return -1
	}
	return first
}

// withHeaderEdits merges a target's edits into the filters of a rule or a backend, which may
// have only one for each direction.
func (d *dialect) withHeaderEdits(parent kube.Tree, target driver.Target) (kube.Tree, error) {
	filters := slices.Clone(jsontree.List(parent, "filters"))
	for _, direction := range []struct {
		kind, field string
		edits       router.HeaderEdits
	}{
		{"RequestHeaderModifier", "requestHeaderModifier", withoutHost(target.RequestHeaders)},
		{"ResponseHeaderModifier", "responseHeaderModifier", target.ResponseHeaders},
	} {
		if direction.edits.IsZero() {
			continue
		}
		at := slices.IndexFunc(filters, func(filter any) bool { return jsontree.String(filter, "type") == direction.kind })
		if at < 0 {
			at, filters = len(filters), append(filters, kube.Tree{"type": direction.kind})
		}
		modifier, err := mergeEdits(jsontree.Map(filters[at], direction.field), d.escaped(direction.edits))
		if err != nil {
			return nil, err
		}
		filters[at] = jsontree.With(jsontree.Map(filters[at]), modifier, direction.field)
	}
	return jsontree.With(parent, jsontree.OrNil(filters), "filters"), nil
}

// escaped returns edits whose values arrive as they are written.
func (d *dialect) escaped(edits router.HeaderEdits) router.HeaderEdits {
	if !d.Gateway.PercentIsSpecial {
		return edits
	}
	edits.Set, edits.Add = maps.Clone(edits.Set), maps.Clone(edits.Add)
	for _, values := range []map[string]string{edits.Set, edits.Add} {
		for name, value := range values {
			values[name] = strings.ReplaceAll(value, "%", "%%")
		}
	}
	return edits
}

// mergeEdits adds our edits to a header modifier. A filter may act on a header only once, so our
// set or remove replaces the user's edit of that header, and our add is refused.
func mergeEdits(modifier kube.Tree, edits router.HeaderEdits) (kube.Tree, error) {
	added, replaced := slices.Collect(maps.Keys(edits.Add)), slices.AppendSeq(slices.Clone(edits.Remove), maps.Keys(edits.Set))
	// A Traffic names no header twice, but the sticky cookie may be added to one that it edits.
	for i, name := range added {
		if slices.ContainsFunc(slices.Concat(replaced, added[:i]), func(other string) bool { return strings.EqualFold(name, other) }) {
			return nil, unsupported("the header %q would be edited twice in one filter", strings.ToLower(name))
		}
	}
	for _, verb := range []string{"set", "add", "remove"} {
		var merged []any
		for _, item := range jsontree.List(modifier, verb) {
			// An item is a bare name under "remove", and otherwise an object with a name.
			name := jsontree.String(item) + jsontree.String(item, "name")
			same := func(ours string) bool { return strings.EqualFold(ours, name) }
			if slices.ContainsFunc(added, same) {
				return nil, unsupported("a filter edits the header %q already, so we cannot add to it", name)
			}
			if !slices.ContainsFunc(replaced, same) {
				merged = append(merged, item)
			}
		}
		values := map[string]map[string]string{"set": edits.Set, "add": edits.Add}[verb]
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if values[name] == "" {
				return nil, unsupported("Gateway API cannot give the header %q an empty value", name)
			}
			merged = append(merged, kube.Tree{"name": name, "value": values[name]})
		}
		if verb == "remove" {
			for _, name := range edits.Remove {
				merged = append(merged, name)
			}
		}
		if len(merged) > maxListItems {
			return nil, tooMany("header edits in a filter", len(merged), maxListItems)
		}
		modifier = jsontree.With(modifier, jsontree.OrNil(merged), verb)
	}
	return modifier, nil
}
