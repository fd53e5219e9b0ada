//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/test/internal/envoy"
	"github.com/trafficshift/trafficshift/test/internal/testbed"
)

const gatewayServices = `
{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: stable}, spec: {selector: {version: v1}, ports: [{name: http, port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: canary}, spec: {selector: {version: v2}, ports: [{name: http, port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: other}, spec: {selector: {version: other}, ports: [{name: http, port: 80}]}}
`

// gatewayJudge is an implementation of Gateway API, and the cluster that it reads.
type gatewayJudge struct {
	*scenario.World
	parent       string
	withPolicies bool
	status       gatewayapi.StatusPolicy
	// envoy returns what it would give Envoy now.
	envoy func() *envoy.Config
}

// judgeRandomRoutes follows requests through what the gateway makes of 200 sets of routes, before and after a random Traffic.
func (j gatewayJudge) judgeRandomRoutes(t *testing.T) {
	random, sets := rand.New(rand.NewPCG(2027, 24)), make([]httpRouteSet, 200)
	j.Unwatch()
	j.Create(gatewayServices)
	for i := range sets {
		sets[i] = drawHTTPRouteSet(random, i, j.parent, j.withPolicies)
		j.Create(sets[i].manifests)
	}
	before, refusals := j.envoy(), make([]error, len(sets))
	apply := func(s httpRouteSet) (router.Result, error) {
		return j.Gateway(func(c *gatewayapi.Config) {
			c.Owner.Name, c.Owner.UID, c.Routes[0].Name, c.Status = s.name, j.Namespace+s.name, s.name, j.status
			c.Settings = router.Settings{Settle: -1, Readiness: router.AssumeReady()}
		}).Apply(t.Context(), s.want)
	}
	for i, s := range sets {
		_, refusals[i] = apply(s)
	}
	after, refused, shifted, guarded := j.envoy(), map[string]int{}, 0, 0
	for i, s := range sets {
		if refusals[i] == nil { // The gateway has reported by now.
			result, err := apply(s)
			if err != nil || !result.Done {
				t.Errorf("%s %v, under %+v\n%s", result.Message, err, s.want, s.manifests)
			}
		}
	}
	routes := map[string]kube.Tree{}
	for _, route := range j.List("HTTPRoute") {
		routes[jsontree.String(route, "metadata", "name")] = route
	}
	for i, s := range sets {
		if refusal := (*router.Error)(nil); errors.Is(refusals[i], router.ErrUnsupported) && errors.As(refusals[i], &refusal) {
			refused[regexp.MustCompile(`(?:trafficshift-|rule-|r\d)[\w-]*`).ReplaceAllString(refusal.Message, "…")]++
		} else if refusals[i] != nil {
			t.Errorf("%v, under %+v\n%s", refusals[i], s.want, s.manifests)
			continue
		}
		for _, request := range gatewayRequests() {
			was, got := before.Route(s.host(), request), after.Route(s.host(), request)
			want := was
			if spellOutcome(was, false) == "stable=100.00" && refusals[i] == nil {
				want, shifted, guarded = asAsked(s.want, request), shifted+1, guarded+min(len(was.Needs), 1)
				// meshsim knows only the specification's precedence, so it is asked only where that gives the same rule.
				if modelled := spellOutcome(meshsim.Gateway(routes[s.name], request), false); !strings.HasPrefix(modelled, "other") && modelled != spellOutcome(got, false) {
					t.Errorf("%+v: meshsim says %s, and the gateway %s, under %+v\n%s", request, modelled, spellOutcome(got, false), s.want, s.manifests)
					break
				}
			}
			if spellOutcome(got, true) != spellOutcome(want, true) || !slices.Equal(got.Needs, was.Needs) {
				t.Errorf("%+v gets %s %v, want %s %v, under %+v\n%s", request, spellOutcome(got, true), got.Needs, spellOutcome(want, true), was.Needs, s.want, s.manifests)
				break
			}
		}
	}
	for name := range routes { // They would slow every later test that lists routes.
		j.Delete("HTTPRoute", name)
	}
	var total int
	for _, why := range slices.Sorted(maps.Keys(refused)) {
		total += refused[why]
		t.Logf("%d refused: %s", refused[why], why)
	}
	if t.Logf("%d of %d sets refused; %d requests shifted, %d of them under a policy", total, len(sets), shifted, guarded); total > len(sets)/2 || j.withPolicies && guarded == 0 {
		t.Error("the run proves little")
	}
}

func dialXDS(t *testing.T, address string) *grpc.ClientConn {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	must(t, err)
	t.Cleanup(func() { must(t, conn.Close()) })
	return conn
}

// awaitStatus returns once a gateway has reported on every route as it is now, and has had a moment to publish that.
func awaitStatus(t *testing.T, w *scenario.World) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	must(t, testbed.Eventually(ctx, func(context.Context) error {
		for _, route := range w.List("HTTPRoute") {
			parents := jsontree.List(route, "status", "parents")
			if len(parents) == 0 || jsontree.Int(jsontree.List(parents[0], "conditions")[0], "observedGeneration") != jsontree.Int(route, "metadata", "generation") {
				time.Sleep(time.Second)
				return fmt.Errorf("there is no report on %s", jsontree.String(route, "metadata", "name"))
			}
		}
		return nil
	}))
	time.Sleep(3 * time.Second)
}
