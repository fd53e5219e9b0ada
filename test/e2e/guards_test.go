//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/test/internal/load"
	"github.com/trafficshift/trafficshift/traefik"
)

// probe is one request to a set's hosts.
type probe struct {
	host, path, tenant string
	// marked requests have the canary's header, and trusted ones the password and a certificate.
	marked, trusted bool
}

func probes() (all []probe) {
	for _, where := range []probe{{host: "shop"}, {host: "shop", path: "admin"}, {host: "admin"}, {host: "blog"}, {host: "shop", tenant: "query"}, {host: "shop", tenant: "header"}} {
		for i := range 4 {
			where.marked, where.trusted = i%2 == 1, i >= 2
			all = append(all, where)
		}
	}
	return all
}

const turnedAway = "turned away"

// visitor sends probes to Traefik, whatever their host.
type visitor struct{ anonymous, trusted *http.Transport }

func newVisitor(address string, identity tls.Certificate) visitor {
	transport := func(certificates ...tls.Certificate) *http.Transport {
		return &http.Transport{
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, "tcp", address)
			},
			TLSClientConfig: &tls.Config{InsecureSkipVerify: true, Certificates: certificates}, // Traefik makes up its own certificate.
		}
	}
	return visitor{transport(), transport(identity)}
}

// answer returns the version that served a probe, turnedAway, or a status.
func (v visitor) answer(ctx context.Context, s routeSet, p probe) string {
	url := map[bool]string{false: "http", true: "https"}[s.overTLS] + "://" + s.hostname(p.host) + "/" + p.path + map[string]string{"query": "?tenant=b"}[p.tenant]
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err.Error()
	}
	transport := v.anonymous
	if p.trusted {
		transport = v.trusted
		request.SetBasicAuth("visitor", "secret")
	}
	if p.marked {
		request.Header.Set("X-Canary", "always")
	}
	if p.tenant == "header" {
		request.Header.Set("X-Tenant", "b")
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return turnedAway // The handshake has failed.
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		return turnedAway
	}
	var reply load.Reply
	if body, err := io.ReadAll(response.Body); err != nil || json.Unmarshal(body, &reply) != nil {
		return response.Status
	}
	return reply.Version
}

// answers returns all that each probe gets in a few tries, on new connections.
func (v visitor) answers(ctx context.Context, s routeSet) map[probe][]string {
	defer v.anonymous.CloseIdleConnections()
	defer v.trusted.CloseIdleConnections()
	all := map[probe][]string{}
	for _, p := range probes() {
		for range 4 {
			all[p] = append(all[p], v.answer(ctx, s, p))
		}
		slices.Sort(all[p])
		all[p] = slices.Compact(all[p])
	}
	return all
}

func (s routeSet) router(r *rollout) (router.Router, error) {
	owner := r.owner()
	owner.Name, owner.UID = s.name, s.name
	switch s.kind {
	case "Ingress":
		return nginx.New(r.cluster, nginx.Config{Owner: owner, Namespace: r.namespace, Settings: settings(), Ingresses: []nginx.Ingress{{Name: s.name}}})
	case "HTTPRoute":
		return gatewayapi.New(r.cluster, gatewayapi.Config{Owner: owner, Namespace: r.namespace, Settings: settings(), Routes: []gatewayapi.Route{{Kind: s.kind, Name: s.name}}})
	}
	return traefik.New(r.cluster, traefik.Config{Owner: owner, Namespace: r.namespace, Settings: settings(), Routes: []traefik.Route{{Name: s.name}}})
}

// guardTally is what the sets have shown.
type guardTally struct {
	// refused is by the error's words, and held by the kind of route and the guard that has turned a probe away.
	refused, held      map[string]int
	shifted, untouched int
	// needless counts the refused sets that come to no harm when they are shifted by hand.
	needless int
	// undecided counts those whose own guard turns every probe away, so that none could show a harm.
	undecided int
}

// expected returns what a probe is to get once a set has been shifted, given what it got before and gets now.
func (s routeSet) expected(p probe, was, got []string) (_ []string, isOurs bool) {
	// Stable's answer on the blog is a neighbour's.
	switch canary := s.want.Canaries[0]; {
	case !slices.Equal(was, []string{"v1"}) || p.host == "blog":
		return was, false
	case p.marked && len(canary.Match) > 0:
		return []string{"v2"}, true
	case canary.Percent > 0 && (slices.Equal(got, []string{"v1", "v2"}) || slices.Equal(got, []string{"v2"})):
		return got, true
	}
	return was, true
}

// judgeRefusal is given the answers from after the refused shift has been made by hand.
func (g *guardTally) judgeRefusal(t *testing.T, s routeSet, before, after map[probe][]string) {
	letsAnyIn := false
	for p, was := range before {
		_, isOurs := s.expected(p, was, after[p])
		if letsAnyIn = letsAnyIn || isOurs; !isOurs && !slices.Equal(was, after[p]) {
			return
		}
	}
	if !letsAnyIn {
		g.undecided++
		return
	}
	g.needless++
	t.Logf("%s was refused, and no probe shows why: %+v under %+v", s.name, s.routes, s.want.Canaries[0])
}

