// Package trafficshift shifts traffic between versions of a service, on Istio, Gateway API, nginx,
// Traefik and AWS App Mesh, for the authors of operators and rollout controllers. This package is empty.
//
// Start with package router, which has the Router interface and the Traffic that it takes. A
// Router comes from one of these:
//
//   - istio: VirtualServices and DestinationRules, by host or by subset
//   - gatewayapi: HTTPRoute, GRPCRoute, TCPRoute and TLSRoute
//   - nginx: Ingresses, with the canary annotations
//   - traefik: IngressRoutes and weighted TraefikServices
//   - appmesh: virtual routers and nodes
//   - kube: Services alone. It also holds the connection that the first four need.
//
// Package routing makes one from settings in JSON, and reports on every claim in a cluster. The module
// ctrlkit connects routers to controller-runtime.
//
// Packages diff and ownership are useful in any controller. For tests there are
// router/routertest, router/routermock, kube/kubetest and appmesh/appmeshtest. A new provider is
// written against router/driver and run by router/engine, with the help of jsontree, router/matching and kube/manifest.
//
// The README and the pages under docs/ are the manual.
package trafficshift
