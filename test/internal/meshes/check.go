package meshes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Shift applies the mesh's Traffic. A refusal is no error, but it may not follow a write.
func (m *Mesh) Shift(ctx context.Context, cluster *kube.Cluster) (refusal, err error) {
	r, err := istio.New(cluster, istio.Config{
		Owner: ownership.Owner{Kind: "Rollout", Namespace: m.ID, Name: m.ID, UID: m.ID}, Namespace: m.ID,
		VirtualServices: []istio.VirtualService{{Name: m.Shifted()}}, Settings: router.Settings{Readiness: router.AssumeReady(), Settle: -1},
	})
	if err != nil {
		return nil, err
	}
	result, err := r.Apply(ctx, m.Want)
	switch {
	case errors.Is(err, router.ErrUnsupported) && len(result.Changes) == 0:
		return err, nil
	case err != nil || !result.Done:
		return nil, errors.Join(err, fmt.Errorf("it is not Done after %d writes: %s", len(result.Changes), result.Message))
	}
	if again, err := r.Apply(ctx, m.Want); err != nil || len(again.Changes) > 0 {
		return nil, errors.Join(err, fmt.Errorf("a second Apply wrote:\n%s", again.Changes))
	}
	return nil, nil
}

// Probe is one request through one proxy.
type Probe struct {
	Proxy   meshsim.Proxy
	Host    string
	Request meshsim.Request
}

// Probes returns the requests by which a mesh is judged.
func (m *Mesh) Probes() (probes []Probe) {
	for _, proxy := range m.Proxies() {
		host, port := m.ID+".example", GatewayPort
		if proxy.Gateway == "mesh" {
			host, port = m.host("web"), SidecarPort
		}
		for _, path := range []string{"/", "/api", "/api/items", "/shop", "/SHOP", "/shop/new", "/shop/cart"} {
			for _, request := range []meshsim.Request{{Method: "GET"}, {Method: "POST"}, {Method: "GET", Headers: map[string]string{"x-group": "beta"}}} {
				request.Path, request.Port = path, port
				probes = append(probes, Probe{proxy, host, request})
			}
		}
	}
	return probes
}

// Spell writes all that is judged of an outcome.
func Spell(o meshsim.Outcome) string {
	var words []string
	for _, d := range o.Destinations {
		cookies := strings.Split(d.ResponseHeaders["set-cookie"], ",")
		for i, cookie := range cookies {
			cookies[i], _, _ = strings.Cut(cookie, "=")
		}
		words = append(words, fmt.Sprintf("%s track=%q cookies=%v", spellDestination(d), d.RequestHeaders["x-track"], cookies))
	}
	for _, d := range o.Mirrors {
		words = append(words, "mirror "+spellDestination(d))
	}
	slices.Sort(words)
	return strings.Join(words, "; ")
}

// spellDestination gives a subset by its version, with which the names of ours begin too.
func spellDestination(d meshsim.Destination) string {
	if d.MissingSubset {
		return "a cluster that does not exist"
	}
	version, _, _ := strings.Cut(d.Subset, "-")
	tls, _ := d.TrafficPolicy["tls"].(map[string]any)
	return fmt.Sprintf("%s/%s:%d %.4g%% tls=%v", d.Service, version, d.Port, d.Percent, tls["sni"])
}

// Check returns what is wrong with where a probe goes after the shift, given where it went before.
func (m *Mesh) Check(p Probe, before, after meshsim.Outcome) error {
	want := before
	if strings.HasSuffix(before.Name, "main") {
		want = m.expected(p.Request, before, after)
	}
	if Spell(want) != Spell(after) {
		return fmt.Errorf("%+v\n went to %s\n goes to %s\n  and not %s", p, Spell(before), Spell(after), Spell(want))
	}
	return nil
}

// expected works out the outcome for a request that went to stable. It takes from after only the TLS
// settings of a canary that is the user's own Service, which are the user's business.
func (m *Mesh) expected(r meshsim.Request, before, after meshsim.Outcome) meshsim.Outcome {
	asked, stable := m.Want.Canaries[0], before.Destinations[0]
	canary := stable
	canary.Service, canary.Percent = asked.Service, asked.Percent
	if asked.Service == stable.Service {
		stable.Subset, canary.Subset = "v1", "v2"
	}
	for _, d := range slices.Concat(after.Destinations, after.Mirrors) {
		if d.Service == asked.Service && len(asked.Revision) == 0 {
			canary.TrafficPolicy = d.TrafficPolicy
		}
	}
	want := meshsim.Outcome{Mirrors: slices.Clone(before.Mirrors)}
	if asked.Mirror != nil {
		mirror := canary
		mirror.Percent = asked.Mirror.Percent
		want.Mirrors = append(want.Mirrors, mirror)
	}
	if !asked.RequestHeaders.IsZero() {
		canary.RequestHeaders = asked.RequestHeaders.Set
	}
	if slices.ContainsFunc(asked.Match, func(match router.Match) bool { return meets(r, match) }) {
		canary.Percent = 100
	} else if m.Want.Sticky != nil && canary.Percent > 0 {
		cookies := map[string]string{"set-cookie": strings.TrimPrefix(stable.ResponseHeaders["set-cookie"]+",side=", ",")}
		stable.ResponseHeaders, canary.ResponseHeaders = cookies, cookies
	}
	stable.Percent = 100 - canary.Percent
	want.Destinations = slices.DeleteFunc([]meshsim.Destination{stable, canary}, func(d meshsim.Destination) bool { return d.Percent == 0 })
	return want
}

func meets(r meshsim.Request, match router.Match) bool {
	return match.Method == r.Method || match.Path != nil && strings.HasPrefix(r.Path, match.Path.Prefix) ||
		len(match.Headers) > 0 && r.Headers["x-group"] == match.Headers["x-group"].Exact
}
