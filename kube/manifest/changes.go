package manifest

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
)

// This file takes our changes out of a route that the user may have edited since. A field that is as we left it is
// put back whole. Any other loses just the values that we added, and regains those that ours displaced.

// change is what we did to one field of a route, or of one of its entries.
type change struct {
	// Entry names the entry by where it leads. It is empty for the route itself.
	Entry string `json:"entry,omitempty"`
	Field string `json:"field"`
	Was   any    `json:"was,omitempty"`
	Wrote any    `json:"wrote,omitempty"`
}

// entriesField returns the field that has a route's weighted entries.
func entriesField(route jsontree.Tree) string {
	if route["backendRefs"] != nil {
		return "backendRefs"
	}
	return "route"
}

// withEachPart returns a route after an edit of its own fields, and of those of each entry.
func withEachPart(route jsontree.Tree, edit func(entry string, part jsontree.Tree) jsontree.Tree) jsontree.Tree {
	field, seen := entriesField(route), map[string]int{}
	entries := slices.Clone(jsontree.List(route, field))
	for i, entry := range entries {
		name := jsontree.String(entry, "name") + jsontree.String(entry, "destination", "host") + "/" + jsontree.String(entry, "destination", "subset")
		seen[name]++
		entries[i] = edit(name+"#"+strconv.Itoa(seen[name]), jsontree.Map(entry))
	}
	return jsontree.With(edit("", jsontree.With(route, nil, field)), jsontree.OrNil(entries), field)
}

func partsOf(route jsontree.Tree) map[string]jsontree.Tree {
	parts := map[string]jsontree.Tree{}
	withEachPart(route, func(entry string, part jsontree.Tree) jsontree.Tree { parts[entry] = part; return part })
	return parts
}

// changesBetween compares two routes that have the same entries.
func changesBetween(plain, edited jsontree.Tree) (changes []change) {
	before, after := partsOf(plain), partsOf(edited)
	for _, entry := range slices.Sorted(maps.Keys(after)) {
		fields := slices.AppendSeq(slices.Collect(maps.Keys(before[entry])), maps.Keys(after[entry]))
		slices.Sort(fields)
		for _, field := range slices.Compact(fields) {
			if was, wrote := before[entry][field], after[entry][field]; !isSame(was, wrote) {
				changes = append(changes, change{entry, field, was, wrote})
			}
		}
	}
	return changes
}

func isSame(a, b any) bool { return jsontree.Seed.Value(a) == jsontree.Seed.Value(b) }

func reverted(route jsontree.Tree, changes []change) jsontree.Tree {
	parts := partsOf(route)
	return withEachPart(route, func(entry string, part jsontree.Tree) jsontree.Tree {
		isKnown := entry == "" || slices.ContainsFunc(changes, func(c change) bool { return c.Entry == entry })
		for _, c := range changes {
			// An entry that the user has pointed elsewhere has another name, and still has what we added to it.
			if mayBeRenamed := !isKnown && parts[c.Entry] == nil; c.Entry == entry || mayBeRenamed && countAmong(c.added(), c.valuesIn(part[c.Field])) > 0 {
				part = jsontree.With(part, c.revert(part[c.Field]), c.Field)
			}
		}
		return part
	})
}

func (c change) revert(live any) any {
	if isSame(live, c.Wrote) {
		return c.Was
	}
	added, written, at := c.added(), c.valuesIn(c.Wrote), jsontree.Seed.Text(c.Field)
	displaced := without(c.Was, at, func(value jsontree.Hash) bool { return written[value] })
	return filledIn(without(live, at, func(value jsontree.Hash) bool { return added[value] }), displaced)
}

func (c change) valuesIn(field any) map[jsontree.Hash]bool {
	values := map[jsontree.Hash]bool{}
	without(field, jsontree.Seed.Text(c.Field), func(value jsontree.Hash) bool { values[value] = true; return false })
	return values
}

