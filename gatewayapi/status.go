package gatewayapi

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/jsontree"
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

// Status reports whether every parent has accepted a route. A rejection is an error.
func (d *dialect) Status(object *kube.Object) (router.Result, error) {
	result := router.Result{Done: true}
	if d.Config.Status == StatusIgnored {
		return result, nil
	}
	for _, ref := range jsontree.List(object.Body, "spec", "parentRefs") {
		parent, reports := parentName(ref, object.Ref.Namespace), 0
		note := func(reason router.Reason) {
			switch {
			case reason == router.ReasonPending:
				result = router.Result{Reason: reason, Message: fmt.Sprintf("Waiting for %s to accept %s.", parent, object.Ref)}
			case reason == router.ReasonNoStatus && result.Done && d.Config.Status == StatusRequired:
				result = router.Result{Reason: reason, Message: fmt.Sprintf(
					"%s has not reported on this generation of %s. If it never does, set Config.Status.", parent, object.Ref)}
			}
		}
		for _, report := range d.reportsOn(object, ref) {
			reason, err := d.readConditions(object, parent, report)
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

// reportsOn returns the entries of a route's status that count for one of its parentRefs.
func (d *dialect) reportsOn(object *kube.Object, ref any) (reports []any) {
	var newest int64
	for _, report := range jsontree.List(object.Body, "status", "parents") {
		if !isReportOn(jsontree.Get(report, "parentRef"), ref, object.Ref.Namespace) {
			continue
		}
		var observed int64
		for _, condition := range jsontree.List(report, "conditions") {
			observed = max(observed, d.observedGeneration(object, report, condition))
		}
		// No controller may clear another's entry, so that of a former one stays, and falls behind.
		if observed > newest {
			newest, reports = observed, nil
		}
		if observed == newest {
			reports = append(reports, report)
		}
	}
	// A route that names no listener is attached if any accepts it.
	if jsontree.String(ref, "sectionName") == "" && slices.ContainsFunc(reports, isAccepted) {
		return slices.DeleteFunc(reports, func(report any) bool {
			return !isAccepted(report) && jsontree.String(report, "parentRef", "sectionName") != ""
		})
	}
	return reports
}

// isReportOn allows for a gateway that adds the listener which it chose, or leaves out the port.
func isReportOn(reported, ref any, routeNamespace string) bool {
	listener, port, reportedPort := jsontree.String(ref, "sectionName"), jsontree.Int(ref, "port"), jsontree.Int(reported, "port")
	return wholeParentName(reported, routeNamespace) == wholeParentName(ref, routeNamespace) && (listener == "" || listener == jsontree.String(reported, "sectionName")) &&
		(port == 0 || reportedPort == 0 || port == reportedPort)
}

func isAccepted(report any) bool {
	return slices.ContainsFunc(jsontree.List(report, "conditions"), func(condition any) bool {
		return jsontree.String(condition, "type") == "Accepted" && jsontree.String(condition, "status") == "True"
	})
}

// observedGeneration takes the word of a gateway that never gives one to be about the present generation.
func (d *dialect) observedGeneration(object *kube.Object, report, condition any) int64 {
	observed := jsontree.Int(condition, "observedGeneration")
	if observed == 0 && d.declared(jsontree.String(report, "controllerName")).NoObservedGeneration {
		return jsontree.Int(object.Body, "metadata", "generation")
	}
	return observed
}

// wholeParentName leaves out the listener and the port.
func wholeParentName(ref any, routeNamespace string) string {
	return cmp.Or(jsontree.String(ref, "kind"), "Gateway") + " " + cmp.Or(jsontree.String(ref, "namespace"), routeNamespace) + "/" + jsontree.String(ref, "name")
}

func parentName(ref any, routeNamespace string) string {
	name := wholeParentName(ref, routeNamespace)
	if listener := jsontree.String(ref, "sectionName"); listener != "" {
		name += "/" + listener
	}
	if port := jsontree.Int(ref, "port"); port != 0 {
		name += fmt.Sprintf(":%d", port)
	}
	return name
}

// readConditions reads one controller's conditions for one parent. The route is done once Accepted and ResolvedRefs are true at
// its current generation, and so is Programmed or the like, if the gateway writes that.
func (d *dialect) readConditions(object *kube.Object, parent string, report any) (router.Reason, error) {
	generation, confirmed, pending := jsontree.Int(object.Body, "metadata", "generation"), 0, false
	needed := []string{"Accepted", "ResolvedRefs"}
	if ready := d.declared(jsontree.String(report, "controllerName")).readyCondition; ready != "" {
		needed = append(needed, ready)
	}
	for _, condition := range jsontree.List(report, "conditions") {
		kind, status := jsontree.String(condition, "type"), jsontree.String(condition, "status")
		observed, required := d.observedGeneration(object, report, condition), slices.Contains(needed, kind) || kind == "Programmed"
		reason := jsontree.String(condition, "reason")
		switch {
		case observed != 0 && observed < generation:
			pending = pending || required
		case required && status == "False" && reason != "Pending", kind == "PartiallyInvalid" && status == "True":
			message := fmt.Sprintf("%s says %s=%s (%s): %s", parent, kind, status, reason, jsontree.String(condition, "message"))
			if reason == "RefNotPermitted" {
				message += "; " + missingGrants(object.Ref, backendsElsewhere(object))
			}
			return "", &router.Error{Kind: router.ErrRejected, Object: object.Ref, Message: message}
		case required && status != "True":
			pending = true
		case slices.Contains(needed, kind) && observed != 0:
			confirmed++
		}
	}
	switch {
	case pending:
		return router.ReasonPending, nil
	case confirmed < len(needed):
		return router.ReasonNoStatus, nil
	}
	return router.ReasonDone, nil
}
