package reconciler

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"dunnage.dev/dunnage/internal/controller/drift"
	"dunnage.dev/dunnage/internal/object/redact"
)

// triggers is a set of reasons to reconcile.
type triggers uint8

const (
	timerFired         triggers = 1 << iota // The interval or a retry delay has passed.
	specChanged                             // The object's specVersion has changed.
	inputChanged                            // One of Spec.Inputs has changed.
	credentialsChanged                      // One of Spec.Credentials has changed.
	blockerChanged                          // An object that was named by a refusal has changed.
	relatedChanged                          // An object that Spec.Precondition depends on has changed.
	drifted                                 // One of the release's live objects was edited or deleted.
)

func (t triggers) has(oneOf triggers) bool { return t&oneOf != 0 }

// worker reconciles one object. Its reconciliations never overlap.
type worker struct {
	*kindReconciler
	key key
	uid types.UID
	// lifetime ends when the object is deleted or moves to another shard, or when the controller stops.
	lifetime context.Context
	stop     context.CancelFunc

	watches watches
	carried
	// secrets redacts the values of the Secrets among the inputs, as they were last read. It is nil until there are any.
	secrets *redact.Redactor
	// bundleWeight is the size of the bundle that was last loaded. A repair or a removal reads about as much from the record.
	bundleWeight int64

	woken chan struct{}

	mu sync.Mutex
	// pending are the triggers that have arrived since the current reconciliation began.
	pending triggers
	// interruptOn are the triggers that cancel the current reconciliation, by calling interrupt.
	interruptOn triggers
	interrupt   context.CancelFunc
	// cachedVersion is the object's specVersion in the cache. readVersion is the one that a reconciliation last read from the API server.
	cachedVersion, readVersion string
}

// watches are the watches that wake a worker. Each raises one trigger.
type watches struct{ objects, inputs, credentials, blockers *drift.Watch }

func (w watches) stopAll() {
	for _, watch := range []*drift.Watch{w.objects, w.inputs, w.credentials, w.blockers} {
		watch.Stop()
	}
}

// carried is what one reconciliation leaves for the next. Losing it, as in a restart, only costs one load and one plan.
type carried struct {
	// lastStatus is the status that was last written, without the remarks in its message.
	lastStatus Status
	// requeueAt is when the sources are next read. Zero means never.
	requeueAt time.Time
	// retries counts the consecutive reconciliations that ended with a transient problem.
	retries int
	// awaitsPrecondition is set when Spec.Precondition stopped the last reconciliation.
	awaitsPrecondition bool
	// applied describes the bundle that the current spec has led to. It is nil until that bundle is in the record.
	applied *bundleInfo
}

func newWorker(ctx context.Context, kind *kindReconciler, id key, object client.Object) *worker {
	w := &worker{kindReconciler: kind, key: id, uid: object.GetUID(), woken: make(chan struct{}, 1), cachedVersion: specVersion(object)}
	w.lifetime, w.stop = context.WithCancel(ctx)
	raise := func(trigger triggers) *drift.Watch { return drift.New(func() { w.wake(trigger) }) }
	w.watches = watches{
		objects:     raise(drifted),
		inputs:      raise(inputChanged),
		credentials: raise(credentialsChanged),
		blockers:    raise(blockerChanged),
	}
	w.wake(timerFired)
	return w
}

// notify wakes the worker if the cache has a specVersion that is new to the worker.
func (w *worker) notify(version string) {
	w.mu.Lock()
	isNew := version != w.cachedVersion && version != w.readVersion
	w.cachedVersion = version
	w.mu.Unlock()
	if isNew {
		w.wake(specChanged)
	}
}

// wake asks for a reconciliation, and cancels the current one if a pending trigger makes it obsolete.
func (w *worker) wake(trigger triggers) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending |= trigger
	if w.pending.has(w.interruptOn) {
		w.interrupt()
	}
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// interruptOnDrift lets drift cancel the current reconciliation. It is for one that has nothing to write, and only waits.
func (w *worker) interruptOnDrift() {
	w.mu.Lock()
	w.interruptOn |= drifted
	w.mu.Unlock()
	w.wake(0) // Drift may be pending already.
}

func (w *worker) run() {
	for {
		var timer <-chan time.Time
		if !w.requeueAt.IsZero() {
			timer = time.After(time.Until(w.requeueAt))
		}
		select {
		case <-w.lifetime.Done():
			return
		case <-timer:
			w.wake(timerFired)
		case <-w.woken:
			w.reconcilePending()
		}
	}
}

// reconcilePending runs one reconciliation for all pending triggers.
func (w *worker) reconcilePending() {
	ctx, cancel := context.WithCancel(w.lifetime)
	defer cancel()
	w.mu.Lock()
	taken := w.pending
	w.pending, w.interruptOn, w.interrupt = 0, specChanged|inputChanged, cancel
	w.mu.Unlock()
	if !w.awaitsPrecondition {
		taken &^= relatedChanged
	}
	if taken.has(drifted) {
		w.metrics.drift.WithLabelValues(w.key.kind).Inc()
	}
	if taken != 0 && ctx.Err() == nil {
		(&reconciliation{worker: w, triggers: taken}).run(ctx)
	}
	if ctx.Err() != nil && taken.has(^drifted) {
		w.wake(timerFired) // This reconciliation was to read the sources and was interrupted, so the next one must read them.
	}
}
