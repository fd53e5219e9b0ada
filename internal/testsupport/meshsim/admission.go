package meshsim

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	dnsLabel    = regexp.MustCompile(`^[a-zA-Z0-9]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?$`)
	labelKey    = regexp.MustCompile(`^([-a-z0-9.]{1,253}/)?[a-zA-Z0-9]([-\w.]{0,61}[a-zA-Z0-9])?$`)
	labelValue  = regexp.MustCompile(`^([a-zA-Z0-9]([-\w.]{0,61}[a-zA-Z0-9])?)?$`)
	matchHeader = regexp.MustCompile("^([-!#$%&'*+.^`|~\\w]+|:(method|scheme|authority|path|status))$")
	// Text without control characters, "%%", or a whole %VARIABLE%.
	headerValue = regexp.MustCompile(`^([^%\x00-\x08\x0a-\x1f\x7f]|%[^%\x00-\x08\x0a-\x1f\x7f]*%)*$`)
)

// IstiodRefuses returns the reasons why istiod's admission webhook would refuse
// a VirtualService or DestinationRule, or nil. It knows the rules for hosts,
// routes, matches, header edits, mirrors, retries and subsets, but not those for
// CORS, faults, redirects or traffic policies. Other kinds pass.
func IstiodRefuses(object map[string]any) error {
	var a admission
	spec := tree(object).at("spec")
	switch tree(object).str("kind") {
	case "VirtualService":
		a.virtualService(spec)
	case "DestinationRule":
		a.destinationRule(spec)
	}
	return errors.Join(a.reasons...)
}

// admission collects the reasons to refuse one object.
type admission struct {
	where   string
	reasons []error
}

func (a *admission) refuseIf(broken bool, format string, args ...any) {
	if broken {
		a.reasons = append(a.reasons, errors.New(a.where+fmt.Sprintf(format, args...)))
	}
}

func (a *admission) destinationRule(spec tree) {
	a.refuseIf(spec.str("host") == "", "a host is required")
	seen := map[string]bool{}
	for i, subset := range spec.list("subsets") {
		a.where = fmt.Sprintf("subsets[%d]: ", i)
		name := subset.str("name")
		a.refuseIf(!dnsLabel.MatchString(name), "subset name %q is not a DNS label", name)
		a.refuseIf(seen[name], "duplicate subset %q", name)
		seen[name] = true
		a.labels(subset.at("labels"))
	}
}

func (a *admission) labels(labels tree) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		a.refuseIf(!labelKey.MatchString(key) || !labelValue.MatchString(labels.str(key)), "invalid label %s=%s", key, labels.str(key))
	}
}

func (a *admission) virtualService(spec tree) {
	hosts, gateways := spec.strings("hosts"), spec.strings("gateways")
	onGateway := slices.ContainsFunc(gateways, func(name string) bool { return name != "mesh" })
	isDelegate := len(hosts) == 0
	streams := len(spec.list("tcp")) + len(spec.list("tls"))
	a.refuseIf(len(spec.list("http"))+streams == 0, "an http, tcp or tls route is required")
	a.refuseIf(isDelegate && len(gateways)+streams > 0, "a delegate may have no gateways, tcp or tls")
	for i, host := range hosts {
		a.refuseIf(host == "*" && !onGateway, "host * is not allowed on the mesh gateway")
		for _, other := range hosts[:i] {
			a.refuseIf(covers(host, other) || covers(other, host), "hosts %s and %s overlap", other, host)
		}
	}

	for _, protocol := range []string{"http", "tcp", "tls"} {
		for i, route := range spec.list(protocol) {
			a.where = fmt.Sprintf("%s[%d]: ", protocol, i)
			a.weights(route.list("route"))
			if protocol == "http" {
				a.httpRoute(route, isDelegate, onGateway)
			} else {
				a.streamRoute(route)
			}
			if protocol == "tls" {
				a.sniHosts(route, hosts)
			}
		}
	}
}

func (a *admission) weights(entries []tree) {
	var total float64
	for _, entry := range entries {
		a.destination(entry.at("destination"))
		a.refuseIf(entry.num("weight", 0) < 0, "negative weight")
		total += entry.num("weight", 0)
	}
	a.refuseIf(len(entries) > 1 && total == 0, "the weights add up to 0")
}

func (a *admission) destination(d tree) {
	a.refuseIf(d.str("host") == "" || d.str("host") == "*", "a destination needs a host")
	a.refuseIf(d.str("subset") != "" && !dnsLabel.MatchString(d.str("subset")), "subset name %q is not a DNS label", d.str("subset"))
	port := d.at("port").num("number", 0)
	a.refuseIf(d.has("port") && (port < 1 || port > 65535), "port %v is out of range", port)
}

func (a *admission) streamRoute(route tree) {
	a.refuseIf(len(route.list("route")) == 0, "a destination is required")
	// A real API server prunes these, which would hide the mistake.
	for _, holder := range append(route.list("route"), route) {
		a.refuseIf(holder.has("headers") || holder.has("mirror") || holder.has("mirrors"), "headers and mirrors are for http only")
	}
}

