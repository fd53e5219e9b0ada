package kube_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

func service(name, spec string) string {
	return "---\n{apiVersion: v1, kind: Service, metadata: {name: " + name + ", namespace: $NS}, spec: {" + spec + "}}\n"
}

func TestReadiness(t *testing.T) {
	w := newWorld(t, "web")
	w.Create(service("external", "type: ExternalName, externalName: example.com") + service("idle", "selector: {app: none}, ports: [{port: 80}]"))
	for name, c := range map[string]struct {
		backend router.Backend
		want    router.Health
	}{
		"a Service with a pod":              {router.Backend{Service: "web"}, router.Ready},
		"one without":                       {router.Backend{Service: "idle"}, router.Empty},
		"one that does not exist":           {router.Backend{Service: "typo"}, router.Missing},
		"a name that no object could have":  {router.Backend{Service: "web/proxy"}, router.Missing},
		"an external name":                  {router.Backend{Service: "external"}, router.Unknown},
		"a revision":                        {router.Backend{Service: "shared", Revision: scenario.Version("v2")}, router.Ready},
		"a revision without pods":           {router.Backend{Service: "shared", Revision: scenario.Version("v9")}, router.Empty},
		"one that the selector leaves out":  {router.Backend{Service: "web", Revision: scenario.Version("v2")}, router.Empty},
		"one that a pin would let in":       {router.Backend{Service: "web", Revision: scenario.Version("v2"), Pin: true}, router.Ready},
		"a clone that is yet to be made":    {router.Backend{Service: "next", CloneOf: "shared", Revision: scenario.Version("v2")}, router.Ready},
		"a kind whose pods cannot be found": {router.Backend{Service: "web", Kind: "ServiceImport"}, router.Unknown},
	} {
		if got, err := w.Cluster.Readiness().Check(t.Context(), router.Probe{Namespace: w.Namespace, Backend: c.backend}); got != c.want || err != nil {
			t.Errorf("%s: got %s and %v, want %s", name, got, err, c.want)
		}
	}
}

func TestSelectors(t *testing.T) {
	pinned := router.Backend{Service: "svc", Revision: scenario.Version("v2"), Pin: true}
	for name, c := range map[string]struct {
		spec    string
		backend router.Backend
		want    string
		err     error
	}{
		"a pin narrows":               {"selector: {app: web}", pinned, "map[app:web version:v2]", nil},
		"a pin replaces":              {"selector: {app: web, version: v1}", pinned, "map[app:web version:v2]", nil},
		"a clone of a load balancer":  {"selector: {app: web}, type: LoadBalancer", router.Backend{Service: "next", CloneOf: "svc", Revision: pinned.Revision}, "map[app:web version:v2]", nil},
		"there is no selector to pin": {"clusterIP: None", pinned, "", router.ErrInvalid},
		"a port that it lacks":        {"selector: {app: web}", router.Backend{Service: "svc", Port: 81}, "", router.ErrInvalid},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "web")
			w.Create(service("svc", c.spec+", ports: [{port: 80}]"))
			before, want := w.Snapshot(), router.Traffic{Stable: c.backend}
			r, err := kube.NewServices(w.Cluster, kube.ServicesConfig{Owner: w.Owner, Namespace: w.Namespace, Settings: w.Settings()})
			if w.Must(err); c.err != nil {
				w.Refuses(r, want, c.err)
				return
			}
			w.Shift(r, want)
			spec := jsontree.Map(w.Get("Service", c.backend.Service), "spec")
			w.Check(fmt.Sprint(spec["selector"]) == c.want && spec["type"] == "ClusterIP", "got %v", spec)
			w.Restores(r, before)
		})
	}
}

func TestWhatAnOwnerLeftIsFoundAndSwept(t *testing.T) {
	w := newWorld(t, "shared")
	before := w.Snapshot()
	w.Owner.Installation = "ours"
	r, err := kube.NewServices(w.Cluster, kube.ServicesConfig{Owner: w.Owner, Namespace: w.Namespace, Settings: w.Settings()})
	w.Must(err)
	w.Shift(r, scenario.Clones("v1", "v2", 0))
	query := router.ClaimQuery{Namespace: w.Namespace, Settings: w.Settings()}

	claims, err := kube.ServiceClaims(t.Context(), w.Cluster, query)
	w.Check(err == nil && len(claims) == 1 && claims[0].Result.Done && len(claims[0].Objects) == 2, "got %+v, %v", claims, err)
	for known, want := range map[string]int{"services": 0, "istio": 1} {
		others, err := kube.OtherClaims(t.Context(), w.Cluster, []string{known}, query)
		w.Check(err == nil && len(others) == want, "beside %s there are %+v, %v", known, others, err)
	}
	gone := func(context.Context, ownership.Owner) (bool, error) { return true, nil }
	swept, err := kube.SweepServices(t.Context(), w.Cluster, router.Sweep{Installation: "ours", Gone: gone, Settings: router.Settings{Settle: -1}})
	w.Check(err == nil && len(swept) == 1 && w.Snapshot() == before, "got %+v and %v, and left\n%s", swept, err, w.Snapshot())
}
