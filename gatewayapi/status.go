package gatewayapi

import (
	"cmp"
	"fmt"

	"github.com/trafficshift/trafficshift/internal/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// StatusPolicy says what a route's parents must have reported before a result is Done.
type StatusPolicy int

const (
	// StatusRequired waits for Accepted and ResolvedRefs, at the current generation, from every parent.
	StatusRequired StatusPolicy = iota
	// StatusOptional is for gateways that write no status, or no observedGeneration. It waits
	// only for conditions that are known to be out of date, and still reports a rejection.
	StatusOptional
	// StatusIgnored reads no status.
	StatusIgnored
)

// status reports whether every parent has accepted a route. A rejection is an error.
func (d *dialect) status(object *kube.Object) (router.Result, error) {
	result := router.Result{Done: true}
	if d.Status == StatusIgnored {
		return result, nil
	}
	for _, ref := range jsontree.List(object.Body, "spec", "parentRefs") {
		parent, reports := parentName(ref, object.Ref.Namespace), 0
		note := func(reason router.Reason) {
			switch {
			case reason == router.ReasonPending:
				result = router.Result{Reason: reason, Message: fmt.Sprintf("Waiting for %s to accept %s.", parent, object.Ref)}
			case reason == router.ReasonNoStatus && result.Done && d.Status == StatusRequired:
				result = router.Result{Reason: reason, Message: fmt.Sprintf(
					"%s has not reported on this generation of %s. If it never does, set Config.Status.", parent, object.Ref)}
			}
		}
		for _, report := range jsontree.List(object.Body, "status", "parents") {
			if parentName(jsontree.Get(report, "parentRef"), object.Ref.Namespace) != parent {
				continue
			}
			reason, err := d.readConditions(object, parent, jsontree.List(report, "conditions"))
			if err != nil {
				return router.Result{}, err
			}
			note(reason)
			reports++
		}
		if reports == 0 {
			note(router.ReasonNoStatus)
		}
	}
	return result, nil
}

func parentName(ref any, routeNamespace string) string {
	name := cmp.Or(jsontree.String(ref, "kind"), "Gateway") + " " + cmp.Or(jsontree.String(ref, "namespace"), routeNamespace) + "/" + jsontree.String(ref, "name")
	if listener := jsontree.String(ref, "sectionName"); listener != "" {
		name += "/" + listener
	}
	if port := jsontree.Int(ref, "port"); port != 0 {
		name += fmt.Sprintf(":%d", port)
	}
	return name
}

// readConditions reads one controller's conditions for one parent. The route is done once both
// Accepted and ResolvedRefs are true at its current generation.
func (d *dialect) readConditions(object *kube.Object, parent string, conditions []any) (router.Reason, error) {
	generation, confirmed, pending := jsontree.Int(object.Body, "metadata", "generation"), 0, false
	for _, condition := range conditions {
		kind, status := jsontree.String(condition, "type"), jsontree.String(condition, "status")
		observed, required := jsontree.Int(condition, "observedGeneration"), kind == "Accepted" || kind == "ResolvedRefs"
		switch {
		case observed != 0 && observed < generation:
			pending = pending || required
		case required && status == "False", kind == "PartiallyInvalid" && status == "True":
			reason := jsontree.String(condition, "reason")
			message := fmt.Sprintf("%s says %s=%s (%s): %s", parent, kind, status, reason, jsontree.String(condition, "message"))
			if reason == "RefNotPermitted" {
				message += "; " + d.missingGrant(object.Ref, d.services(object)...)
			}
			return "", &router.Error{Kind: router.ErrRejected, Object: object.Ref, Message: message}
		case required && status != "True":
			pending = true
		case required && observed != 0:
			confirmed++
		}
	}
	switch {
	case pending:
		return router.ReasonPending, nil
	case confirmed < 2:
		return router.ReasonNoStatus, nil
	}
	return router.ReasonDone, nil
}
