package reconciler

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/plan"
)

type metrics struct {
	ready    *prometheus.GaugeVec
	duration *prometheus.HistogramVec
	drift    *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	factory := promauto.With(registry)
	return &metrics{
		ready: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "dunnage_release_ready",
			Help: "1 if the release is ready, and otherwise 0.",
		}, []string{"kind", "namespace", "name", "reason"}),
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "dunnage_run_duration_seconds",
			Help:    "Duration of runs, by outcome.",
			Buckets: prometheus.ExponentialBuckets(0.05, 3, 10),
		}, []string{"kind", "outcome"}),
		drift: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "dunnage_drift_total",
			Help: "Number of times that a watch has reported an edit or a deletion of a release's objects.",
		}, []string{"kind"}),
	}
}

func (m *metrics) observeRun(id key, result plan.Outcome, started time.Time) {
	m.duration.WithLabelValues(id.kind, string(result)).Observe(time.Since(started).Seconds())
}

// setReady replaces an object's readiness series, which has the reason as a label.
func (m *metrics) setReady(id key, reason string) {
	m.forget(id)
	gauge := m.ready.WithLabelValues(id.kind, id.Namespace, id.Name, reason)
	if reason == v1.ReasonSucceeded {
		gauge.Set(1)
	}
}

func (m *metrics) forget(id key) {
	m.ready.DeletePartialMatch(prometheus.Labels{"kind": id.kind, "namespace": id.Namespace, "name": id.Name})
}
