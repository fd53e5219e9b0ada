package ctrlkit

import (
	"cmp"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/trafficshift/trafficshift/router"
)

type metrics struct {
	calls                    *prometheus.HistogramVec
	writes, drift, conflicts *prometheus.CounterVec
	owners                   *ownerGauges
}

func registerMetrics(registry prometheus.Registerer, prefix string) (*metrics, error) {
	if prefix = cmp.Or(prefix, "trafficshift"); registry == nil {
		registry = ctrlmetrics.Registry
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: prefix, Name: name, Help: help}, labels)
	}
	m := &metrics{
		calls: prometheus.NewHistogramVec(prometheus.HistogramOpts{Namespace: prefix, Name: "router_call_seconds", Help: "Calls of Apply and Finalize."},
			[]string{"router", "operation", "reason"}),
		writes:    counter("router_writes_total", "Writes to routes and destinations.", "kind", "action"),
		drift:     counter("router_drift_total", "Changes that others made to the routers' work.", "kind"),
		conflicts: counter("router_conflicts_total", "Writes that lost a race and were built again.", "router"),
		owners:    newOwnerGauges(prefix),
	}
	err := errors.Join(register(registry, &m.calls), register(registry, &m.writes), register(registry, &m.drift),
		register(registry, &m.conflicts), register(registry, &m.owners))
	return m, err
}

// register replaces a collector with its twin, if the registry has one already.
func register[C prometheus.Collector](registry prometheus.Registerer, collector *C) error {
	err := registry.Register(*collector)
	if already, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		if twin, ok := already.ExistingCollector.(C); ok {
			*collector = twin
			return nil
		}
	}
	return err
}

func (m *metrics) observe(event router.Event) {
	m.calls.WithLabelValues(event.Router, operationOf(event), reasonOf(event.Result, event.Err)).Observe(event.Duration.Seconds())
	m.conflicts.WithLabelValues(event.Router).Add(float64(event.Conflicts))
	for _, step := range event.Result.Changes {
		m.writes.WithLabelValues(step.Object.Kind, string(step.Action)).Inc()
	}
	for _, drift := range event.Result.Drift {
		m.drift.WithLabelValues(drift.Object.Kind).Inc()
	}
	m.owners.observe(event)
}
