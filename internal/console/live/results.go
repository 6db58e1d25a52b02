package live

import (
	"context"
	"maps"
	"slices"
	"time"
)

const (
	// maxAge bounds what no watch shows, such as a change of the caller's rights.
	maxAge = time.Minute
	// A costly read that took longer than slow rests for restFactor times as long.
	slow       = time.Second
	restFactor = 10
)

type result struct {
	value  any
	topics []Topic
	began  time.Time
	// rests is the time until which it is used even if it has changed.
	rests time.Time
}

// Shared returns the last result under a key for as long as watches show that
// nothing under it has changed, and otherwise reads. Callers must not change the result.
func Shared[T any](ctx context.Context, h *Hub, key any, read func(context.Context) (T, error)) (T, error) {
	return shared(ctx, h, key, 0, read)
}

// Costly is Shared for a scan of a whole kind, which a large and busy one must not keep going without pause.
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
	return len(r.topics) > 0 && time.Since(r.began) < maxAge && !slices.ContainsFunc(r.topics, func(t Topic) bool {
		w := h.watches[t]
		return w == nil || !w.open || !w.changed.Before(r.began)
	})
}

func (h *Hub) usable(r *result) bool { return h.current(r) || time.Now().Before(r.rests) }

func (h *Hub) sweep() {
	maps.DeleteFunc(h.results, func(_ any, r *result) bool { return !h.usable(r) })
}
