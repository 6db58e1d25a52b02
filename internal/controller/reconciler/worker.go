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

// cause is a set of reasons for a pass.
type cause uint8

const (
	timeIsUp cause = 1 << iota
	specChanged
	inputChanged
	loginChanged
	blockerChanged // An object that a refusal named.
	relatedChanged
	drifted
)

// worker keeps one release, in passes that never overlap.
type worker struct {
	*served
	key key
	uid types.UID
	// life ends when the object goes, moves to another shard, or the controller stops.
	life context.Context
	end  context.CancelFunc

	objects, inputs, logins, blockers *drift.Watch
	memory
	// secrets knows the values of the Secrets among the inputs, as they were last read. It is nil until there are any.
	secrets *redact.Redactor
	// weight is that of the bundle that was last loaded. A repair or a removal reads as much from the record.
	weight int64

	woken chan struct{}
	mu    sync.Mutex
	// causes have come since the pass under way began. One among interruptedBy cancels it.
	causes, interruptedBy cause
	interrupt             context.CancelFunc
	// told is the object's version in the cache, and working the one that a pass last read.
	told, working string
}

// memory is what one pass leaves to the next. Losing it costs a load and a plan.
type memory struct {
	last State
	// due is the time of the next pass that reads the sources; zero for never.
	due time.Time
	// retries counts the passes in a row that met a trouble which may pass.
	retries int
	held    bool
	applied *applied
}

func newWorker(ctx context.Context, s *served, k key, object client.Object) *worker {
	w := &worker{served: s, key: k, uid: object.GetUID(), woken: make(chan struct{}, 1), told: versionOf(object)}
	w.life, w.end = context.WithCancel(ctx)
	watch := func(c cause) *drift.Watch { return drift.New(func() { w.wake(c) }) }
	w.objects, w.inputs, w.logins, w.blockers = watch(drifted), watch(inputChanged), watch(loginChanged), watch(blockerChanged)
	w.wake(timeIsUp)
	return w
}

func (w *worker) tell(version string) {
	w.mu.Lock()
	news := version != w.told && version != w.working
	w.told = version
	w.mu.Unlock()
	if news {
		w.wake(specChanged)
	}
}

func (w *worker) wake(c cause) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.causes |= c; w.causes&w.interruptedBy != 0 {
		w.interrupt()
	}
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// yieldToDrift lets drift interrupt a pass that has nothing to write, and only waits.
func (w *worker) yieldToDrift() {
	w.mu.Lock()
	w.interruptedBy |= drifted
	w.mu.Unlock()
	w.wake(0)
}

func (w *worker) run() {
	for {
		var timer <-chan time.Time
		if !w.due.IsZero() {
			timer = time.After(time.Until(w.due))
		}
		select {
		case <-w.life.Done():
			return
		case <-timer:
			w.wake(timeIsUp)
		case <-w.woken:
			w.answer()
		}
	}
}

func (w *worker) answer() {
	ctx, cancel := context.WithCancel(w.life)
	defer cancel()
	w.mu.Lock()
	causes := w.causes
	w.causes, w.interruptedBy, w.interrupt = 0, specChanged|inputChanged, cancel
	w.mu.Unlock()
	if !w.held {
		causes &^= relatedChanged
	}
	if causes&drifted != 0 {
		w.metrics.drift.WithLabelValues(w.key.kind).Inc()
	}
	if causes != 0 && ctx.Err() == nil {
		(&pass{worker: w, causes: causes}).do(ctx)
	}
	if ctx.Err() != nil && causes&^drifted != 0 {
		w.wake(timeIsUp) // What an interrupted pass was to look at, the next one must.
	}
}

func (w *worker) stopWatching() {
	for _, watch := range []*drift.Watch{w.objects, w.inputs, w.logins, w.blockers} {
		watch.Stop()
	}
}
