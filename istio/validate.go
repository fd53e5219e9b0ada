package istio

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router"
)

// The CRD schemas admit much that istiod refuses or ignores. These checks cover what we generate.

func (m *mesh) Validate(want router.Traffic) error {
	if err := m.checkKinds(want); err != nil {
		return err
	}
	for i, canary := range want.Canaries {
		fail := func(field, message string) error {
			return &router.Error{Kind: router.ErrUnsupported, Field: fmt.Sprintf("Canaries[%d].%s", i, field), Message: message}
		}
		matches := canary.Match
		if canary.Mirror != nil {
			matches = slices.Concat(matches, canary.Mirror.Match)
		}
		for _, match := range matches {
			for name := range match.Headers {
				if slices.Contains([]string{"uri", "scheme", "method", "authority"}, strings.ToLower(name)) {
					return fail("Match", fmt.Sprintf("Istio ignores a header match on %q", name))
				}
			}
		}
	}
	return nil
}

func checkDelegate(ref diff.Ref, spec kube.Tree) error {
	for _, field := range []string{"hosts", "gateways", "tcp", "tls"} {
		if len(jsontree.List(spec, field)) > 0 {
			return invalid(ref, field, "a delegate may have none")
		}
	}
	return nil
}

// validator checks one object, and keeps the first problem that it finds. field is the part being
// checked, for the error.
type validator struct {
	ref   diff.Ref
	field string
	err   error
}

func (v *validator) require(condition bool, format string, args ...any) {
	if !condition && v.err == nil {
		v.err = invalid(v.ref, v.field, format, args...)
	}
}

func checkVirtualService(ref diff.Ref, body kube.Tree, delegate bool) error {
	spec, v := jsontree.Map(body, "spec"), validator{ref: ref, field: "hosts"}
	if delegate {
		v.err = checkDelegate(ref, spec)
	}
	var hosts []string
	onGateway := slices.ContainsFunc(jsontree.List(spec, "gateways"), func(gateway any) bool { return gateway != "mesh" })
	for _, item := range jsontree.List(spec, "hosts") {
		host := jsontree.String(item)
		v.require(host != "" && !strings.Contains(host[1:], "*") && !strings.ContainsAny(host, " /"), "%q is not a host", host)
		v.require(host != "*" || onGateway, "* is allowed only on a gateway")
		v.require(!slices.ContainsFunc(hosts, func(other string) bool { return manifest.CoversHost(host, other) || manifest.CoversHost(other, host) }), "%q overlaps another", host)
		hosts = append(hosts, host)
	}
	v.require(delegate || len(hosts) > 0, "there are none; set Delegate if that is meant")
	for _, section := range sections() {
		for i, item := range jsontree.List(spec, section) {
			route := jsontree.Map(item)
			v.field = fmt.Sprintf("%s[%d]", section, i)
			v.require(countActions(route) == 1, "it needs exactly one of route, redirect, directResponse and delegate")
			v.require(!delegate || route["delegate"] == nil, "a delegate may not delegate")
			v.destinations(jsontree.List(route, "route"))
			switch section {
			case "http":
				v.httpRoute(route)
			case "tls":
				v.sniHosts(jsontree.List(route, "match"), hosts)
			}
		}
	}
	return v.err
}

func countActions(route kube.Tree) (n int) {
	for _, field := range []string{"route", "redirect", "directResponse", "delegate"} {
		if route[field] != nil {
			n++
		}
	}
	return n
}

func (v *validator) destinations(destinations []any) {
	var total int64
	for _, entry := range destinations {
		weight := jsontree.Int(entry, "weight")
		v.require(weight >= 0, "a weight is negative")
		v.destination(jsontree.Map(entry, "destination"))
		v.headerEdits(jsontree.Map(entry, "headers"))
		total += weight
	}
	v.require(len(destinations) < 2 || total > 0, "its weights add up to 0")
}

func (v *validator) destination(destination kube.Tree) {
	host, subset, port := jsontree.String(destination, "host"), jsontree.String(destination, "subset"), jsontree.Int(destination, "port", "number")
	v.require(host != "" && host != "*", "a destination needs a host")
	v.require(subset == "" || isLabel(subset), "%q is not a subset name", subset)
	v.require(destination["port"] == nil || port > 0 && port < 1<<16, "%d is not a port", port)
}

func isLabel(name string) bool { return len(validation.IsDNS1123Label(strings.ToLower(name))) == 0 }

func (v *validator) sniHosts(matches []any, hosts []string) {
	v.require(len(matches) > 0, "it needs a match with sniHosts")
	for _, match := range matches {
		v.require(len(jsontree.List(match, "sniHosts")) > 0, "each match needs sniHosts")
		for _, name := range jsontree.List(match, "sniHosts") {
			v.require(slices.ContainsFunc(hosts, func(host string) bool { return manifest.CoversHost(host, jsontree.String(name)) }), "%v is not among the hosts", name)
		}
	}
}

