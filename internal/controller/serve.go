package controller

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

// serve adds the servers for the probes and the metrics. They answer even while this replica is not the leader.
func serve(mgr manager.Manager, opts Options, registry *prometheus.Registry) error {
	health, metrics := http.NewServeMux(), http.NewServeMux()
	health.Handle("GET /healthz", healthz.CheckHandler{Checker: healthz.Ping})
	health.Handle("GET /readyz", healthz.CheckHandler{Checker: func(r *http.Request) error {
		ctx, cancel := context.WithTimeout(r.Context(), 500*time.Millisecond)
		defer cancel()
		if !mgr.GetCache().WaitForCacheSync(ctx) {
			return errors.New("the cache of Releases has not synced")
		}
		return nil
	}})
	metrics.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{ctrlmetrics.Registry, registry}, promhttp.HandlerOpts{}))
	add := func(name string, listener net.Listener, handler http.Handler) error {
		if listener == nil {
			return nil
		}
		server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
		return mgr.Add(&manager.Server{Name: name, Listener: listener, Server: server})
	}
	return errors.Join(add("health", opts.Health, health), add("metrics", opts.Metrics, metrics))
}
