// Package appmesh shifts traffic between the virtual nodes of an AWS App Mesh mesh.
//
// A Backend's Service names a virtual node. The router edits the weighted targets of existing
// routes, or generates the mesh, nodes, virtual routers, routes and virtual services. It keeps
// its claims in tags, so several clusters and accounts can share one mesh.
//
// App Mesh has no conditional write. The router reads each resource just before it writes it,
// and reports as Drift a write that slipped in between. Resources that AWS's Kubernetes
// controller manages must not be given to this package, because that controller reverts them.
//
// AWS announced the end of App Mesh's support for 2026-09-30. This package is tested only against the
// emulator in package appmeshtest.
package appmesh
