package kruise_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/trafficshift/trafficshift/examples/kruise"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

const service = `
apiVersion: v1
kind: Service
metadata: {namespace: shop, name: web}
spec: {selector: {app: web}, ports: [{port: 80}]}
`

const virtualService = `
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {namespace: shop, name: web}
spec:
  hosts: [web]
  http: [{route: [{destination: {host: web}}]}]
`

type clock struct{ now time.Time }

func (c *clock) Now() time.Time { return c.now }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A release from v1 to v2, on an in-memory cluster.
func Example() {
	ctx, now, server := context.Background(), &clock{time.Now()}, kubetest.New()
	scale := func(revision string, pods int) {
		check(server.SetPods("shop", revision, map[string]string{"app": "web", "revision": revision}, pods))
	}
	check(server.Apply(service + "---" + virtualService))
	scale("v1", 2)

	cluster, err := kube.Connect(server.Config())
	check(err)
	r, err := istio.New(cluster, istio.Config{
		Owner:           ownership.Owner{APIVersion: "acme.io/v1", Kind: "Rollout", Namespace: "shop", Name: "web", UID: "1"},
		Namespace:       "shop",
		VirtualServices: []istio.VirtualService{{Name: "web"}},
		Settings:        router.Settings{Clock: now},
	})
	check(err)
	p := &kruise.Provider{Router: r, StableService: "web", CanaryService: "web-canary",
		RevisionLabel: "revision", StableRevision: "v1", CanaryRevision: "v2"}

	// run stands in for the controller's work queue.
	run := func(name string, task func(context.Context) (again bool, err error)) {
		for again := true; again; now.now = now.now.Add(p.Last.RequeueAfter) {
			again, err = task(ctx)
			check(err)
		}
		seen, err := r.Observe(ctx)
		check(err)
		fmt.Printf("%s:", name)
		for _, share := range seen.Routes[0].Shares {
			selector := server.Object("Service", "shop", share.Backend.Service).Object["spec"].(map[string]any)["selector"]
			fmt.Printf(" %g%% to %s %v", share.Percent, share.Backend.Service, selector)
		}
		fmt.Println()
	}

	check(p.Initialize(ctx))
	run("pin", p.PinStable)
	scale("v2", 2)
	run("shift", func(ctx context.Context) (bool, error) {
		traffic := "10%"
		verified, err := p.EnsureRoutes(ctx, &kruise.Strategy{Traffic: &traffic})
		return !verified, err
	})
	run("unpin", p.UnpinStable)
	scale("v1", 0)
	run("finalise", p.Finalise)

	// Output:
	// pin: 100% to web map[app:web revision:v1]
	// shift: 90% to web map[app:web revision:v1] 10% to web-canary map[app:web revision:v2]
	// unpin: 90% to web map[app:web] 10% to web-canary map[app:web revision:v2]
	// finalise: 100% to web map[app:web]
}
