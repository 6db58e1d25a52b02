// Package queue is the work queue behind the sandbox's own small controllers.
package queue

import (
	"context"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const longestDelay = 3 * time.Second

// Queue calls a function for each key that is added, until it succeeds.
type Queue struct {
	workqueue.TypedRateLimitingInterface[string]
	sync func(ctx context.Context, key string) error
}

// New returns a Queue whose first retry comes after delay.
func New(delay time.Duration, sync func(ctx context.Context, key string) error) *Queue {
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[string](delay, longestDelay)
	return &Queue{workqueue.NewTypedRateLimitingQueue(limiter), sync}
}

// Watch adds the key of every object that the informer sees change.
func (q *Queue) Watch(informer cache.SharedInformer) error {
	return OnChange(informer, func(name cache.ObjectName) { q.Add(name.String()) })
}

// Run processes keys until the context ends.
func (q *Queue) Run(ctx context.Context, workers int) {
	for range workers {
		go q.work(ctx)
	}
	<-ctx.Done()
	q.ShutDown()
}

func (q *Queue) work(ctx context.Context) {
	for {
		key, closed := q.Get()
		if closed {
			return
		}
		if q.sync(ctx, key) == nil {
			q.Forget(key)
		} else {
			q.AddRateLimited(key)
		}
		q.Done(key)
	}
}

// OnChange calls changed for every object that is added, updated or deleted.
func OnChange(informer cache.SharedInformer, changed func(cache.ObjectName)) error {
	notify := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			changed(name)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    notify,
		UpdateFunc: func(_, object any) { notify(object) },
		DeleteFunc: notify,
	})
	return err
}

// Poke signals on a channel with a buffer of one, unless a signal is waiting there.
func Poke(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
