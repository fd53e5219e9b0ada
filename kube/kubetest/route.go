package kubetest

import (
	"cmp"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trafficshift/trafficshift/jsontree"
)

// maxItems is how many rules a route may have, and how many backends a rule.
const maxItems = 16

// admitRoute fills in the defaults that the Gateway API CRDs declare.
func admitRoute(k *kind, route tree) (errs field.ErrorList) {
	spec, isHTTP := route["spec"], k.Kind == "HTTPRoute"
	for _, parent := range jsontree.List(spec, "parentRefs") {
		setDefault(parent, "group", gatewayGroup)
		setDefault(parent, "kind", "Gateway")
	}
	if isHTTP {
		setDefault(spec, "rules", []any{tree{}})
	}
	rules, path := jsontree.List(spec, "rules"), field.NewPath("spec", "rules")
	if len(rules) > maxItems {
		errs = append(errs, field.TooMany(path, len(rules), maxItems))
	}
	for i, rule := range rules {
		if isHTTP {
			setDefault(rule, "matches", []any{tree{}})
		}
		for _, match := range jsontree.List(rule, "matches") {
			defaultMatch(match, isHTTP)
		}
		defaultFilters(rule)
		backends := jsontree.List(rule, "backendRefs")
		if len(backends) > maxItems {
			errs = append(errs, field.TooMany(path.Index(i).Child("backendRefs"), len(backends), maxItems))
		}
		for _, backend := range backends {
			defaultBackend(backend)
			setDefault(backend, "weight", int64(1))
			defaultFilters(backend)
		}
	}
	return errs
}

func defaultMatch(match any, isHTTP bool) {
	if isHTTP {
		setDefault(match, "path", tree{})
		setDefault(jsontree.Get(match, "path"), "type", "PathPrefix")
		setDefault(jsontree.Get(match, "path"), "value", "/")
	}
	setDefault(jsontree.Get(match, "method"), "type", "Exact") // an object only in a GRPCRoute
	for _, name := range []string{"headers", "queryParams"} {
		for _, condition := range jsontree.List(match, name) {
			setDefault(condition, "type", "Exact")
		}
	}
}

func defaultBackend(backend any) {
	setDefault(backend, "group", "")
	setDefault(backend, "kind", "Service")
}

func defaultFilters(parent any) {
	for _, filter := range jsontree.List(parent, "filters") {
		defaultBackend(jsontree.Get(filter, "requestMirror", "backendRef"))
		setDefault(jsontree.Get(filter, "requestMirror", "fraction"), "denominator", int64(100))
		setDefault(jsontree.Get(filter, "requestRedirect"), "statusCode", int64(302))
		setDefault(jsontree.Get(filter, "cors"), "maxAge", int64(5))
	}
}

// SetGateway plays a gateway controller. It calls judge with a copy of every Gateway
// API route that has parentRefs, now and whenever one changes, and reports the
// conditions for each parent at the route's current generation. A nil result leaves
// the status alone, and a nil judge stops the controller. Judge may call the helpers.
//
// As in a real cluster the status is a write of its own: the reply to an update
// lacks it, and the stored route is one resourceVersion further on.
func (s *Server) SetGateway(judge func(route *unstructured.Unstructured) []metav1.Condition) {
	var routes []change
	s.mu.Lock()
	s.gateway = judge
	for _, k := range s.kinds {
		if k.isRoute() {
			for _, route := range s.tables[k].list("", nil) {
				routes = append(routes, change{kind: k, at: keyOf(route), after: route})
			}
		}
	}
	s.mu.Unlock()
	s.reportRoutes(judge, routes)
}

// reportRoutes writes the status of routes. The caller does not hold the lock.
func (s *Server) reportRoutes(judge func(*unstructured.Unstructured) []metav1.Condition, routes []change) {
	for _, c := range routes {
		if judge == nil || len(jsontree.List(c.after, "spec", "parentRefs")) == 0 {
			continue
		}
		conditions := judge(copyOf(c.after))
		if conditions == nil {
			continue
		}
		reported := jsontree.With(c.after, parentStatuses(c.after, conditions), "status", "parents")
		s.mu.Lock()
		// If the route has changed since, whoever changed it reports on it.
		if reflect.DeepEqual(s.tables[c.kind].get(c.at), c.after) && !reflect.DeepEqual(reported, c.after) {
			s.store(c.kind, reported)
			s.changes = nil // no controller acts on a status
		}
		s.mu.Unlock()
	}
}

func parentStatuses(route tree, conditions []metav1.Condition) []any {
	list := make([]any, len(conditions))
	for i, c := range conditions {
		// A time that does not move lets the same verdict be a no-op.
		since := jsontree.String(route, "metadata", "creationTimestamp")
		if !c.LastTransitionTime.IsZero() {
			since = c.LastTransitionTime.UTC().Format(time.RFC3339)
		}
		list[i] = tree{
			"type": c.Type, "status": string(c.Status), "reason": cmp.Or(c.Reason, c.Type), "message": c.Message,
			"observedGeneration": jsontree.Int(route, "metadata", "generation"), "lastTransitionTime": since,
		}
	}
	var parents []any
	for _, parent := range jsontree.List(route, "spec", "parentRefs") {
		parents = append(parents, tree{"parentRef": parent, "controllerName": "kubetest.invalid/gateway", "conditions": list})
	}
	return parents
}