func (a *admission) sniHosts(route tree, hosts []string) {
	for _, m := range route.listOrDefault("match") {
		a.refuseIf(len(m.strings("sniHosts")) == 0, "a match with sniHosts is required")
		for _, sni := range m.strings("sniHosts") {
			a.refuseIf(!slices.ContainsFunc(hosts, func(host string) bool { return covers(host, sni) }), "SNI host %s is outside the hosts", sni)
		}
	}
}

func (a *admission) httpRoute(route tree, isDelegate, onGateway bool) {
	routes, redirects, answers := len(route.list("route")) > 0, route.has("redirect"), route.has("directResponse")
	if route.has("delegate") {
		a.refuseIf(isDelegate, "a delegate may not delegate")
		a.refuseIf(routes || redirects, "a delegating route may have no route or redirect")
	} else {
		a.refuseIf(routes && (redirects || answers) || !routes && redirects == answers, "exactly one of route, redirect and directResponse is required")
	}
	for _, m := range route.list("match") {
		a.httpMatch(m, onGateway)
	}
	for _, holder := range append(route.list("route"), route) {
		a.headerEdits(holder.at("headers", "request"), true)
		a.headerEdits(holder.at("headers", "response"), false)
	}
	a.mirrors(route)

	retries := route.at("retries")
	attempts := retries.num("attempts", 0)
	a.refuseIf(attempts < 0, "negative retry attempts")
	a.refuseIf(attempts == 0 && (retries.has("perTryTimeout") || retries.str("retryOn") != "" || retries.has("retryRemoteLocalities")),
		"a retry policy with 0 attempts")
	a.duration(route, "timeout")
	a.duration(retries, "perTryTimeout")
	a.duration(retries, "backoff")
}

func (a *admission) duration(holder tree, key string) {
	d, err := time.ParseDuration(holder.str(key))
	a.refuseIf(holder.has(key) && (err != nil || d < time.Millisecond || d%time.Millisecond != 0),
		"%s %v is not a positive whole number of milliseconds", key, holder[key])
}

func (a *admission) httpMatch(m tree, onGateway bool) {
	a.labels(m.at("sourceLabels"))
	a.regex(m.at("uri")) // unlike the rest, a uri may have an empty prefix
	for _, field := range []string{"method", "scheme", "authority"} {
		a.matcher(m.at(field))
	}
	for _, name := range slices.Sorted(maps.Keys(m.at("queryParams"))) {
		a.matcher(m.at("queryParams", name))
	}
	for _, field := range []string{"headers", "withoutHeaders"} {
		for _, name := range slices.Sorted(maps.Keys(m.at(field))) {
			isClaim := strings.HasPrefix(strings.ToLower(name), "@request.auth.claims")
			a.refuseIf(!matchHeader.MatchString(name) && (!isClaim || !onGateway), "cannot match on header %q", name)
			matcher := m.at(field, name)
			a.refuseIf(field == "headers" && matcher == nil, "the matcher of header %q is null", name)
			if field == "headers" || !testsPresence(matcher) {
				a.matcher(matcher)
			}
		}
	}
}

func (a *admission) matcher(m tree) {
	a.refuseIf(m["prefix"] == "", "empty prefix")
	a.regex(m)
}

func (a *admission) regex(m tree) {
	pattern := m.str("regex")
	_, err := regexp.Compile(pattern)
	a.refuseIf(m.has("regex") && (pattern == "" || len(pattern) > 1024 || err != nil), "regex %q is empty, too long or not RE2", pattern)
}

func (a *admission) headerEdits(edits tree, isRequest bool) {
	checkName := func(name string, mayBeAuthority bool) {
		isAuthority := strings.EqualFold(name, "host") || strings.EqualFold(name, ":authority")
		reserved := isAuthority || strings.HasPrefix(name, ":")
		a.refuseIf(name == "" || reserved && (!isAuthority || !mayBeAuthority), "cannot edit header %q", name)
	}
	for _, values := range []tree{edits.at("set"), edits.at("add")} {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			checkName(name, isRequest)
			a.refuseIf(!headerValue.MatchString(values.str(name)), "header %q has a stray %% or a control character", name)
		}
	}
	for _, name := range edits.strings("remove") {
		checkName(name, false)
	}
}

func (a *admission) mirrors(route tree) {
	percents := []float64{route.num("mirrorPercent", 0), route.at("mirrorPercentage").num("value", 0)}
	if route.has("mirror") {
		a.destination(route.at("mirror"))
		a.refuseIf(len(route.list("mirrors")) > 0, "mirror and mirrors exclude each other")
	}
	for _, mirror := range route.list("mirrors") {
		a.destination(mirror.at("destination"))
		percents = append(percents, mirror.at("percentage").num("value", 0))
	}
	for _, percent := range percents {
		a.refuseIf(percent < 0 || percent > 100, "mirror percentage %v is out of range", percent)
	}
}
