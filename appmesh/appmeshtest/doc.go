// Package appmeshtest emulates the AWS App Mesh API for tests that use the
// real SDK client.
//
// A [Server] stores meshes, virtual nodes, routers, routes, services and tags,
// and refuses what App Mesh refuses. [Server.Resolve] says where a request
// would go, and [Server.Intercept] injects failures and concurrent writers.
// Virtual gateways can be created, listed and deleted, only so that they can
// occupy a mesh.
//
// # Fidelity
//
// The emulator is written from the API model and the user guide. It has never
// been compared with live AWS. It has one region, us-west-2. It does not check
// signatures, IAM policies or request rates, and stores TLS, logging,
// connection pool, outlier detection, listener timeout and gateway settings
// unchecked.
//
// Where the sources are silent or disagree, these rules are guesses:
//
//   - The weights of a route add up to more than 0. The model allows at most 100,
//     but AWS has been seen to accept more. A route lists a node and port once.
//   - A health check's port defaults to its listener's. Nothing else is filled in.
//   - A name that is taken gives ConflictException.
//   - A name holds no slash, at sign, space or control character.
//   - A missing target or provider gives NotFoundException. A backend need not
//     exist, and does not block the deletion of its service.
//   - A route needs a listener of exactly its protocol, on its router and on
//     every target. An update to a router or node that would make a route
//     invalid gives BadRequestException. That includes adding a second listener
//     while a route names no port.
//   - An HTTP match has exactly one of prefix and path. A regex is RE2, must
//     compile, and must cover the whole value.
//   - A tag holds letters, digits, spaces and _.:/=+-@, and its key does not
//     start with "aws:". A request names a key once.
//   - A client token belongs to one account and operation, and never expires.
//     A replay changes nothing and returns the first reply.
//   - Naming the owner of a mesh that is not shared gives ForbiddenException,
//     as does every other breach of the cross-account rules.
//   - The longer prefix wins among routes of equal explicit priority, as it does
//     among routes with none. An exact path, or a gRPC service and method,
//     counts as a prefix of its length; a regex path counts as empty.
//   - As in Envoy, an absent header fails a test of its value even when the
//     test is inverted.
package appmeshtest
