// Package reconciler keeps releases as the objects that stand for them say, whatever
// their kind. It decides when to run, and as whom; the library decides what a run does.
//
// Each object has a worker of its own, so that a slow release holds up no other,
// and a change to the object can interrupt its run.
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
	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/controller/turns"
)

// Options are the settings of a Loop.
type Options struct {
	Sources *origin.Loader
	// Namespace is the controller's own.
	Namespace string
	// Shard is the value of v1.ShardLabel on the objects to serve. Empty means those without it.
	Shard string
	// Concurrency is how many releases are worked on at once in each of two lanes, those that wait apart.
	Concurrency int
	Metrics     prometheus.Registerer
}

// Loop serves the kinds that are registered with it.
type Loop struct {
	sources    *origin.Loader
	namespace  string
	shard      string
	mgr        manager.Manager
	identities *identities
	events     events.EventRecorder
	metrics    *metrics
	// A change or drift takes the urgent lane, and so does not queue behind the checks after a restart.
	urgent, routine *turns.Places
	// bundles bounds the weight of the tenants' bundles that are in memory, those of runs that only wait included.
	bundles *turns.Budget

	mu      sync.Mutex
	workers map[key]*worker
	running sync.WaitGroup
	stopped bool
}

type key struct {
	kind string
	types.NamespacedName
}

// New adds a loop to a manager.
func New(mgr manager.Manager, opts Options) (*Loop, error) {
	identities, err := newIdentities(mgr.GetConfig())
	if err != nil {
		return nil, err
	}
	l := &Loop{
		sources: opts.Sources, shard: opts.Shard, mgr: mgr, identities: identities, events: mgr.GetEventRecorder("dunnage"), metrics: newMetrics(opts.Metrics),
		urgent: turns.New(opts.Concurrency), routine: turns.New(opts.Concurrency), workers: map[key]*worker{},
		namespace: opts.Namespace, bundles: turns.NewBudget(2*origin.MaxWeight, lightBundle),
	}
	return l, mgr.Add(manager.RunnableFunc(l.drain))
}

// drain keeps the manager, and so its lead, until each run has recorded that it was interrupted.
func (l *Loop) drain(ctx context.Context) error {
	<-ctx.Done()
	l.mu.Lock()
	l.stopped = true
	for _, w := range l.workers {
		w.end()
	}
	l.mu.Unlock()
	l.running.Wait()
	return nil
}

// served is one registered kind.
type served struct {
	*Loop
	Kind
	gvk   schema.GroupVersionKind
	empty client.Object
}

// Register serves the kind of an empty object, typed or unstructured.
func (l *Loop) Register(empty client.Object, kind Kind) error {
	gvk, err := apiutil.GVKForObject(empty, l.mgr.GetScheme())
	if err != nil {
		return err
	}
	s := &served{Loop: l, Kind: kind, gvk: gvk, empty: empty}
	b := builder.ControllerManagedBy(l.mgr).Named(strings.ToLower(gvk.Kind)).For(s.object())
	if relater, ok := kind.(Relater); ok {
		b = b.Watches(s.object(), handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []reconcile.Request {
			s.nudge(relater.Related(ctx, object))
			return nil
		}))
	}
	return b.Complete(s)
}

func (s *served) object() client.Object { return s.empty.DeepCopyObject().(client.Object) }

func (s *served) nudge(names []types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		if w := s.workers[key{s.gvk.Kind, name}]; w != nil {
			w.wake(relatedChanged)
		}
	}
}

// Reconcile starts, tells or ends an object's worker. It never waits for one.
func (s *served) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object := s.object()
	err := s.mgr.GetCache().Get(ctx, request.NamespacedName, object)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	k := key{s.gvk.Kind, request.NamespacedName}
	w := s.workers[k]
	wanted := err == nil && s.serves(object) && !s.stopped
	if w != nil && (!wanted || w.uid != object.GetUID()) {
		w.end()
		delete(s.workers, k)
		s.metrics.forget(k)
		w = nil
	}
	if w != nil {
		w.tell(versionOf(object))
	} else if wanted {
		w = newWorker(context.WithoutCancel(ctx), s, k, object)
		s.workers[k] = w
		s.running.Go(w.run)
	}
	return reconcile.Result{}, nil
}

func (s *served) serves(object client.Object) bool {
	chooser, chooses := s.Kind.(Chooser)
	return object.GetLabels()[v1.ShardLabel] == s.shard && (!chooses || chooser.Serves(object))
}

// versionOf changes whenever an object asks for something else.
func versionOf(object client.Object) string {
	return fmt.Sprint(object.GetGeneration(), object.GetDeletionTimestamp() != nil, " ", object.GetAnnotations()[v1.ReconcileAnnotation])
}
