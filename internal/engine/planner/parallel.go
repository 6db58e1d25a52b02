package planner

import (
	"runtime"

	"golang.org/x/sync/errgroup"
)

// inParallel returns the result of fn for each item. Only as many run at once as there are processors, which bounds their memory.
func inParallel[I, T any](items []I, fn func(I) T) []T {
	results := make([]T, len(items))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, item := range items {
		group.Go(func() error {
			results[i] = fn(item)
			return nil
		})
	}
	_ = group.Wait() // None fails.
	return results
}