func (g *guardTally) judge(t *testing.T, s routeSet, before, after map[probe][]string, refusal error) {
	if refusal != nil {
		g.refused[s.kind+": "+regexp.MustCompile(`set-[0-9-]+`).ReplaceAllString(refusal.Error(), "…")]++
	}
	for p, was := range before {
		got := after[p]
		want, isOurs := s.expected(p, was, got)
		if !isOurs || refusal != nil {
			want, g.untouched = was, g.untouched+1
		} else if !slices.Equal(want, was) {
			g.shifted++
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: %+v got %v before and %v after, want %v, under %+v\n%s", s.name, p, was, got, want, s.want, s.manifests())
		}
	}
	for _, route := range s.routes {
		if slices.Equal(before[probe{host: route.host, path: route.path[1:], tenant: route.tenant}], []string{turnedAway}) && route.guard != "" {
			g.held[s.kind+", "+route.guard]++
		}
	}
}

func TestGuardsAndNeighboursOnRandomRoutes(t *testing.T) {
	const namespace, sets, batchSize = "guards", 200, 25
	proxy, err := sharedTraefik()
	must(t, err)
	credentials, err := cp.ConfigFor("visitor")
	must(t, err)
	identity, err := tls.X509KeyPair(credentials.CertData, credentials.KeyData)
	must(t, err)
	r := newRollout(t, namespace, fmt.Sprintf(guardObjects, credentials.CAData, credentials.CertData, credentials.KeyData))
	for _, version := range []string{"v1", "v2", "other"} {
		deploy(t, namespace, version)
	}
	random, v := rand.New(rand.NewPCG(2027, 1)), newVisitor(proxy.Address, identity)
	tally := guardTally{refused: map[string]int{}, held: map[string]int{}}
	for first := 0; first < sets; first += batchSize {
		batch := make([]routeSet, batchSize)
		for i := range batch {
			batch[i] = drawRouteSet(random, first+i)
		}
		tally.tryBatch(r, v, batch)
	}
	var refused int
	for _, why := range slices.Sorted(maps.Keys(tally.refused)) {
		refused += tally.refused[why]
		t.Logf("%d refused: %s", tally.refused[why], why)
	}
	t.Logf("%d of %d sets refused, %d of them needlessly and %d undecided; %d probes shifted, and %d as they were; guards that held: %v",
		refused, sets, tally.needless, tally.undecided, tally.shifted, tally.untouched, tally.held)
	if tally.needless >= sets/20 {
		t.Errorf("%d sets were refused that could have been shifted", tally.needless)
	}
	if len(tally.held) != 9 || tally.shifted < sets {
		t.Error("the run proves little: some guard never turned a request away, or few requests were shifted")
	}
}

// tryBatch takes several sets at once, since each waits for Traefik. It leaves no route behind, which would slow every reload.
func (g *guardTally) tryBatch(r *rollout, v visitor, batch []routeSet) {
	ctx, cancel := context.WithTimeout(r.Context(), 5*time.Minute)
	defer cancel()
	for _, s := range batch {
		newRollout(r.T, r.namespace, s.manifests())
	}
	must(r.T, cp.AwaitEndpoints(ctx, r.namespace))
	time.Sleep(2 * settings().Settle)
	before, refusals := make([]map[probe][]string, len(batch)), make([]error, len(batch))
	for i, s := range batch {
		before[i] = v.answers(ctx, s)
	}
	var shifts sync.WaitGroup
	for i, s := range batch {
		built, err := s.router(r)
		must(r.T, err)
		shifts.Go(func() { _, refusals[i] = router.Await(ctx, built, s.want) })
	}
	shifts.Wait()
	time.Sleep(settings().Settle)
	for i, s := range batch {
		if !errors.Is(refusals[i], router.ErrUnsupported) {
			must(r.T, refusals[i])
		}
		g.judge(r.T, s, before[i], v.answers(ctx, s), refusals[i])
	}
	for i, s := range batch {
		if refusals[i] != nil {
			newRollout(r.T, r.namespace, s.shiftedByHand())
		}
	}
	time.Sleep(2 * settings().Settle)
	for i, s := range batch {
		if refusals[i] != nil {
			g.judgeRefusal(r.T, s, before[i], v.answers(ctx, s))
		}
	}
	for _, kind := range slices.Concat(traefik.Kinds()[:2], nginx.Kinds(), gatewayapi.Kinds()[:1]) {
		all := &unstructured.Unstructured{}
		all.SetGroupVersionKind(kind.GroupVersionKind)
		must(r.T, cp.Client.DeleteAllOf(ctx, all, client.InNamespace(r.namespace)))
	}
}
