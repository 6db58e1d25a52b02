// Package reconciler makes each release match the object that describes it. It decides when
// to run, and with which identity. The dunnage library decides what a run does.
//
// A run can wait for minutes, and a new spec must be able to interrupt it. controller-runtime's work queue
// allows neither: it has a fixed number of workers, and never hands out a key that is being processed.
// So Reconcile only starts, notifies or stops a goroutine for each object:
//
//	Reconcile       reconciler.go      called by controller-runtime; never blocks
//	worker          worker.go          one for each object; collects triggers, and has the requeue timer
//	reconciliation  reconciliation.go  does what Reconcile does in other controllers: reads the object,
//	                                   calls sync (sync.go) or remove (remove.go), and writes the status
package reconciler

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/controller/fairshare"
	"dunnage.dev/dunnage/internal/controller/origin"
)

// Options are the settings of a Reconciler.
type Options struct {
	Sources *origin.Loader
	// Namespace is the controller's own namespace.
	Namespace string
	// Shard is the value of v1.ShardLabel on the objects to reconcile. Empty selects the objects without that label.
	Shard string
	// Concurrency is how many releases each of the two lanes works on at once. A release that only waits does not count.
	Concurrency int
	Metrics     prometheus.Registerer
}

// Reconciler reconciles the objects of the kinds that are registered with it.
type Reconciler struct {
	sources      *origin.Loader
	ownNamespace string
	shard        string
	manager      manager.Manager
	identities   *identities
	events       events.EventRecorder
	metrics      *metrics
	// Changes and drift use the urgent lane, so that they do not queue behind periodic checks, such as those after a restart.
	urgent, routine *fairshare.Slots
	// bundleMemory limits the total size of the tenants' bundles in memory, including those of runs that only wait.
	bundleMemory *fairshare.Budget

	mu      sync.Mutex
	workers map[key]*worker
	running sync.WaitGroup
	stopped bool
}

// key identifies an object among all registered kinds.
type key struct {
	kind string
	types.NamespacedName
}

// New adds a Reconciler to a manager.
func New(mgr manager.Manager, opts Options) (*Reconciler, error) {
	identities, err := newIdentities(mgr.GetConfig())
	if err != nil {
		return nil, err
	}
	r := &Reconciler{
		sources:      opts.Sources,
		ownNamespace: opts.Namespace,
		shard:        opts.Shard,
		manager:      mgr,
		identities:   identities,
		events:       mgr.GetEventRecorder("dunnage"),
		metrics:      newMetrics(opts.Metrics),
		urgent:       fairshare.NewSlots(opts.Concurrency),
		routine:      fairshare.NewSlots(opts.Concurrency),
		bundleMemory: fairshare.NewBudget(2*origin.MaxWeight, smallBundle),
		workers:      map[key]*worker{},
	}
	return r, mgr.Add(manager.RunnableFunc(r.drainOnShutdown))
}

// drainOnShutdown keeps the manager running, and so keeps the leader's Lease, until each run has recorded that it was interrupted.
func (r *Reconciler) drainOnShutdown(ctx context.Context) error {
	<-ctx.Done()
	r.mu.Lock()
	r.stopped = true
	for _, w := range r.workers {
		w.stop()
	}
	r.mu.Unlock()
	r.running.Wait()
	return nil
}

// kindReconciler is the reconcile.Reconciler of one registered kind.
type kindReconciler struct {
	*Reconciler
	adapter Adapter
	gvk     schema.GroupVersionKind
	empty   client.Object
}

// Register starts reconciling the kind of an empty object, which may be typed or unstructured.
func (r *Reconciler) Register(empty client.Object, adapter Adapter) error {
	gvk, err := apiutil.GVKForObject(empty, r.manager.GetScheme())
	if err != nil {
		return err
	}
	k := &kindReconciler{Reconciler: r, adapter: adapter, gvk: gvk, empty: empty}
	controller := builder.ControllerManagedBy(r.manager).Named(strings.ToLower(gvk.Kind)).For(k.newObject())
	if mapper, ok := adapter.(Mapper); ok {
		wakeRelated := func(ctx context.Context, object client.Object) []reconcile.Request {
			k.wakeRelated(mapper.Related(ctx, object))
			return nil
		}
		controller = controller.Watches(k.newObject(), handler.EnqueueRequestsFromMapFunc(wakeRelated))
	}
	return controller.Complete(k)
}

func (k *kindReconciler) newObject() client.Object { return copyOf(k.empty) }

func (k *kindReconciler) wakeRelated(names []types.NamespacedName) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, name := range names {
		if w := k.workers[key{k.gvk.Kind, name}]; w != nil {
			w.wake(relatedChanged)
		}
	}
}

// Reconcile starts, notifies or stops an object's worker. It never waits for the worker.
func (k *kindReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object := k.newObject()
	err := k.manager.GetCache().Get(ctx, request.NamespacedName, object)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	id := key{k.gvk.Kind, request.NamespacedName}
	needsWorker := err == nil && k.handles(object) && !k.stopped
	if w := k.workers[id]; w != nil {
		if needsWorker && w.uid == object.GetUID() {
			w.notify(specVersion(object))
			return reconcile.Result{}, nil
		}
		w.stop()
		delete(k.workers, id)
		k.metrics.forget(id)
	}
	if needsWorker {
		w := newWorker(context.WithoutCancel(ctx), k, id, object)
		k.workers[id] = w
		k.running.Go(w.run)
	}
	return reconcile.Result{}, nil
}

func (k *kindReconciler) handles(object client.Object) bool {
	if object.GetLabels()[v1.ShardLabel] != k.shard {
		return false
	}
	filter, filters := k.adapter.(Filter)
	return !filters || filter.Handles(object)
}

// specVersion is like metadata.generation, but also changes when the object is deleted or its reconcile annotation changes.
func specVersion(object client.Object) string {
	return fmt.Sprint(object.GetGeneration(), object.GetDeletionTimestamp() != nil, " ", object.GetAnnotations()[v1.ReconcileAnnotation])
}
