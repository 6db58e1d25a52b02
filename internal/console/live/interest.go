// Package live finds out when something that was read from a cluster has
// changed. Reads note their topics in the context, and a Hub watches those.
package live

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"dunnage.dev/dunnage/internal/kube"
)

// Topic is a set of objects whose change may change a result.
type Topic = kube.Selection

// retry is how soon a read that failed is made again.
const retry = 5 * time.Second

// Interest is the set of topics that one result depends on.
type Interest struct {
	began time.Time

	mu     sync.Mutex
	topics map[Topic]bool
	// due, if set, is when the result is to be read again even if no topic changes.
	due time.Time
}

type interestKey struct{}

// Record returns a context whose reads add to a new Interest.
func Record(ctx context.Context) (context.Context, *Interest) {
	i := &Interest{began: time.Now(), topics: map[Topic]bool{}}
	return context.WithValue(ctx, interestKey{}, i), i
}

// Note adds topics to the context's Interest, if it has one.
func Note(ctx context.Context, topics ...Topic) { note(ctx, time.Time{}, topics) }

// Doubt makes the result expire soon. It is for a result that can change without any watched object changing, such as a failed read.
func Doubt(ctx context.Context) { note(ctx, time.Now().Add(retry), nil) }

func note(ctx context.Context, due time.Time, topics []Topic) {
	i, ok := ctx.Value(interestKey{}).(*Interest)
	if !ok {
		return
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, topic := range topics {
		i.topics[topic] = true
	}
	if due.IsZero() {
		return
	}
	if i.due.IsZero() || due.Before(i.due) {
		i.due = due
	}
}

func (i *Interest) contents() ([]Topic, time.Time) {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Collect(maps.Keys(i.topics)), i.due
}
