package nginx_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

const manifests = `
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, namespace: shop}
spec:
  ingressClassName: nginx
  rules:
  - host: shop.example
    http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {selector: {version: v1}, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web-canary, namespace: shop}, spec: {selector: {version: v2}, ports: [{port: 80}]}}
`

func Example() {
	server := kubetest.New()
	check(server.Apply(manifests))
	check(server.SetPods("shop", "old", map[string]string{"version": "v1"}, 2))
	check(server.SetPods("shop", "new", map[string]string{"version": "v2"}, 1))
	cluster, err := kube.Connect(server.Config())
	check(err)
	owner := ownership.Owner{APIVersion: "acme.io/v1", Kind: "Rollout", Namespace: "shop", Name: "web", UID: "1"}

	r, err := nginx.New(cluster, nginx.Config{Owner: owner, Namespace: "shop", Ingresses: []nginx.Ingress{{Name: "web"}}})
	check(err)
	result, err := r.Apply(context.Background(), router.Traffic{
		Stable: router.Backend{Service: "web"},
		Canaries: []router.Canary{{
			Service: "web-canary", Percent: 0.5,
			Match: []router.Match{{Headers: map[string]router.StringMatch{"x-beta": {Exact: "yes"}}}},
		}},
	})
	check(err)

	fmt.Println(result.Reason, result.RequeueAfter.Round(time.Second))
	annotations := server.Objects("Ingress", "shop")[1].GetAnnotations()
	for _, key := range []string{"canary-weight", "canary-weight-total", "canary-by-header", "canary-by-header-value"} {
		fmt.Println(key, annotations["nginx.ingress.kubernetes.io/"+key])
	}
	// Output:
	// Settling 5s
	// canary-weight 50
	// canary-weight-total 10000
	// canary-by-header x-beta
	// canary-by-header-value yes
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
