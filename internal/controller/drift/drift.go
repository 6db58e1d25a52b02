// Package drift reports when objects differ from how they were last seen. It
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
	// debounce lets changes that happen together be reported as one.
	debounce = 100 * time.Millisecond
	// After reportBurst reports, a Watch makes only one per reportInterval, so that a fight with another controller stays slow.
	reportBurst, reportInterval = 10, time.Minute
	// startTimeout limits how long Follow waits for the watches to start.
	startTimeout = 10 * time.Second
)

const (
	// Absent is the fingerprint of an object that does not exist, or is not selected.
	Absent = ""
	// Unknown differs from every fingerprint. An object that is expected to be Unknown is reported once for each state that it is seen in.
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

	mu        sync.Mutex
	targets   Targets
	stop      context.CancelFunc
	forbidden []string
	scheduled bool
	// reported has the last fingerprint that was reported for each object. After an edit that needs no
	// correction, an object keeps differing from its expected fingerprint, and must not be reported again.
	reported map[object]string
}

type object struct {
	kube.Selection
	cache.ObjectName
}

// New returns a watch that calls changed, from any goroutine, soon after an object changes.
func New(changed func()) *Watch {
	return &Watch{changed: changed, limiter: rate.NewLimiter(rate.Every(reportInterval), reportBurst), reported: map[object]string{}}
}

// Follow watches the targets until the context ends, in place of any earlier targets. If the
// targets are the same as before, it does nothing. It returns the resources for which watching is Forbidden.
func (w *Watch) Follow(ctx context.Context, client metadata.Interface, targets Targets, fingerprint Fingerprint) []string {
	w.mu.Lock()
	same := w.stop != nil && len(w.forbidden) == 0 && maps.EqualFunc(w.targets, targets, maps.Equal)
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
	var forbidden []string
	starting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for range targets {
		select {
		case resource := <-started:
			if resource != "" {
				forbidden = append(forbidden, resource)
			}
		case <-starting.Done():
		}
	}
	slices.Sort(forbidden)
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.reported, func(o object, _ string) bool {
		_, followed := targets[o.Selection][o.ObjectName]
		return !followed
	})
	w.targets, w.stop, w.forbidden = targets, stop, slices.Compact(forbidden)
	return w.forbidden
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

// Forget clears the memory of what was reported, so that the same change is reported again. Call it after the objects were rewritten.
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
	w.reported[o] = fingerprint
	if w.scheduled {
		return
	}
	w.scheduled = true
	time.AfterFunc(max(debounce, w.limiter.Reserve().Delay()), func() {
		w.mu.Lock()
		w.scheduled = false
		w.mu.Unlock()
		w.changed()
	})
}
