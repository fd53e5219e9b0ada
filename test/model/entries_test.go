package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
)

// The user's edits to the entries that a router has added.

// entrySetting returns the field that lists a route's entries, and a setting for one that moves no request.
func (c *cluster) entrySetting() (list, field string, value any) {
	switch c.section {
	case "http":
		return "route", "headers", tree{"response": tree{"remove": []any{"x-debug"}}}
	case "rules":
		return "backendRefs", "filters", []any{tree{"type": "ResponseHeaderModifier", "responseHeaderModifier": tree{"remove": []any{"x-debug"}}}}
	}
	return "services", "responseForwarding", tree{"flushInterval": "1s"}
}

func isCopy(item any) bool {
	return strings.Contains(jsontree.String(item, "name")+jsontree.String(item, "match"), "trafficshift-")
}

func (c *cluster) editAdded(object string, routes []route) int {
	list, field, value := c.entrySetting()
	isAdded := func(entry any) bool {
		to := destination{jsontree.String(entry, "name") + jsontree.String(entry, "destination", "host"), jsontree.String(entry, "destination", "subset")}
		return jsontree.Int(entry, "weight") > 0 && !slices.Contains([]destination{routes[0].to, {service: "legacy"}, {service: "v2"}}, to)
	}
	if c.kind.Kind == "Ingress" {
		return 0 // A path's backend has no settings.
	}
	c.edit(object, func(items []any) []any {
		for i, item := range items {
			entries := slices.Clone(jsontree.List(item, list))
			for j, entry := range entries {
				if isAdded(entry) && !isCopy(item) {
					entries[j] = jsontree.With(jsontree.Map(entry), value, field)
				}
			}
			items[i] = jsontree.With(jsontree.Map(item), entries, list)
		}
		return items
	})
	return c.countEdited(object)
}

func (c *cluster) countEdited(object string) (count int) {
	list, field, _ := c.entrySetting()
	for _, item := range jsontree.List(c.get(c.kind.GroupVersionKind, object), "spec", c.section) {
		for _, entry := range jsontree.List(item, list) {
			setting := fmt.Sprint(jsontree.Get(entry, field)) // Our own header edits are in the same field.
			if isEdited := strings.Contains(setting, "x-debug") || strings.Contains(setting, "flushInterval"); isEdited && !isCopy(item) {
				count++
			}
		}
	}
	return count
}

func (c *cluster) omitsEntries(object string) bool {
	return jsontree.String(c.get(c.kind.GroupVersionKind, object), "metadata", "annotations", ownership.KeyPrefix+"omitted") != ""
}
