package stream

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// WriteWidth is how many objects of one stream are written at once. It is below kube.Width,
// since several CRDs may be worked on at the same time and each write may call webhooks.
const WriteWidth = 16

// Workers runs the tasks of one FanOut.
type Workers struct {
	group  errgroup.Group
	cancel context.CancelCauseFunc
}

// FanOut calls produce, which starts a task for each object of a stream, and waits for those tasks. At most
// width run at once. The first that fails cancels the context that produce was given, and its error is returned.
func FanOut(ctx context.Context, width int, produce func(context.Context, *Workers) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	workers := &Workers{cancel: cancel}
	workers.group.SetLimit(width)
	err := produce(ctx, workers)
	if !workers.Drain() || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Go starts a task, once there is room for it.
func (w *Workers) Go(task func() error) {
	w.group.Go(func() error {
		err := task()
		if err != nil {
			w.cancel(err)
		}
		return err
	})
}

// Drain waits for the tasks that have been started, and reports whether all succeeded.
func (w *Workers) Drain() bool { return w.group.Wait() == nil }
