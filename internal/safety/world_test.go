package safety_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/internal/testsupport/notation"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

const (
	now     = 1_000_000
	longAgo = 1
)

func timer() wait.Timer { return wait.Timer{Now: now, Settle: 5 * time.Second} }

type healths = map[string]router.Health

// cluster is a safety.Lookups. Every backend is ready unless health, keyed like "web/v1", says otherwise.
type cluster struct {
	health     healths
	references []safety.Reference
	peers      []router.Observation
	peersErr   error
}

func nameOf(b router.Backend) string {
	return strings.TrimSuffix(b.Service+"/"+b.Revision["version"], "/")
}

func (c cluster) Health(_ context.Context, probe router.Probe) (router.Health, error) {
	if health, set := c.health[nameOf(probe.Backend)]; set {
		return health, nil
	}
	return router.Ready, nil
}

func (c cluster) References(context.Context, string) ([]safety.Reference, error) {
	return c.references, nil
}

func (c cluster) Peers(context.Context) ([]router.Observation, error) { return c.peers, c.peersErr }

// situation is one route, a Traffic, and what is known of the backends.
type situation struct {
	// route is as it is now. Its first target is the user's, and any others are ours.
	route, traffic string
	health         healths
	// seen have served before, diverted are diverted from, and settling were created just now.
	seen, diverted, settling string
	noDivert                 bool
	notRetargeted            []int
	// edit changes the Traffic, and inEffect is its canary as the generated routes have it.
	edit     func(*router.Traffic)
	inEffect *router.Canary
	// renamed has the copy send all to the canary, and be named after the route's former name.
	renamed bool
}

func (s situation) decide(t *testing.T) (safety.Guard, safety.Decision) {
	t.Helper()
	wanted, routes := notation.Wanted(s.traffic), notation.Routes(s.route)
	selection := &pool.Selection{}
	if wanted.None() {
		selection = nil
	} else if s.edit != nil {
		s.edit(wanted.Traffic)
	}
	recorded := record.Route{Key: routes[0].Key(), Total: 100, UserWeights: map[string]int64{routes[0].Targets[0].Key(): 100}}
	for _, target := range routes[0].Targets[1:] {
		recorded.Added = append(recorded.Added, target.Key())
	}
	reading, err := pool.Read(pool.Object{Routes: routes, Claims: record.Claims{Mine: &record.Record{Routes: []record.Route{recorded}}}}, selection, wanted)
	if err != nil {
		t.Fatal(err)
	}
	// The route as it was before it had its name.
	former := &pool.Managed{Route: routes[0], Entries: reading.Managed[0].Entries}
	former.Route.Name = "former"
	if s.renamed {
		wanted.Recorded = []record.Route{pool.Layout{Entries: former.Entries}.Record(former)}
	}
	survey := safety.Survey{Backends: pool.NewBackends(wanted), Timer: timer(), NotRetargeted: s.notRetargeted, NoDivert: s.noDivert}
	survey.Backends.AddRoutes(reading.Managed)
	survey.Backends.SetAsideReplaced(reading.Managed)
	object := safety.Object{Routes: reading.Managed, Configured: !wanted.None(), Targets: pool.LiveTargets(reading.Managed, wanted.Limits), ClaimID: "us"}
	if s.inEffect != nil {
		targets := []pool.Target{{Backend: s.inEffect.Backend(), Weight: 1}}
		if s.inEffect.MatchPercent != nil && !s.renamed {
			targets = append(targets, pool.Target{Backend: survey.Backends.All[0], Weight: 1})
		}
		survey.Backends.AddTargets(targets, object.Routes)
		object.InEffect, object.UsedByCopies = []router.Canary{*s.inEffect}, survey.Backends.IndexesOf(targets)
		object.Targets, object.Spreader.CopyTargets = append(object.Targets, targets...), targets
		object.Copies = []pool.Route{{Name: reading.Managed[0].CopyName("us", "m0"), Targets: targets}}
		if s.renamed {
			object.Copies[0].Name = former.CopyName("us", "m0")
		}
	}
	object.Spreader.Backends = survey.Backends
	for _, name := range strings.Fields(s.seen) {
		survey.Seen = append(survey.Seen, record.Serving{Backend: notation.Backend(name)})
	}
	for _, name := range strings.Fields(s.diverted) {
		survey.Seen = append(survey.Seen, record.Serving{Backend: notation.Backend(name), Diverted: true})
	}
	for _, name := range strings.Fields(s.settling) {
		survey.Parts = append(survey.Parts, record.Part{Backend: notation.Backend(name), Subset: notation.Target(name).Subset, Since: now})
	}
	guard, err := survey.Guard(t.Context(), cluster{health: s.health}, []safety.Object{object})
	if err != nil {
		t.Fatal(err)
	}
	decision, err := guard.Decide(object)
	if err != nil {
		t.Fatal(err)
	}
	return guard, decision
}

// spell writes a split as percentages, such as "next=10 web=90".
func spell(guard safety.Guard, shares []int64) string {
	var words []string
	for i, share := range shares {
		if share > 0 {
			words = append(words, fmt.Sprint(nameOf(guard.Backends.All[i]), "=", share/100))
		}
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

func reasonOf(waits []wait.Wait) router.Reason { return wait.Report(waits, wait.Call{}).Reason }
