// Package controller is the Kubernetes controller: it reconciles Releases, and rukpak's BundleDeployments, with the dunnage library.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/controller/reconciler"
	"dunnage.dev/dunnage/internal/controller/release"
	"dunnage.dev/dunnage/internal/controller/rukpak"
)

// The defaults of Options.
const (
	DefaultNamespace   = "dunnage-system"
	DefaultConcurrency = 8
)

// shutdownTimeout must be less than terminationGracePeriodSeconds in deploy/manifests.
const shutdownTimeout = 25 * time.Second

// Options are the settings of the controller.
type Options struct {
	// Namespace contains the leader election's Lease, the records of cluster-scoped objects
	// such as BundleDeployments, and the notices that list what a deleted namespace has left behind.
	Namespace   string
	LeaderElect bool
	// Shard is the value of v1.ShardLabel on the objects to reconcile. Empty selects the objects without that label.
	Shard       string
	Concurrency int
	Sources     origin.Options
	// Health and Metrics are served if they are set.
	Health, Metrics net.Listener
	Log             logr.Logger
}

// Run reconciles until the context ends or the leader election is lost.
func Run(ctx context.Context, config *rest.Config, opts Options) error {
	opts.Namespace = cmp.Or(opts.Namespace, DefaultNamespace)
	sources, err := origin.New(opts.Sources)
	if err != nil {
		return err
	}
	mgr, err := newManager(config, opts)
	if err != nil {
		return err
	}
	_, err = mgr.GetRESTMapper().RESTMapping(schema.GroupKind{Group: v1.Group, Kind: "Release"}, v1.Version)
	if apimeta.IsNoMatchError(err) {
		return errors.New("the cluster does not serve the kind Release\nInstall its CRD, which is in deploy/crds")
	}
	if err != nil {
		return fmt.Errorf("read the cluster's kinds: %w", err)
	}
	registry := prometheus.NewRegistry()
	releases, err := reconciler.New(mgr, reconciler.Options{
		Sources: sources, Namespace: opts.Namespace, Shard: opts.Shard,
		Concurrency: cmp.Or(opts.Concurrency, DefaultConcurrency), Metrics: registry,
	})
	if err != nil {
		return err
	}
	err = errors.Join(release.Register(ctx, mgr, releases), rukpak.Register(mgr, releases, opts.Namespace), serve(mgr, opts, registry))
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newManager(config *rest.Config, opts Options) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(v1.AddToScheme(scheme), corev1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.QPS, config.Timeout = -1, 0
	lease := "dunnage-controller"
	if opts.Shard != "" {
		lease += "." + opts.Shard
	}
	return manager.New(config, manager.Options{
		Scheme: scheme, Logger: opts.Log,
		// Every shard caches all Releases, because a dependency may belong to another shard.
		Cache:  cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Client: client.Options{FieldOwner: "dunnage-controller", Log: opts.Log},
		// controller-runtime requires controller names to be unique in the process, and a process may call Run again.
		Controller: ctrlconfig.Controller{SkipNameValidation: new(true)},
		Metrics:    metricsserver.Options{BindAddress: "0"},

		LeaderElection: opts.LeaderElect, LeaderElectionNamespace: opts.Namespace, LeaderElectionID: lease,
		LeaderElectionReleaseOnCancel: true,
		GracefulShutdownTimeout:       new(shutdownTimeout),
	})
}