func (v *validator) httpRoute(route kube.Tree) {
	for _, match := range jsontree.List(route, "match") {
		for _, field := range []string{"uri", "scheme", "method", "authority"} {
			v.stringMatch(jsontree.Map(match, field), field == "uri")
		}
		for _, field := range []string{"headers", "withoutHeaders", "queryParams"} {
			stringMatches := jsontree.Map(match, field)
			for _, name := range slices.Sorted(maps.Keys(stringMatches)) {
				v.require(name != "" && stringMatches[name] != nil, "%s has an empty name or condition", field)
				v.stringMatch(jsontree.Map(stringMatches[name]), false)
			}
		}
		v.labels(jsontree.Strings(match, "sourceLabels"))
	}
	v.headerEdits(jsontree.Map(route, "headers"))
	v.require(route["mirror"] == nil || route["mirrors"] == nil, "mirror and mirrors exclude each other")
	for _, mirror := range mirrorsOf(route) {
		v.destination(jsontree.Map(mirror, "destination"))
		v.percent(jsontree.Get(mirror, "percentage"))
	}
	if fault := jsontree.Map(route, "fault"); fault != nil {
		v.require(fault["delay"] != nil || fault["abort"] != nil, "a fault needs a delay or an abort")
		v.percent(jsontree.Get(fault, "delay", "percentage"))
		v.percent(jsontree.Get(fault, "abort", "percentage"))
		v.duration(jsontree.Map(fault, "delay"), "fixedDelay")
	}
	v.require(route["redirect"] == nil || route["rewrite"] == nil && route["fault"] == nil, "a redirect may have no rewrite or fault")
	retries := jsontree.Map(route, "retries")
	attempts := jsontree.Int(retries, "attempts")
	hasRetryPolicy := retries["perTryTimeout"] != nil || retries["retryOn"] != nil || retries["retryRemoteLocalities"] != nil
	retriesOff := attempts == 0 && !hasRetryPolicy
	v.require(attempts > 0 || retriesOff, "retries need a positive number of attempts, or none and no policy")
	v.duration(route, "timeout")
	v.duration(retries, "perTryTimeout")
	v.duration(retries, "backoff")
}

func (v *validator) stringMatch(stringMatch kube.Tree, allowEmptyPrefix bool) {
	v.require(allowEmptyPrefix || stringMatch["prefix"] != "", "a prefix is empty")
	if pattern, set := stringMatch["regex"].(string); set {
		_, err := regexp.Compile(pattern)
		v.require(err == nil && pattern != "" && len(pattern) <= maxRegex, "%q is not an RE2 regex of 1 to %d bytes", pattern, maxRegex)
	}
}

func (v *validator) percent(percentage any) {
	value, _ := jsontree.Number(percentage, "value")
	v.require(value >= 0 && value <= 100, "%v is not a percentage", value)
}

func (v *validator) duration(parent kube.Tree, field string) {
	if text, set := parent[field].(string); set {
		d, err := time.ParseDuration(text)
		v.require(err == nil && d >= time.Millisecond && d%time.Millisecond == 0, "%s must be a positive whole number of milliseconds", field)
	}
}

func (v *validator) headerEdits(headers kube.Tree) {
	editable := func(name string) bool { return name != "" && name[0] != ':' && !isAuthority(name) }
	for _, direction := range []string{"request", "response"} {
		for _, verb := range []string{"set", "add"} {
			for name, value := range jsontree.Strings(headers, direction, verb) {
				v.require(editable(name) || direction == "request" && isAuthority(name), "the header %q may not be edited", name)
				v.require(strings.Count(value, "%")%2 == 0 && !strings.ContainsAny(value, "\r\n\x00"), "the header %q has a stray %% or a line break", name)
			}
		}
		for _, name := range jsontree.List(headers, direction, "remove") {
			v.require(editable(jsontree.String(name)), "the header %q may not be removed", name)
		}
	}
}

func (v *validator) labels(labels map[string]string) {
	for key, value := range labels {
		v.require(len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) == 0, "%s=%s is not a label", key, value)
	}
}

func checkDestinationRule(ref diff.Ref, body kube.Tree) error {
	v := validator{ref: ref, field: "host"}
	v.require(jsontree.String(body, "spec", "host") != "", "it is empty")
	v.field = "trafficPolicy"
	v.policy(jsontree.Map(body, "spec", "trafficPolicy"))
	var names []string
	for i, subset := range jsontree.List(body, "spec", "subsets") {
		name := jsontree.String(subset, "name")
		v.field = fmt.Sprintf("subsets[%d]", i)
		v.require(isLabel(name) && !slices.Contains(names, name), "%q is not a DNS label of its own", name)
		v.labels(jsontree.Strings(subset, "labels"))
		v.policy(jsontree.Map(subset, "trafficPolicy"))
		names = append(names, name)
	}
	return v.err
}

func (v *validator) policy(policy kube.Tree) {
	v.require(policy == nil || len(policy) > 0, "a traffic policy needs at least one field")
	v.duration(jsontree.Map(policy, "outlierDetection"), "interval")
	v.duration(jsontree.Map(policy, "outlierDetection"), "baseEjectionTime")
	v.duration(jsontree.Map(policy, "connectionPool", "tcp"), "connectTimeout")
	ejected := jsontree.Int(policy, "outlierDetection", "maxEjectionPercent")
	v.require(ejected >= 0 && ejected <= 100, "maxEjectionPercent is not a percentage")
}
