// Package drift tells when objects cease to be as they were last seen. It
// watches their metadata, and keeps only a short fingerprint of each.
package drift

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"dunnage.dev/dunnage/internal/kube"
)

const (
	// gather lets changes that come together be reported as one.
	gather = 100 * time.Millisecond
	// Past a burst of reports, a watch makes one in each pace, so that a fight with another writer stays slow.
	burst, pace = 10, time.Minute
	// startTime bounds the wait for the first answers.
	startTime = 10 * time.Second
)

const (
	// Absent is the fingerprint of an object that does not exist, or is not selected.
	Absent = ""
	// Unknown differs from every fingerprint, so the object is reported the first time that it is seen in each state.
	Unknown = "?"
)

// Fingerprint reduces an object to what matters about it.
type Fingerprint func(schema.GroupResource, metav1.Object) string

// Targets has the expected fingerprints of the objects that matter, by the selection that finds them.
type Targets map[kube.Selection]map[cache.ObjectName]string

// Add expects a fingerprint of an object.
func (t Targets) Add(s kube.Selection, name, fingerprint string) {
	if t[s] == nil {
		t[s] = map[cache.ObjectName]string{}
	}
	t[s][cache.NewObjectName(s.Namespace, name)] = fingerprint
}

// Watch follows one set of targets at a time.
type Watch struct {
	changed func()
	limiter *rate.Limiter

	mu      sync.Mutex
	targets Targets
	stop    context.CancelFunc
	refused []string
	due     bool
	// reported has the fingerprints that were reported. One that a plan found harmless differs from the expected one for good.
	reported map[object]string
}

type object struct {
	kube.Selection
	cache.ObjectName
}

// New returns a watch that calls changed, from any goroutine, soon after an object changes.
func New(changed func()) *Watch {
	return &Watch{changed: changed, limiter: rate.NewLimiter(rate.Every(pace), burst), reported: map[object]string{}}
}

// Follow replaces the targets, unless they are the same, and follows them until
// the context ends. It returns the resources that may not be watched.
func (w *Watch) Follow(ctx context.Context, client metadata.Interface, targets Targets, fingerprint Fingerprint) []string {
	w.mu.Lock()
	same := w.stop != nil && len(w.refused) == 0 && maps.EqualFunc(w.targets, targets, maps.Equal)
	w.mu.Unlock()
	if same {
		return nil
	}
	w.Stop()
	ctx, stop := context.WithCancel(ctx)
	started := make(chan string, len(targets))
	for selection, expected := range targets {
		f := &feed{Selection: selection, client: client, fingerprint: fingerprint, known: maps.Clone(expected), owner: w}
		go f.run(ctx, started)
	}
	var refused []string
	patience, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	for range targets {
		select {
		case resource := <-started:
			if resource != "" {
				refused = append(refused, resource)
			}
		case <-patience.Done():
		}
	}
	slices.Sort(refused)
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.reported, func(o object, _ string) bool { _, followed := targets[o.Selection][o.ObjectName]; return !followed })
	w.targets, w.stop, w.refused = targets, stop, slices.Compact(refused)
	return w.refused
}

// Stop ends the watches.
func (w *Watch) Stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stop != nil {
		w.stop()
	}
	w.targets, w.stop = nil, nil
}

// Forget makes news again of what has been reported. It is for after the objects were written.
func (w *Watch) Forget() {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.reported)
}

func (w *Watch) report(o object, fingerprint string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if last, ok := w.reported[o]; ok && last == fingerprint {
		return
	}
	if w.reported[o] = fingerprint; w.due {
		return
	}
	w.due = true
	time.AfterFunc(max(gather, w.limiter.Reserve().Delay()), func() {
		w.mu.Lock()
		w.due = false
		w.mu.Unlock()
		w.changed()
	})
}
