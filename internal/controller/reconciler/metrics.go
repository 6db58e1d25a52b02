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
	with := promauto.With(registry)
	return &metrics{
		ready: with.NewGaugeVec(prometheus.GaugeOpts{Name: "dunnage_release_ready", Help: "1 if the release is ready, and otherwise 0."},
			[]string{"kind", "namespace", "name", "reason"}),
		duration: with.NewHistogramVec(prometheus.HistogramOpts{Name: "dunnage_run_duration_seconds", Help: "Runs, by their outcome.",
			Buckets: prometheus.ExponentialBuckets(0.05, 3, 10)}, []string{"kind", "outcome"}),
		drift: with.NewCounterVec(prometheus.CounterOpts{Name: "dunnage_drift_total", Help: "Times that a watch has reported an edit or a deletion."},
			[]string{"kind"}),
	}
}

func (m *metrics) ran(k key, outcome plan.Outcome, started time.Time) {
	m.duration.WithLabelValues(k.kind, string(outcome)).Observe(time.Since(started).Seconds())
}

func (m *metrics) stands(k key, reason string) {
	m.forget(k)
	if gauge := m.ready.WithLabelValues(k.kind, k.Namespace, k.Name, reason); reason == v1.ReasonSucceeded {
		gauge.Set(1)
	}
}

func (m *metrics) forget(k key) {
	m.ready.DeletePartialMatch(prometheus.Labels{"kind": k.kind, "namespace": k.Namespace, "name": k.Name})
}
