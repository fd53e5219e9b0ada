package kubetest

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/trafficshift/trafficshift/jsontree"
)

// A pod that SetPods makes stands for any healthy workload, so it declares every port that a Service
// of its namespace targets by name, whichever of the two came first.

// declareAllPorts gives the pods of SetPods the named ports of every Service in a namespace.
func (s *Server) declareAllPorts(namespace string) {
	if services := s.tables[s.service]; services != nil {
		for _, service := range services.list(namespace, labels.Everything()) {
			s.declarePorts(service)
		}
	}
}

// declarePorts gives the pods of SetPods the named ports of one Service.
func (s *Server) declarePorts(service tree) {
	for _, port := range jsontree.List(service, "spec", "ports") {
		name := jsontree.String(port, "targetPort")
		if name == "" || s.tables[s.pod] == nil {
			continue
		}
		for _, pod := range s.tables[s.pod].list(keyOf(service).namespace, labels.Everything()) {
			containers := jsontree.List(pod, "spec", "containers")
			if !s.madeBySetPods(keyOf(pod)) || len(containers) != 1 {
				continue
			}
			declared := jsontree.List(containers[0], "ports")
			if !slices.ContainsFunc(declared, func(has any) bool { return jsontree.String(has, "name") == name }) {
				declared = append(slices.Clip(declared), tree{"name": name, "containerPort": jsontree.Int(port, "port")})
				s.store(s.pod, jsontree.With(pod, []any{jsontree.With(jsontree.Map(containers[0]), declared, "ports")}, "spec", "containers"))
			}
		}
	}
}

func (s *Server) madeBySetPods(pod key) bool {
	for group, count := range s.podGroups {
		for i := range count {
			if pod == (key{group.namespace, group.name + "-" + strconv.Itoa(i)}) {
				return true
			}
		}
	}
	return false
}
