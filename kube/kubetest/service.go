package kubetest

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trafficshift/trafficshift/jsontree"
)

const (
	headless      = "None"
	firstNodePort = 30000
	nodePortCount = 2768
)

// admitService fills in the defaults of a Service and gives it its addresses.
func (s *Server) admitService(service, old tree) field.ErrorList {
	if jsontree.Map(service, "spec") == nil {
		service["spec"] = tree{}
	}
	setDefault(service, "status", tree{"loadBalancer": tree{}})
	spec, was := jsontree.Map(service, "spec"), jsontree.Map(old, "spec")
	// A real Service passes through a Go struct, which omits empty values.
	maps.DeleteFunc(spec, func(_ string, value any) bool { return value == "" })
	if spec["publishNotReadyAddresses"] == false {
		delete(spec, "publishNotReadyAddresses")
	}
	if len(jsontree.Map(spec, "selector")) == 0 {
		delete(spec, "selector")
	}
	setDefault(spec, "type", "ClusterIP")
	setDefault(spec, "sessionAffinity", "None")
	for _, item := range jsontree.List(spec, "ports") {
		port := jsontree.Map(item)
		maps.DeleteFunc(port, func(_ string, value any) bool { return value == "" || value == int64(0) })
		setDefault(port, "protocol", "TCP")
		setDefault(port, "targetPort", jsontree.Int(port, "port"))
	}
	if spec["type"] == "LoadBalancer" {
		setDefault(spec, "allocateLoadBalancerNodePorts", true)
	}
	if hasNodePorts(spec) {
		setDefault(spec, "externalTrafficPolicy", "Cluster")
	}
	at := keyOf(service)
	errs := validation.ValidateLabels(jsontree.Strings(spec, "selector"), field.NewPath("spec", "selector"))
	return slices.Concat(errs, s.assignClusterIP(at, spec, was), s.assignNodePorts(at, spec, was))
}

func hasNodePorts(spec tree) bool {
	return spec["type"] == "NodePort" || spec["type"] == "LoadBalancer"
}

// heldByOther reports whether a Service other than self has the address.
func (s *Server) heldByOther(address term, self key) bool {
	for holder := range s.tables[s.service].having(address) {
		if holder != self {
			return true
		}
	}
	return false
}

func (s *Server) assignClusterIP(at key, spec, was tree) field.ErrorList {
	if spec["type"] == "ExternalName" {
		for _, name := range []string{"clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "internalTrafficPolicy"} {
			delete(spec, name)
		}
		return nil
	}
	ip, had := jsontree.String(spec, "clusterIP"), jsontree.String(was, "clusterIP")
	invalid := func(detail string) field.ErrorList {
		return field.ErrorList{field.Invalid(field.NewPath("spec", "clusterIPs"), []string{ip}, detail)}
	}
	if ip == "" {
		ip = had
	}
	if all := jsontree.List(spec, "clusterIPs"); had == "" && len(all) > 0 && all[0] != ip {
		return invalid("first value must match `clusterIP`")
	}
	if ip == "" {
		ip = s.nextAddress(serviceNetwork)
		for s.heldByOther(term{facet: byClusterIP, value: ip}, at) {
			ip = s.nextAddress(serviceNetwork)
		}
	}
	_, err := netip.ParseAddr(ip)
	switch {
	case had != "" && ip != had:
		return invalid("may not change once set")
	case ip != headless && err != nil:
		return invalid("must be a valid IP address")
	case s.heldByOther(term{facet: byClusterIP, value: ip}, at):
		return invalid("failed to allocate IP " + ip + ": provided IP is already allocated")
	}
	spec["clusterIP"], spec["clusterIPs"] = ip, []any{ip}
	setDefault(spec, "ipFamilies", []any{"IPv4"})
	setDefault(spec, "ipFamilyPolicy", "SingleStack")
	setDefault(spec, "internalTrafficPolicy", "Cluster")
	return nil
}

// portSlot is a field that holds a node port.
type portSlot struct {
	parent   tree
	name     string
	path     *field.Path
	had      int64 // its value in the stored Service
	allowed  bool
	allocate bool
}

func portSlots(spec, was tree) []portSlot {
	var slots []portSlot
	for i, port := range jsontree.List(spec, "ports") {
		slot := portSlot{
			parent: jsontree.Map(port), name: "nodePort", path: field.NewPath("spec", "ports").Index(i).Child("nodePort"),
			allowed: hasNodePorts(spec), allocate: spec["allocateLoadBalancerNodePorts"] != false,
		}
		for _, before := range jsontree.List(was, "ports") {
			if jsontree.String(before, "name") == jsontree.String(port, "name") {
				slot.had = jsontree.Int(before, "nodePort")
			}
		}
		slots = append(slots, slot)
	}
	const health = "healthCheckNodePort"
	return append(slots, portSlot{
		parent: spec, name: health, path: field.NewPath("spec", health), had: jsontree.Int(was, health),
		allowed: spec["type"] == "LoadBalancer" && spec["externalTrafficPolicy"] == "Local", allocate: true,
	})
}

func (s *Server) assignNodePorts(at key, spec, was tree) (errs field.ErrorList) {
	slots := portSlots(spec, was)
	reserved := map[int64]bool{}
	for _, slot := range slots {
		reserved[slot.had], reserved[jsontree.Int(slot.parent, slot.name)] = true, true
	}
	for _, slot := range slots {
		switch port := jsontree.Int(slot.parent, slot.name); {
		case !slot.allowed && (port == 0 || port == slot.had):
			delete(slot.parent, slot.name)
		case !slot.allowed:
			errs = append(errs, field.Forbidden(slot.path, "may not be used with this `type`"))
		case port == 0 && slot.had != 0:
			setDefault(slot.parent, slot.name, slot.had)
		case port == 0 && slot.allocate:
			if port = s.freeNodePort(at, reserved); port == 0 {
				errs = append(errs, field.Invalid(slot.path, port, "failed to allocate a nodePort: range is full"))
			}
			setDefault(slot.parent, slot.name, port)
		case port != 0 && (port < firstNodePort || port >= firstNodePort+nodePortCount):
			errs = append(errs, field.Invalid(slot.path, port, "provided port is not in the valid range. The range of valid ports is 30000-32767"))
		case s.heldByOther(nodePortTerm(port), at):
			errs = append(errs, field.Invalid(slot.path, port, "provided port is already allocated"))
		}
	}
	return errs
}

// freeNodePort reserves a port that nothing holds, or returns 0. It counts down,
// away from the low ports that manifests tend to name.
func (s *Server) freeNodePort(at key, reserved map[int64]bool) int64 {
	for range nodePortCount {
		s.nodePort = (s.nodePort + nodePortCount - 1) % nodePortCount
		if port := firstNodePort + s.nodePort; !reserved[port] && !s.heldByOther(nodePortTerm(port), at) {
			reserved[port] = true
			return port
		}
	}
	return 0
}

func nodePortTerm(port int64) term {
	return term{facet: byNodePort, value: strconv.FormatInt(port, 10)}
}

// addressTerms indexes what a Service holds that no other may.
func addressTerms(service tree) (terms []term) {
	if ip := jsontree.String(service, "spec", "clusterIP"); ip != "" && ip != headless {
		terms = append(terms, term{facet: byClusterIP, value: ip})
	}
	for _, slot := range portSlots(jsontree.Map(service, "spec"), nil) {
		if port := jsontree.Int(slot.parent, slot.name); port != 0 {
			terms = append(terms, nodePortTerm(port))
		}
	}
	return terms
}
