package kubetest

import (
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/trafficshift/trafficshift/jsontree"
)

const (
	serviceNameLabel = "kubernetes.io/service-name"
	managedByLabel   = "endpointslice.kubernetes.io/managed-by"
)

// SetPods replaces the pods of a group by ready pods that carry labels, and are
// named group-0, group-1 and so on. Zero removes the group. It fails only if a name
// or a label is invalid. They declare every port that a Service targets by name. For a pod in any other state, use [Server.Apply].
func (s *Server) SetPods(namespace, group string, labels map[string]string, ready int) (err error) {
	name := func(i int) string { return group + "-" + strconv.Itoa(i) }
	s.mutate(func() {
		s.install(s.pod)
		id := key{namespace, group}
		for i := range s.podGroups[id] {
			s.drop(s.pod, key{namespace, name(i)})
		}
		s.podGroups[id] = ready
		for i := 0; i < ready && err == nil; i++ {
			err = s.replace(s.pod, tree{
				"metadata": tree{"namespace": namespace, "name": name(i), "labels": jsontree.FromStrings(labels)},
				"spec":     tree{"containers": []any{tree{"name": "app", "image": "app"}}},
				"status":   tree{"phase": "Running", "conditions": []any{tree{"type": "Ready", "status": "True"}}},
			})
		}
		s.declareAllPorts(namespace)
	})
	return err
}

func selectorTerm(namespace, label string, value any) term {
	return term{bySelector, namespace + "/" + label, jsontree.String(value)}
}

// selectorTerms files a Service under one pair of its selector, since every pod that
// it selects has that pair. The least used pair keeps each look-up short.
func (s *Server) selectorTerms(service tree) []term {
	selector, services := jsontree.Map(service, "spec", "selector"), s.tables[s.service]
	var best []term
	for _, label := range slices.Sorted(maps.Keys(selector)) {
		t := selectorTerm(keyOf(service).namespace, label, selector[label])
		if best == nil || len(services.having(t)) < len(services.having(best[0])) {
			best = []term{t}
		}
	}
	return best
}

// affectedServices adds the Services whose slice may be out of date after c.
func (s *Server) affectedServices(c change, services keySet) {
	for _, object := range []tree{c.before, c.after} {
		switch c.kind {
		case s.service:
			services[c.at] = struct{}{}
		case s.slice:
			if c.after == nil {
				services[key{c.at.namespace, labelsOf(object).Get(serviceNameLabel)}] = struct{}{}
			}
		case s.pod:
			for label, value := range labelsOf(object) {
				maps.Copy(services, s.tables[s.service].having(selectorTerm(c.at.namespace, label, value)))
			}
		}
	}
}

// syncSlice plays the EndpointSlice controller for one Service.
func (s *Server) syncSlice(at key) {
	service := s.tables[s.service].get(at)
	if service == nil || s.tables[s.slice] == nil {
		return // the collector takes the slice of a deleted Service
	}
	s.declarePorts(service)
	name := at.name + "-" + jsontree.Seed.Text(uidOf(service)).Short(5)
	selector := jsontree.Strings(service, "spec", "selector")
	if selector == nil || jsontree.String(service, "spec", "type") == "ExternalName" {
		s.drop(s.slice, key{at.namespace, name})
		return
	}
	pods := slices.DeleteFunc(s.tables[s.pod].list(at.namespace, labels.SelectorFromValidatedSet(selector)), func(pod tree) bool {
		phase := jsontree.String(pod, "status", "phase")
		return phase == "Succeeded" || phase == "Failed"
	})
	endpoints := make([]any, len(pods))
	for i, pod := range pods {
		endpoints[i] = endpointOf(pod, jsontree.Get(service, "spec", "publishNotReadyAddresses") == true)
	}
	// A slice inherits the labels of its Service, as a real one does.
	sliceLabels := jsontree.With(labelsOf(service), at.name, serviceNameLabel)
	sliceLabels[managedByLabel] = "endpointslice-controller.k8s.io"
	// Every name and label comes from an admitted object, so this cannot be refused.
	_ = s.replace(s.slice, tree{
		"metadata": tree{
			"namespace": at.namespace, "name": name, "labels": sliceLabels,
			"ownerReferences": []any{tree{
				"apiVersion": "v1", "kind": "Service", "name": at.name, "uid": uidOf(service),
				"controller": true, "blockOwnerDeletion": true,
			}},
		},
		"addressType": "IPv4", "endpoints": endpoints, "ports": slicePorts(service, pods),
	})
}

func endpointOf(pod tree, publishNotReady bool) tree {
	serving := slices.ContainsFunc(jsontree.List(pod, "status", "conditions"), func(condition any) bool {
		return jsontree.String(condition, "type") == "Ready" && jsontree.String(condition, "status") == "True"
	})
	at := keyOf(pod)
	return tree{
		"addresses":  []any{jsontree.String(pod, "status", "podIP")},
		"conditions": tree{"ready": publishNotReady || serving && !terminating(pod), "serving": serving, "terminating": terminating(pod)},
		"targetRef":  tree{"kind": "Pod", "namespace": at.namespace, "name": at.name, "uid": uidOf(pod)},
	}
}

func slicePorts(service tree, pods []tree) []any {
	ports := []any{}
	if len(pods) == 0 {
		return ports
	}
	for _, port := range jsontree.List(service, "spec", "ports") {
		number := targetPort(port, pods)
		if number == 0 {
			continue // No pod declares a port of that name.
		}
		out := tree{"name": jsontree.String(port, "name"), "protocol": jsontree.String(port, "protocol"), "port": number}
		ports = append(ports, jsontree.With(out, jsontree.Get(port, "appProtocol"), "appProtocol"))
	}
	return ports
}

func targetPort(port any, pods []tree) int64 {
	name := jsontree.String(port, "targetPort")
	if name == "" {
		return jsontree.Int(port, "targetPort")
	}
	for _, pod := range pods {
		for _, container := range jsontree.List(pod, "spec", "containers") {
			for _, declared := range jsontree.List(container, "ports") {
				if jsontree.String(declared, "name") == name {
					return jsontree.Int(declared, "containerPort")
				}
			}
		}
	}
	return 0
}
