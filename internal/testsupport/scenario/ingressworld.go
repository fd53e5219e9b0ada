package scenario

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/router"
)

// IngressWorld follows requests through the Ingresses or the IngressRoutes of a world.
type IngressWorld struct {
	*World
	Mesh Mesh
	// Before is the snapshot of what the user wrote.
	Before string
}

// Behind returns a world in memory that has some manifests.
func Behind(t *testing.T, mesh Mesh, manifests string) IngressWorld {
	w := NewWorld(t, InMemory(), "shop")
	w.Create(manifests)
	return IngressWorld{w, mesh, w.Snapshot()}
}

// RouterFor returns a router for the object web, and some more.
func (w IngressWorld) RouterFor(objects ...string) router.Router {
	return w.Router(w.Mesh, func(s *Setup) { s.Objects = append(s.Objects, objects...) })
}

// Sends checks where a request for "host/path" goes. header is a name and a value.
func (w IngressWorld) Sends(where, want string, header ...string) meshsim.Outcome {
	w.Helper()
	host, path, _ := strings.Cut(where, "/")
	request := meshsim.Request{Host: host, Path: "/" + path}
	if len(header) > 0 {
		request.Headers = map[string]string{header[0]: header[1]}
	}
	outcome, err := meshsim.Traefik(slices.Concat(w.List("IngressRoute"), w.List("TraefikService"), w.List("Middleware")), request)
	if w.Must(err); w.Mesh == Nginx() {
		outcome = meshsim.Nginx(w.List("Ingress"), request)
	}
	var got []string
	for _, d := range outcome.Destinations {
		got = append(got, fmt.Sprintf("%s=%.6g", d.Service, d.Percent))
	}
	slices.Sort(got)
	w.Check(strings.Join(got, " ") == want, "%s %v goes to %v, want %s\n%s", where, header, got, want, w.Snapshot())
	return outcome
}

// Beta is Hosts with a match on one header.
func Beta(percent float64) router.Traffic {
	return Hosts(percent, Header("x-beta", "yes"))
}

// Only is a Traffic without canaries.
func Only(service string) router.Traffic { return only(service) }
