package istio

import "strings"

// service resolves a host that an object in a namespace names, as Istio does: a host with no dot
// is a Service beside the object, and any other is literal. It returns a Service's name if the
// host is one of the backends' namespace, and otherwise the full host, which has dots.
func (m *mesh) service(host, namespace string) string {
	name, rest, dotted := strings.Cut(host, ".")
	switch {
	case name == "*":
		return host
	case !dotted && namespace == m.Namespace:
		return name
	case !dotted:
		return name + "." + namespace + ".svc." + m.ClusterDomain
	}
	rest, inNamespace := strings.CutPrefix(rest, m.Namespace)
	domain, isService := strings.CutPrefix(rest, ".svc.")
	if inNamespace && isService && domain == m.ClusterDomain {
		return name
	}
	return host
}

// isBackend reports whether a result of mesh.service names a Service in the backends' namespace.
func isBackend(service string) bool { return !strings.ContainsAny(service, ".*") }

func (m *mesh) fullHost(service string) string {
	if !isBackend(service) {
		return service
	}
	return service + "." + m.Namespace + ".svc." + m.ClusterDomain
}

// host returns how an object in a namespace refers to a Service: by its short name if they are in
// the same namespace, and otherwise in full.
func (m *mesh) host(service, namespace string) string {
	if namespace == m.Namespace {
		return service
	}
	return m.fullHost(service)
}
