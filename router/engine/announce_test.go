package engine_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/router"
)

func TestTheLogSaysWhoMovedWhatAndWhere(t *testing.T) {
	w := scenario.WorldOn(t, scenario.Meshes()[0])
	w.Create(scenario.Meshes()[0].Object("web", scenario.Meshes()[0].Rule("main", "", "web")))
	var log string
	ctx := logr.NewContext(t.Context(), funcr.New(func(_, line string) { log += line + "\n" }, funcr.Options{Verbosity: 1}))
	_, err := w.Istio().Apply(ctx, scenario.Hosts(10))
	for _, want := range []string{`"owner"="Rollout ` + w.Namespace + "/web", `"cluster"="` + w.Config.Host, "http[main]", "web-canary", "90"} {
		w.Check(err == nil && strings.Contains(log, want), "%v; want %s in\n%s", err, want, log)
	}
	log = ""
	_, err = w.Istio().Apply(ctx, scenario.Hosts(10))
	w.Check(err == nil && strings.Contains(log, `"writes"=0`) && !strings.Contains(log, "Wrote"), "%v; a no-op logs\n%s", err, log)
}

func TestAnObserverGetsTheSharesInEffectAtNoCost(t *testing.T) {
	for _, m := range append(scenario.Meshes(), scenario.Nginx(), scenario.Traefik()) {
		w := scenario.WorldOn(t, m)
		w.Create(m.Object("web", m.Rule("", "", "web")))
		var shares string
		r := w.Router(m, func(s *scenario.Setup) {
			s.Settings.Observer = router.ObserverFunc(func(_ context.Context, event router.Event) { shares = fmt.Sprint(event.Routes[0].Shares) })
		})
		w.Shift(r, scenario.Hosts(10))
		w.Check(strings.Contains(shares, "{web-canary 10}"), "%s: got %s", m.Name, shares)
		w.Scale("v2", 0)
		w.Try(r, scenario.Hosts(10), router.ReasonDiverted)
		w.Check(shares == "[{web 100}]", "%s, diverted: got %s", m.Name, shares)
		var requests []int
		for _, r := range []router.Router{r, w.Router(m)} {
			w.Requests()
			w.Try(r, scenario.Hosts(10), router.ReasonDiverted)
			requests = append(requests, len(w.Requests()))
		}
		w.Check(requests[0] == requests[1], "%s: with and without an Observer: %v requests", m.Name, requests)
	}
}
