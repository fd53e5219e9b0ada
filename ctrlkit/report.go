package ctrlkit

import (
	"context"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

// ReporterOptions configures NewReporter.
type ReporterOptions struct {
	// Events is the manager's GetEventRecorder. Without it there are no Events.
	Events events.EventRecorder
	// Metrics defaults to the registry that the manager serves.
	Metrics prometheus.Registerer
	// Prefix begins the name of each metric. It defaults to "trafficshift".
	Prefix string
}

// Reporter turns calls of Apply and Finalize into Events and Prometheus metrics. It is safe for
// concurrent use. A nil Reporter reports nothing, so a unit test need not make one.
type Reporter struct {
	events  events.EventRecorder
	metrics *metrics
}

// NewReporter registers the metrics. Reporters of one registry and one Prefix share them.
func NewReporter(options ReporterOptions) (*Reporter, error) {
	m, err := registerMetrics(options.Metrics, options.Prefix)
	if err != nil {
		return nil, &router.Error{Kind: router.ErrInvalid, Message: "the metrics cannot be registered", Cause: err}
	}
	return &Reporter{events: options.Events, metrics: m}, nil
}

// Observer returns the router.Settings.Observer for an owner's router. The Events are about that owner.
func (r *Reporter) Observer(owner client.Object) router.Observer {
	if r == nil {
		return nil
	}
	return router.ObserverFunc(func(_ context.Context, event router.Event) {
		r.metrics.observe(event)
		if r.events != nil {
			emit(r.events, owner, event)
		}
	})
}

// Forget drops the gauges of an owner that has gone without Finalize.
func (r *Reporter) Forget(owner client.ObjectKey) {
	if r != nil {
		r.metrics.owners.forget(owner)
	}
}

// maxNote is the API server's limit on the text of an Event, in bytes.
const maxNote = 1024

// emit makes no Event for a call that only waits, so that a resync is silent.
func emit(recorder events.EventRecorder, owner client.Object, event router.Event) {
	record := func(kind, reason, note string) {
		// The recorder merges Events that differ only in their text, and keeps the first one's.
		text := &corev1.ObjectReference{FieldPath: jsontree.Seed.Text(note).Short(12)}
		recorder.Eventf(owner, text, kind, reason, operationOf(event), "%s", shorten(note, maxNote))
	}
	result := event.Result
	for _, drift := range result.Drift {
		record(corev1.EventTypeWarning, "Drift", drift.Object.String()+": "+drift.Message)
	}
	if reason := refusalReason(event.Err); reason != "" {
		record(corev1.EventTypeWarning, reason, event.Err.Error())
	}
	if len(result.Changes) == 0 {
		return
	}
	record(corev1.EventTypeNormal, "TrafficChanged", strings.Join(strings.Fields(result.Changes.String()), " ")) // kubectl shows one line.
	if result.Reason == router.ReasonDiverted {
		record(corev1.EventTypeWarning, string(result.Reason), result.Message)
	}
	for _, warning := range result.Warnings {
		record(corev1.EventTypeWarning, string(warning.Kind), warning.Message)
	}
}

func operationOf(event router.Event) string {
	if event.Want == nil {
		return "Finalize"
	}
	return "Apply"
}
