package istio

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/trafficshift/trafficshift/router"
)

const kindServiceEntry = "ServiceEntry"

// Spell implements driver.Naming. Anything but a Service of the backends' namespace is known by its full host.
func (m *mesh) Spell(b router.Backend) string {
	if b.Kind == kindServiceEntry {
		return b.Service
	}
	return m.service(b.Service, cmp.Or(b.Namespace, m.Namespace))
}

// Parse implements driver.Naming. A host that is no Service's is taken for a ServiceEntry's.
func (m *mesh) Parse(service string) router.Backend {
	if isBackend(service) {
		return router.Backend{Service: service}
	}
	rest, isService := strings.CutSuffix(service, ".svc."+m.ClusterDomain)
	if name, namespace, _ := strings.Cut(rest, "."); isService && isLabel(name) && isLabel(namespace) {
		return router.Backend{Service: name, Namespace: namespace}
	}
	return router.Backend{Service: service, Kind: kindServiceEntry}
}

// home returns the namespace whose rules all proxies consult for a host. A ServiceEntry is taken to be in the backends'.
func (m *mesh) home(service string) string { return cmp.Or(m.Parse(service).Namespace, m.Namespace) }

// checkKinds refuses a backend that has no host.
func (m *mesh) checkKinds(want router.Traffic) error {
	for i := range 1 + len(want.Canaries) {
		b := want.Stable
		if i > 0 {
			b = want.Canaries[i-1].Backend()
		}
		failure := m.checkKind(b)
		if failure == nil {
			continue
		}
		if failure.Field = "Stable"; i > 0 {
			failure.Field = fmt.Sprintf("Canaries[%d]", i-1)
		}
		return failure
	}
	return nil
}

func (m *mesh) checkKind(b router.Backend) *router.Error {
	switch {
	case b.Kind == "" || b.Kind == "Service":
		return nil
	case b.Kind != kindServiceEntry:
		return &router.Error{Kind: router.ErrUnsupported, Message: "a VirtualService leads to a Service or to a ServiceEntry's host, and not to a " + b.Kind}
	case m.Parse(b.Service).Kind != kindServiceEntry:
		return &router.Error{Kind: router.ErrInvalid, Message: fmt.Sprintf("Istio would read the host %q as a Service; name it as one", b.Service)}
	case b.Namespace != "" && b.Namespace != m.Namespace:
		return &router.Error{Kind: router.ErrUnsupported, Message: "a ServiceEntry must be in the router's namespace"}
	}
	return nil
}
