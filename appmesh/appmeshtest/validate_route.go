package appmeshtest

import (
	"cmp"
	"regexp"
	"strings"
)

func (sp *spec) checkRoute() *refusal {
	if e := exactlyOne("httpRoute, http2Route, grpcRoute and tcpRoute",
		sp.HTTPRoute != nil, sp.HTTP2Route != nil, sp.GRPCRoute != nil, sp.TCPRoute != nil); e != nil {
		return e
	}
	if sp.Priority != nil {
		if e := between("priority", *sp.Priority, 0, 1000); e != nil {
			return e
		}
	}
	protocol, body := sp.route()
	return cmp.Or(
		require(body.Match != nil || protocol == protoTCP, "match is required"),
		body.match().check(protocol),
		checkTargets(body.Action.WeightedTargets),
		body.RetryPolicy.check(),
		body.Timeout.Idle.check(),
		body.Timeout.PerRequest.check(),
	)
}

func checkTargets(targets []weightedTarget) *refusal {
	return cmp.Or(
		between("the number of weighted targets", len(targets), 1, 10),
		each(targets, func(t weightedTarget) *refusal {
			return cmp.Or(length("a target's name", t.VirtualNode, 1, 255), between("a weight", t.Weight, 0, 100), checkPort(t.Port))
		}),
		require(totalWeight(targets) > 0, "the sum of the weights must not be 0"),
	)
}

func totalWeight(targets []weightedTarget) (sum int32) {
	for _, t := range targets {
		sum += t.Weight
	}
	return sum
}

func (m *routeMatch) check(protocol string) *refusal {
	return cmp.Or(
		checkPort(m.Port),
		optionalList("headers", m.Headers, 10), each(m.Headers, headerMatch.check),
		optionalList("metadata entries", m.Metadata, 10), each(m.Metadata, headerMatch.check),
		optionalList("query parameters", m.QueryParameters, 10),
		each(m.QueryParameters, func(q queryMatch) *refusal { return require(q.Name != "", "a query parameter needs a name") }),
		optionalLength("methodName", m.MethodName, 50),
		require(m.MethodName == nil || m.ServiceName != nil, "methodName needs serviceName"),
		m.checkPath(),
		m.checkHTTP(protocol),
	)
}

func (m *routeMatch) checkHTTP(protocol string) *refusal {
	if protocol != protoHTTP && protocol != protoHTTP2 {
		return nil
	}
	return cmp.Or(
		exactlyOne("prefix and path", m.Prefix != nil, m.Path != nil),
		require(m.Prefix == nil || strings.HasPrefix(*m.Prefix, "/"), "prefix must start with /"),
		oneOf("method", cmp.Or(m.Method, "GET"), "GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"),
		oneOf("scheme", cmp.Or(m.Scheme, "http"), "http", "https"),
		require(m.Scheme == "" || protocol == protoHTTP2, "only an HTTP/2 route can match on scheme"),
	)
}

func (m *routeMatch) checkPath() *refusal {
	p := m.Path
	if p == nil {
		return nil
	}
	return cmp.Or(
		exactlyOne("a path's exact and regex", p.Exact != nil, p.Regex != nil),
		optionalLength("an exact path", p.Exact, 255),
		checkRegex(p.Regex),
	)
}

func (h headerMatch) check() *refusal {
	if e := length("a header name", h.Name, 1, 50); e != nil || h.Match == nil {
		return e
	}
	m := h.Match
	return cmp.Or(
		exactlyOne("a header's exact, prefix, suffix, regex and range",
			m.Exact != nil, m.Prefix != nil, m.Suffix != nil, m.Regex != nil, m.Range != nil),
		optionalLength("a header value", cmp.Or(m.Exact, m.Prefix, m.Suffix), 255),
		checkRegex(m.Regex),
		require(m.Range == nil || m.Range.Start < m.Range.End, "a range must start before it ends"),
	)
}

func checkRegex(pattern *string) *refusal {
	if e := optionalLength("a regex", pattern, 255); e != nil || pattern == nil {
		return e
	}
	_, err := regexp.Compile(*pattern)
	return require(err == nil, "invalid regex: %v", err)
}

func (p *retryPolicy) check() *refusal {
	if p == nil {
		return nil
	}
	events := func(what string, list []string, hi int, allowed ...string) *refusal {
		return cmp.Or(optionalList(what, list, hi), each(list, func(e string) *refusal { return oneOf(what, e, allowed...) }))
	}
	return cmp.Or(
		require(p.MaxRetries >= 0, "maxRetries cannot be negative"),
		require(p.PerRetryTimeout != nil, "perRetryTimeout is required"),
		p.PerRetryTimeout.check(),
		events("httpRetryEvents", p.HTTPRetryEvents, 25, "server-error", "gateway-error", "client-error", "stream-error"),
		events("tcpRetryEvents", p.TCPRetryEvents, 1, "connection-error"),
		events("grpcRetryEvents", p.GRPCRetryEvents, 5, "cancelled", "deadline-exceeded", "internal", "resource-exhausted", "unavailable"),
		require(len(p.HTTPRetryEvents)+len(p.TCPRetryEvents)+len(p.GRPCRetryEvents) > 0, "a retry policy needs an event"),
	)
}

func (d *duration) check() *refusal {
	if d == nil {
		return nil
	}
	return cmp.Or(oneOf("a duration's unit", cmp.Or(d.Unit, "s"), "s", "ms"), require(d.Value >= 0, "a duration cannot be negative"))
}
