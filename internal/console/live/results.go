package live

import (
	"context"
	"maps"
	"slices"
	"time"

	"dunnage.dev/dunnage/internal/kube"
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
	// bytes is its footprint, if the hub has a limit on that.
	bytes int
}

type resultKey struct {
	partition string
	key       any
}

type partitionKey struct{}

// Partition returns a context whose results are cached apart from those of other partitions.
// It is for a setting on which any result may depend.
func Partition(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, partitionKey{}, name)
}

func keyIn(ctx context.Context, key any) resultKey {
	partition, _ := ctx.Value(partitionKey{}).(string)
	return resultKey{partition, key}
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

// Periodic caches the result of read for a period, or longer if it was slow, and watches nothing.
// It is for a result that no watch could keep current, or that depends on too much to be read again at each change.
func Periodic[T any](ctx context.Context, h *Hub, key any, period time.Duration, read func(context.Context) (T, error)) (T, error) {
	h.mu.Lock()
	last := h.results[keyIn(ctx, key)]
	h.mu.Unlock()
	if last != nil && time.Now().Before(last.rests) {
		return last.value.(T), nil
	}
	unwatched, interest := Record(ctx)
	value, err := read(unwatched)
	if err == nil && ctx.Err() == nil {
		rest := max(period, restFactor*time.Since(interest.began))
		h.keep(keyIn(ctx, key), &result{value: value, began: interest.began, rests: time.Now().Add(rest)})
	}
	return value, err
}

func shared[T any](ctx context.Context, h *Hub, key any, rest time.Duration, read func(context.Context) (T, error)) (T, error) {
	h.mu.Lock()
	last := h.results[keyIn(ctx, key)]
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
		}
		h.keep(keyIn(ctx, key), r)
	}
	return value, err
}

// keep caches a result that is still usable. If the results then take too much memory, the oldest are dropped.
func (h *Hub) keep(key resultKey, r *result) {
	if h.limits.Bytes > 0 {
		r.bytes = footprint(r.value) + footprint(r.topics) + footprint(key)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.usable(r) || r.bytes > h.limits.Bytes {
		return
	}
	h.results[key] = r
	if !r.rests.IsZero() {
		h.sweepAt(r.rests)
	}
	excess := -h.limits.Bytes
	for _, kept := range h.results {
		excess += kept.bytes
	}
	for excess > 0 {
		byAge := func(a, b resultKey) int { return h.results[a].began.Compare(h.results[b].began) }
		oldest := slices.MinFunc(slices.Collect(maps.Keys(h.results)), byAge)
		excess -= h.results[oldest].bytes
		delete(h.results, oldest)
	}
}

// sweepAt drops the results that are no longer usable at a time. The timer does not keep the hub in memory after its context has ended.
func (h *Hub) sweepAt(when time.Time) {
	go func() {
		if kube.Sleep(h.ctx, time.Until(when)) == nil {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.sweep()
		}
	}()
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
	maps.DeleteFunc(h.results, func(_ resultKey, r *result) bool { return !h.usable(r) })
}
