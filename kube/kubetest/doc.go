// Package kubetest is an in-memory Kubernetes API server for tests.
//
// A [Server] answers client-go through an [net/http.RoundTripper], so it opens
// no socket and starts no goroutine. It serves get, list, create, update, delete
// and discovery, and plays three controllers: the garbage
// collector, the EndpointSlice controller and, after [Server.SetGateway], a
// gateway. They have finished by the time a write returns, so a test never waits.
//
// # Kinds
//
// These are installed from the start, all at version v1 until [Server.SetVersion]:
//
//   - core: Namespace, Pod, Service
//   - discovery.k8s.io: EndpointSlice
//   - networking.istio.io: DestinationRule, VirtualService, WorkloadEntry, and
//     EnvoyFilter at v1alpha3
//   - gateway.networking.k8s.io: Gateway, GRPCRoute, HTTPRoute, ReferenceGrant,
//     TCPRoute, TLSRoute
//
// [Server.Apply] installs any other kind when it first sees one. Helpers take a
// kind by name. Where two groups share a name, it means the kind that was known
// first, and the other is spelled like "Gateway.networking.istio.io".
//
// # Differences from a real cluster
//
//   - There is no watch, patch or subresource, and a list's pages are no snapshot. Each kind is served at one
//     version, in JSON.
//   - Namespaces need not exist, and deleting one does not empty it.
//   - No schema is checked and no unknown field is pruned. Only metadata, the
//     addresses of a Service and the number of rules and backends in a Gateway
//     API route are validated.
//   - An owner whose kind is not installed counts as absent, where a real
//     collector would leave its dependents alone. Foreground deletion runs as
//     background deletion.
//   - A Pod has an address from the start, and only a finalizer delays its deletion.
//   - A Service has one IPv4 EndpointSlice, which goes when its selector does. A
//     named target port that no selected Pod declares resolves to the Service port.
package kubetest
