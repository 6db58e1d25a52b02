package live

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// discoveryLag is how long discovery may lag behind a change to a CRD or an APIService. The change is reported again after it.
const discoveryLag = 1500 * time.Millisecond

// Limits bound what a Hub asks of the cluster, and what it keeps.
type Limits struct {
	// Watches is the most that are open at once.
	Watches int
	// Poll is the longest that Wait blocks, so that topics which cannot be watched are still read again.
	// A watch ends when nobody has wanted it for twice as long.
	Poll time.Duration
	// Bytes is about the most memory that cached results take. Zero means no limit.
	Bytes int
}

// Hub runs one watch for each topic, however many pages want it. It watches only
// metadata, and keeps nothing but the time of the last change.
type Hub struct {
	ctx    context.Context
	client metadata.Interface
	limits Limits

	mu      sync.Mutex
	watches map[Topic]*watch
	results map[resultKey]*result
	// wake is closed and replaced at every change.
	wake chan struct{}
}

type watch struct {
	idle    *time.Timer
	open    bool
	changed time.Time
}

// NewHub returns a Hub whose watches end with the context.
func NewHub(ctx context.Context, client metadata.Interface, limits Limits) *Hub {
	return &Hub{
		ctx: ctx, client: client, limits: limits,
		watches: map[Topic]*watch{}, results: map[resultKey]*result{}, wake: make(chan struct{}),
	}
}

// Want starts or prolongs the watches of an interest, as far as the limit allows.
func (h *Hub) Want(i *Interest) {
	topics, _ := i.contents()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, topic := range topics {
		if w := h.watches[topic]; w != nil {
			w.idle.Reset(2 * h.limits.Poll)
		} else if len(h.watches) < h.limits.Watches {
			ctx, stop := context.WithCancel(h.ctx)
			h.watches[topic] = &watch{idle: time.AfterFunc(2*h.limits.Poll, stop)}
			go h.runWatch(ctx, topic, h.watches[topic])
		}
	}
}

// Wait returns once what was read for an interest may have changed, or the context has ended.
func (h *Hub) Wait(ctx context.Context, i *Interest) {
	h.Want(i)
	topics, due := i.contents()
	longest := h.limits.Poll
	if !due.IsZero() {
		longest = min(longest, time.Until(due))
	}
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	for ctx.Err() == nil {
		h.mu.Lock()
		wake := h.wake
		changed := slices.ContainsFunc(topics, func(t Topic) bool { return h.watches[t] != nil && !h.watches[t].changed.Before(i.began) })
		h.mu.Unlock()
		if changed {
			return
		}
		select {
		case <-wake:
		case <-ctx.Done():
		}
	}
}

// runWatch watches a topic until the context ends, and restarts the watch whenever it breaks.
func (h *Hub) runWatch(ctx context.Context, topic Topic, w *watch) {
	backoff := kube.Backoff{First: time.Second, Max: time.Minute}
	for attempt := 0; ctx.Err() == nil; attempt++ {
		began := time.Now()
		h.watchOnce(ctx, topic, w)
		if time.Since(began) > backoff.Max {
			attempt = 0 // The watch was healthy, and has simply ended.
		}
		_ = backoff.Wait(ctx, attempt) // It fails only when the context ends, which ends the loop.
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.watches, topic)
	h.sweep()
}

// watchOnce makes one watch request. Its start counts as a change, since anything may have happened before it.
// Errors are dropped: the page's own reads of the topic fail in the same way, and report it.
func (h *Hub) watchOnce(ctx context.Context, topic Topic, w *watch) {
	client := h.client.Resource(topic.Resource).Namespace(topic.Namespace)
	list, err := client.List(ctx, metav1.ListOptions{FieldSelector: topic.Fields, Limit: 1})
	if err != nil {
		return
	}
	options := metav1.ListOptions{LabelSelector: topic.Labels, FieldSelector: topic.Fields, ResourceVersion: list.ResourceVersion}
	stream, err := client.Watch(ctx, options)
	if err != nil {
		return
	}
	defer stream.Stop()
	defer h.update(func() { w.open, w.changed = false, time.Now() }) // The cluster may have gone, and the pages should say so.
	touch := func() { h.update(func() { w.changed = time.Now() }) }
	h.update(func() { w.open, w.changed = true, time.Now() })
	for event := range stream.ResultChan() {
		if event.Type == kwatch.Error {
			return
		}
		touch()
		if topic.Resource.Group == meta.Extensions || topic.Resource.Group == meta.Aggregation {
			time.AfterFunc(discoveryLag, touch)
		}
	}
}

func (h *Hub) update(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
	close(h.wake)
	h.wake = make(chan struct{})
}
