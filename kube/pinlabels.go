package kube

import (
	"strings"

	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// Without its record, a pinned selector would pass for the user's own, and be left on pods that later go. So each
// pinned label is also noted in a label of the Service, which outlasts the loss of its annotations. That label's key
// has a digest of the pinned key and value, and its value is the user's.

const pinLabelPrefix = ownership.KeyPrefix + "pin-"

func pinLabel(key, value string) string {
	return pinLabelPrefix + jsontree.Seed.Text(key).Text(value).Short(8)
}

func isPinLabel(key string) bool { return strings.HasPrefix(key, pinLabelPrefix) }

// withPinLabels returns a Service that notes just this pin, or none if revision is empty.
func withPinLabels(service Tree, revision, displaced map[string]string) Tree {
	labels := Tree{}
	for key, value := range jsontree.Map(service, "metadata", "labels") {
		if !isPinLabel(key) {
			labels[key] = value
		}
	}
	for key, value := range revision {
		labels[pinLabel(key, value)] = displaced[key]
	}
	return jsontree.With(service, jsontree.OrNil(labels), "metadata", "labels")
}

// pinsInLabels is for driver.ServiceResolver.
func pinsInLabels(service *Object) []driver.Part {
	if service.Ref.Kind != kubeclient.ServiceKind().Kind {
		return nil
	}
	labels := jsontree.Strings(service.Body, "metadata", "labels")
	part := driver.Part{Backend: router.Backend{Service: service.Ref.Name, Pin: true}}
	for key, value := range selectorOf(service.Body) {
		users, pinned := labels[pinLabel(key, value)]
		if pinned {
			part.Backend.Revision = record.With(part.Backend.Revision, key, value)
		}
		if users != "" {
			part.Displaced = record.With(part.Displaced, key, users)
		}
	}
	if part.Backend.Revision == nil {
		return nil
	}
	return []driver.Part{part}
}

func hasLostRecord(marks ownership.Marks) bool {
	for _, mark := range marks.Claims {
		if mark.Record == "" {
			return true
		}
	}
	return false
}
