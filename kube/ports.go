package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// portsOf returns a Service's ports, or none if it is missing or is not a Service.
func (s *store) portsOf(ctx context.Context, view View, name string) ([]any, error) {
	service, _, err := s.serviceOf(ctx, view, name)
	if service == nil {
		return nil, err
	}
	return jsontree.List(service.Body, "spec", "ports"), nil
}

func indexOfPort(ports []any, number int32) int {
	return slices.IndexFunc(ports, func(port any) bool { return jsontree.Int(port, "port") == int64(number) })
}

func indexOfPortName(ports []any, name string) int {
	return slices.IndexFunc(ports, func(port any) bool { return jsontree.String(port, "name") == name })
}

// checkPort refuses a port that the caller chose and the Service lacks.
func (s *store) checkPort(ctx context.Context, view View, b router.Backend) error {
	if b.Port == 0 {
		return nil
	}
	name := cmp.Or(b.CloneOf, b.Service)
	ports, err := s.portsOf(ctx, view, name)
	if len(ports) > 0 && indexOfPort(ports, b.Port) < 0 {
		return &router.Error{Kind: router.ErrInvalid, Object: serviceRef(s.namespace, name), Field: "Port", Message: fmt.Sprintf("it has no port %d", b.Port)}
	}
	return err
}

// onlyPort returns 0 unless a Service has just one port.
func (s *store) onlyPort(ctx context.Context, view View, name string) (int32, error) {
	ports, err := s.portsOf(ctx, view, name)
	if len(ports) != 1 {
		return 0, err
	}
	return int32(jsontree.Int(ports[0], "port")), nil
}

// derivePort chooses the port for a new target that is modelled on an existing one, its source. If
// the target inherited a port number that its own Service lacks, it gets the port of the same name or targetPort,
// or the only port if neither Service has several. A source that names no port means its Service's only
// one. That is written out for a target that has several, where Istio would take the listener's.
func (s *store) derivePort(ctx context.Context, view View, source, target driver.Target) (int32, error) {
	number := target.Backend.Port
	if number != source.Backend.Port || target.Backend.Service == source.Backend.Service {
		return number, nil
	}
	targetPorts, err := s.portsOf(ctx, view, target.Backend.Service)
	if number == 0 && source.PortName != "" {
		if len(targetPorts) == 0 || indexOfPortName(targetPorts, source.PortName) >= 0 {
			return 0, err // It keeps the name.
		}
		sourcePorts, err := s.portsOf(ctx, view, source.Backend.Service)
		if err != nil {
			return 0, err
		}
		if at := indexOfPortName(sourcePorts, source.PortName); at >= 0 {
			number = int32(jsontree.Int(sourcePorts[at], "port"))
		}
	} else if number == 0 {
		if len(targetPorts) < 2 {
			return 0, nil // Either there is no choice, or the Service cannot be read, which readiness reports.
		}
		if number, err = s.onlyPort(ctx, view, source.Backend.Service); number == 0 {
			return 0, err
		}
	}
	if len(targetPorts) == 0 || indexOfPort(targetPorts, number) >= 0 {
		return number, err
	}
	sourcePorts, err := s.portsOf(ctx, view, source.Backend.Service)
	if err != nil {
		return 0, err
	}
	at := indexOfPort(sourcePorts, number)
	onlyChoice := len(targetPorts) == 1 && len(sourcePorts) <= 1
	for _, port := range targetPorts {
		sameName := at >= 0 && jsontree.String(port, "name") == jsontree.String(sourcePorts[at], "name")
		if onlyChoice || sameName {
			return int32(jsontree.Int(port, "port")), nil
		}
	}
	for _, port := range targetPorts {
		if at >= 0 && leadToOnePort(sourcePorts[at], port) {
			return int32(jsontree.Int(port, "port")), nil
		}
	}
	return 0, &router.Error{Kind: router.ErrInvalid, Object: serviceRef(s.namespace, target.Backend.Service), Field: "Port",
		Message: fmt.Sprintf("it has no port %d, nor one of that port's name or targetPort; add one, set the backend's Port, or name the routes to shift", number)}
}

// leadToOnePort reports whether the ports of two Services reach the same port of a container. One that is made from a
// container's ports, as for Argo's experiments, has their names.
func leadToOnePort(source, other any) bool {
	number := func(port any) int64 { return cmp.Or(jsontree.Int(port, "targetPort"), jsontree.Int(port, "port")) }
	if name := jsontree.String(source, "targetPort"); name != "" {
		return name == cmp.Or(jsontree.String(other, "targetPort"), jsontree.String(other, "name"))
	}
	return jsontree.String(other, "targetPort") == "" && number(source) == number(other)
}
