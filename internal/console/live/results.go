package live

import (
	"context"
	"maps"
	"slices"
	"time"
)

const (
	// maxAge limits how long a result is cached. No watch reports some changes, such as one to the user's permissions.
	maxAge = time.Minute
	// If a Costly read took longer than slow, it is not repeated for restFactor times as long as it took.
	slow       = time.Second
	restFactor = 10
)

type result struct {
	value  any
	topics []Topic
	began  time.Time
	// rests is the time until which the result is used even if its topics have changed.
	rests time.Time
}

// Shared caches the result of read under a key, for as long as the watches show
// that none of its topics has changed. Callers must not modify the result.
func Shared[T any](ctx context.Context, h *Hub, key any, read func(context.Context) (T, error)) (T, error) {
	return shared(ctx, h, key, 0, read)
}

// Costly is like Shared, for a scan of a whole kind. It pauses after a slow scan, so that a large and busy kind is not scanned nonstop.
func Costly[T any](ctx context.Context, h *Hub, key any, read func(context.Context) (T, error)) (T, error) {
	return shared(ctx, h, key, restFactor, read)
}

func shared[T any](ctx context.Context, h *Hub, key any, rest time.Duration, read func(context.Context) (T, error)) (T, error) {
	h.mu.Lock()
	last := h.results[key]
	current := last != nil && h.current(last)
	h.mu.Unlock()
	switch {
	case current:
		Note(ctx, last.topics...)
		return last.value.(T), nil
	case last != nil && time.Now().Before(last.rests):
		note(ctx, last.rests, last.topics)
		return last.value.(T), nil
	}
	inner, interest := Record(ctx)
	value, err := read(inner)
	topics, due := interest.contents()
	note(ctx, due, topics)
	if err == nil && due.IsZero() && ctx.Err() == nil {
		r := &result{value: value, topics: topics, began: interest.began}
		if took := time.Since(r.began); took > slow && rest > 0 {
			r.rests = time.Now().Add(rest * took)
			time.AfterFunc(rest*took, func() { h.update(h.sweep) })
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.usable(r) {
			h.results[key] = r
		}
	}
	return value, err
}

func (h *Hub) current(r *result) bool {
	mayHaveChanged := func(t Topic) bool {
		w := h.watches[t]
		return w == nil || !w.open || !w.changed.Before(r.began)
	}
	return len(r.topics) > 0 && time.Since(r.began) < maxAge && !slices.ContainsFunc(r.topics, mayHaveChanged)
}

func (h *Hub) usable(r *result) bool { return h.current(r) || time.Now().Before(r.rests) }

func (h *Hub) sweep() {
	maps.DeleteFunc(h.results, func(_ any, r *result) bool { return !h.usable(r) })
}
