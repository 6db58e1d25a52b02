package kube

import (
	"cmp"
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Map calls fn for each item, Width at a time, and returns the results in the
// items' order. It fails if any call does, or if the context has ended.
func Map[T, R any](ctx context.Context, items []T, fn func(T) (R, error)) ([]R, error) {
	results := make([]R, len(items))
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(Width)
	for i, item := range items {
		group.Go(func() (err error) {
			if failed.Err() == nil {
				results[i], err = fn(item)
			}
			return err
		})
	}
	if err := cmp.Or(group.Wait(), context.Cause(ctx)); err != nil {
		return nil, err
	}
	return results, nil
}

// ForEach is Map with no results.
func ForEach[T any](ctx context.Context, items []T, fn func(T) error) error {
	_, err := Map(ctx, items, func(item T) (struct{}, error) { return struct{}{}, fn(item) })
	return err
}

// Prefetch returns a function that makes a request once, and remembers the answer.
// If the answer is likely to be needed, the request starts now, in the background.
func Prefetch[T any](likely bool, request func() (T, error)) func() (T, error) {
	answer := sync.OnceValues(request)
	if likely {
		go func() { _, _ = answer() }()
	}
	return answer
}