func (c change) added() map[jsontree.Hash]bool {
	added, users := c.valuesIn(c.Wrote), c.valuesIn(c.Was)
	maps.DeleteFunc(added, func(value jsontree.Hash, _ bool) bool { return users[value] })
	return added
}

func (c change) displaces() bool {
	users := c.valuesIn(c.Was)
	return countAmong(users, c.valuesIn(c.Wrote)) < len(users)
}

func addedBy(changes []change) map[jsontree.Hash]bool {
	added := map[jsontree.Hash]bool{}
	for _, c := range changes {
		maps.Copy(added, c.added())
	}
	return added
}

func valuesOf(route jsontree.Tree) map[jsontree.Hash]bool {
	values := map[jsontree.Hash]bool{}
	withoutValues(route, func(value jsontree.Hash) bool { values[value] = true; return false })
	return values
}

func withoutValues(route jsontree.Tree, drop func(value jsontree.Hash) bool) jsontree.Tree {
	return withEachPart(route, func(_ string, part jsontree.Tree) jsontree.Tree {
		return jsontree.Map(without(part, jsontree.Seed, drop))
	})
}

// without returns some JSON less the values that drop is true of, and less whatever that leaves empty. A value is a scalar
// or an item of a list. It is known by a digest of itself and of its path, which at is the beginning of.
func without(field any, at jsontree.Hash, drop func(value jsontree.Hash) bool) any {
	switch field := field.(type) {
	case nil:
		return nil
	case jsontree.Tree:
		kept := jsontree.Tree{}
		for key, inner := range field {
			if left := without(inner, at.Text(key), drop); left != nil {
				kept[key] = left
			}
		}
		if len(field) > 0 {
			return jsontree.OrNil(kept)
		}
		return kept
	case []any:
		return jsontree.OrNil(withoutItems(field, at, drop))
	}
	if drop(at.Value(field)) {
		return nil
	}
	return field
}

func withoutItems(items []any, at jsontree.Hash, drop func(value jsontree.Hash) bool) (kept []any) {
	seen := map[jsontree.Hash]uint64{}
	for _, item := range items {
		if filter := sharedFilter(item); filter != "" {
			if left := without(jsontree.With(jsontree.Map(item), nil, "type"), at.Text(filter), drop); left != nil {
				kept = append(kept, jsontree.With(jsontree.Map(left), filter, "type"))
			}
			continue
		}
		digest := at.Value(identityOf(item))
		if seen[digest]++; !drop(digest.Uint(seen[digest])) {
			kept = append(kept, item)
		}
	}
	return kept
}

// sharedFilter returns the type of a Gateway API filter of which a list may have only one, so that our values and the user's share it.
func sharedFilter(item any) string {
	if filter := jsontree.String(item, "type"); strings.HasSuffix(filter, "HeaderModifier") || filter == "URLRewrite" {
		return filter
	}
	return ""
}

// identityOf leaves out a mirror's share and port, so that an edit to those does not make our mirror the user's.
func identityOf(item any) any {
	for _, path := range [][]string{{"destination"}, {"requestMirror", "backendRef"}} {
		if destination := jsontree.Map(item, path...); destination != nil {
			return jsontree.With(destination, nil, "port")
		}
	}
	return item
}

// filledIn returns some JSON with what it lacks of another.
func filledIn(live, missing any) any {
	if live == nil {
		return missing
	}
	if object := jsontree.Map(live); object != nil {
		for key, value := range jsontree.Map(missing) {
			object = jsontree.With(object, filledIn(object[key], value), key)
		}
		return object
	}
	items := slices.Clone(jsontree.List(live))
	if items == nil {
		return live
	}
	nameOf := func(item any) string {
		return strings.ToLower(sharedFilter(item) + jsontree.String(item, "name") + jsontree.String(item))
	}
	for _, item := range jsontree.List(missing) {
		if at := slices.IndexFunc(items, func(other any) bool { return nameOf(item) != "" && nameOf(other) == nameOf(item) }); at >= 0 {
			items[at] = filledIn(items[at], item)
		} else {
			items = append(items, item)
		}
	}
	return items
}
