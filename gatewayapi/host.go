package gatewayapi

import (
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// The API sets a Host with the filter URLRewrite. Some gateways take it as a header edit instead.

// hostSetBy returns the Host that the filters of a rule or a backendRef set in either way, or "".
func hostSetBy(parent any) string {
	for _, filter := range jsontree.List(parent, "filters") {
		if host := jsontree.String(filter, "urlRewrite", "hostname"); host != "" {
			return host
		}
	}
	return hostHeaderSetBy(parent)
}

func hostHeaderSetBy(parent any) string {
	for _, filter := range jsontree.List(parent, "filters") {
		for _, header := range jsontree.List(filter, "requestHeaderModifier", "set") {
			if strings.EqualFold(jsontree.String(header, "name"), "host") {
				return jsontree.String(header, "value")
			}
		}
	}
	return ""
}

func withoutHost(edits router.HeaderEdits) router.HeaderEdits {
	edits.Set = maps.Clone(edits.Set)
	maps.DeleteFunc(edits.Set, func(name, _ string) bool { return strings.EqualFold(name, "host") })
	return edits
}

// withHosts gives each of a copy's targets the Host that it asks for. The rule's backendRefs are those targets already.
func (d *dialect) withHosts(kind string, rule kube.Tree, c *driver.Copy) (_ kube.Tree, err error) {
	refs := slices.Clone(jsontree.List(rule, "backendRefs"))
	for i, target := range c.Targets {
		host, ref := router.Canary{RequestHeaders: target.RequestHeaders}.Host(), jsontree.Map(refs[i])
		switch {
		case host == "":
			continue
		case soleTarget(c) == i && hostSetBy(ref) == "":
			return d.withHost(kind, rule, host)
		case d.Gateway.NoBackendFilters || d.Gateway.noBackendHost:
			return nil, unsupported(noBackendFilters)
		case hostSetBy(rule) != "":
			return nil, unsupported("a rule sets the Host for all its backends, and gateways differ in whether one backend's can replace it")
		}
		if refs[i], err = d.withHost(kind, ref, host); err != nil {
			return nil, err
		}
	}
	return jsontree.With(rule, refs, "backendRefs"), nil
}

// withHost sets the Host on a rule or a backendRef, in the way that it does already if it sets one.
func (d *dialect) withHost(kind string, parent kube.Tree, host string) (kube.Tree, error) {
	filterType, field := "URLRewrite", "urlRewrite"
	if hostHeaderSetBy(parent) != "" || d.Gateway.HostIsAHeader && hostSetBy(parent) == "" {
		filterType, field = "RequestHeaderModifier", "requestHeaderModifier"
	} else if kind != kindHTTP {
		return nil, unsupported("a %s cannot rewrite the Host", kind)
	}
	filters := slices.Clone(jsontree.List(parent, "filters"))
	at := slices.IndexFunc(filters, func(filter any) bool { return jsontree.String(filter, "type") == filterType })
	if at < 0 {
		at, filters = len(filters), append(filters, kube.Tree{"type": filterType})
	}
	settings := jsontree.With(jsontree.Map(filters[at], field), host, "hostname")
	if filterType != "URLRewrite" {
		var err error
		if settings, err = mergeEdits(jsontree.Map(filters[at], field), router.HeaderEdits{Set: map[string]string{"Host": host}}); err != nil {
			return nil, err
		}
	}
	filters[at] = jsontree.With(jsontree.Map(filters[at]), settings, field)
	return jsontree.With(parent, filters, "filters"), nil
}
