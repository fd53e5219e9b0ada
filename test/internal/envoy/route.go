package envoy

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	tls "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
)

// Route says where a request goes. The route that Istio gives a Service by default counts as no match. The outcome's
// Needs are the names of the filters that its route has settings for, which is how a policy shows.
func (c *Config) Route(host string, r meshsim.Request) meshsim.Outcome {
	headers := map[string]string{":authority": host, ":path": r.Path, ":method": r.Method}
	for name, value := range r.Headers {
		headers[name] = value
	}
	for _, vhost := range c.routes.GetVirtualHosts() {
		if !slices.Contains(vhost.GetDomains(), host) {
			continue
		}
		for _, entry := range vhost.GetRoutes() {
			if entry.GetName() != "default" && matches(entry.GetMatch(), headers, r.Query) {
				return c.follow(entry)
			}
		}
	}
	return meshsim.Outcome{}
}

func matches(m *route.RouteMatch, headers, query map[string]string) bool {
	fold := func(text string) string { return text }
	if m.GetCaseSensitive() != nil && !m.GetCaseSensitive().GetValue() {
		fold = strings.ToLower
	}
	path := headers[":path"]
	bySegment := m.GetPathSeparatedPrefix() != "" && strings.HasPrefix(path+"/", m.GetPathSeparatedPrefix()+"/")
	if !bySegment && !meets(fold(path), fold(m.GetPath()), fold(m.GetPrefix()), "") && !meets(path, "", "", m.GetSafeRegex().GetRegex()) {
		return false
	}
	for _, test := range m.GetQueryParameters() {
		if value, present := query[test.GetName()]; !present || !meets(value, test.GetStringMatch().GetExact(), test.GetStringMatch().GetPrefix(), test.GetStringMatch().GetSafeRegex().GetRegex()) {
			return false
		}
	}
	for _, test := range m.GetHeaders() {
		value, present := headers[test.GetName()]
		text := test.GetStringMatch()
		met := test.GetPresentMatch() && present || meets(value, text.GetExact(), text.GetPrefix(), text.GetSafeRegex().GetRegex())
		if judged := present || test.GetTreatMissingHeaderAsEmpty() || test.GetPresentMatch(); !judged || met == test.GetInvertMatch() {
			return false
		}
	}
	return true
}

// meets applies whichever test is not empty.
func meets(value, exact, prefix, pattern string) bool {
	return exact != "" && value == exact || prefix != "" && strings.HasPrefix(value, prefix) ||
		pattern != "" && regexp.MustCompile("^(?:"+pattern+")$").MatchString(value)
}

// headerEdits is a route, or one of its weighted clusters.
type headerEdits interface {
	GetRequestHeadersToRemove() []string
	GetRequestHeadersToAdd() []*core.HeaderValueOption
	GetResponseHeadersToRemove() []string
	GetResponseHeadersToAdd() []*core.HeaderValueOption
}

func (c *Config) follow(entry *route.Route) meshsim.Outcome {
	out, action := meshsim.Outcome{Matched: true, Name: entry.GetName()}, entry.GetRoute()
	out.Needs = slices.Sorted(maps.Keys(entry.GetTypedPerFilterConfig()))
	if name := action.GetCluster(); name != "" {
		out.Destinations = append(out.Destinations, c.destinations(name, 100, action.GetHostRewriteLiteral(), entry)...)
	}
	var total float64
	for _, weighted := range action.GetWeightedClusters().GetClusters() {
		total += float64(weighted.GetWeight().GetValue())
	}
	for _, weighted := range action.GetWeightedClusters().GetClusters() {
		out.Destinations = append(out.Destinations, c.destinations(weighted.GetName(), 100*float64(weighted.GetWeight().GetValue())/total,
			cmp.Or(weighted.GetHostRewriteLiteral(), action.GetHostRewriteLiteral()), weighted, entry)...)
	}
	for _, mirror := range action.GetRequestMirrorPolicies() {
		fraction := mirror.GetRuntimeFraction().GetDefaultValue()
		denominator := []float64{100, 10_000, 1_000_000}[fraction.GetDenominator()]
		percent := 100 * float64(fraction.GetNumerator()) / denominator
		if fraction == nil {
			percent = 100
		}
		out.Mirrors = append(out.Mirrors, c.destinations(mirror.GetCluster(), percent, "")...)
	}
	return out
}

// destinations returns those of a cluster, which on Envoy Gateway may hold all the backends of a rule. host is the one that they get, if any.
func (c *Config) destinations(name string, percent float64, host string, levels ...headerEdits) (all []meshsim.Destination) {
	weights, total := c.backends[name], 0.0
	if weights == nil {
		weights = map[string]float64{"": 1}
	}
	for _, weight := range weights {
		total += weight
	}
	for _, service := range slices.Sorted(maps.Keys(weights)) {
		d := c.destination(name, percent*weights[service]/total, levels...)
		if d.Service = cmp.Or(service, d.Service); host != "" {
			d.RequestHeaders["host"] = host
		}
		all = append(all, d)
	}
	return all
}

// destination reads a cluster's name, which is "outbound|port|subset|host" on Istio and "namespace/name/port/digest" on
// Contour. The levels edit headers in turn.
func (c *Config) destination(name string, percent float64, levels ...headerEdits) meshsim.Destination {
	parts := strings.Split(name, "|")
	if len(parts) == 1 {
		parts = append(strings.Split(name, "/"), "", "")
		parts = []string{"", parts[2], "", parts[1]}
	}
	d := meshsim.Destination{
		Subset: parts[2], Percent: percent, MissingSubset: c.clusters[name] == nil,
		RequestHeaders: map[string]string{}, ResponseHeaders: map[string]string{},
	}
	d.Port, _ = strconv.Atoi(parts[1]) // Istio wrote it.
	d.Service, _, _ = strings.Cut(parts[3], ".")
	var socket tls.UpstreamTlsContext
	if config := c.clusters[name].GetTransportSocket().GetTypedConfig(); config != nil && config.UnmarshalTo(&socket) == nil {
		d.TrafficPolicy = map[string]any{"tls": map[string]any{"sni": socket.GetSni()}}
	}
	for _, level := range levels {
		edit(d.RequestHeaders, level.GetRequestHeadersToRemove(), level.GetRequestHeadersToAdd())
		edit(d.ResponseHeaders, level.GetResponseHeadersToRemove(), level.GetResponseHeadersToAdd())
	}
	return d
}

func edit(headers map[string]string, remove []string, add []*core.HeaderValueOption) {
	for _, name := range remove {
		delete(headers, name)
	}
	for _, option := range add {
		name, value := option.GetHeader().GetKey(), strings.ReplaceAll(option.GetHeader().GetValue(), "%%", "%")
		if earlier, present := headers[name]; present && option.GetAppendAction() == core.HeaderValueOption_APPEND_IF_EXISTS_OR_ADD {
			value = earlier + "," + value
		}
		headers[name] = value
	}
}

// ClusterType says how istiod's first cluster for a request finds its endpoints, such as "EDS", or that it is "missing".
func (c *Config) ClusterType(host string, r meshsim.Request) string {
	destinations := c.Route(host, r).Destinations
	if len(destinations) == 0 {
		return "unrouted"
	}
	d := destinations[0]
	for name, cluster := range c.clusters {
		if strings.HasPrefix(name, fmt.Sprintf("outbound|%d|%s|%s.", d.Port, d.Subset, d.Service)) && !d.MissingSubset {
			return cluster.GetType().String()
		}
	}
	return "missing"
}
