package manual

import (
	"context"
	"time"

	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// cluster comes from kube.Connect(restConfig), once per process.
func shift(ctx context.Context, cluster *kube.Cluster, uid string) (requeueAfter time.Duration, err error) {
	r, err := istio.New(cluster, istio.Config{ // no I/O: call it in every reconcile
		Owner:           ownership.Owner{APIVersion: "acme.io/v1", Kind: "Rollout", Namespace: "shop", Name: "web", UID: uid},
		Namespace:       "shop",
		VirtualServices: []istio.VirtualService{{Name: "web"}},
	})
	if err != nil {
		return 0, err
	}
	res, err := r.Apply(ctx, router.Traffic{
		Stable: router.Backend{Service: "web"}, // takes what the canaries leave
		Canaries: []router.Canary{{
			Service: "web-canary",
			Percent: 10,
			Match:   []router.Match{{Headers: map[string]router.StringMatch{"version": {Exact: "canary"}}}},
		}},
	})
	if err != nil || res.Done {
		return 0, err
	}
	return res.RequeueAfter, nil // res.Reason and res.Message say why
}
