// Package loop is the work queue behind the sandbox's own small controllers.
package loop

import (
	"context"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const longestDelay = 3 * time.Second

// Loop calls a function for each key that is added, until it succeeds.
type Loop struct {
	workqueue.TypedRateLimitingInterface[string]
	sync func(ctx context.Context, key string) error
}

// New returns a Loop whose first retry comes after delay.
func New(delay time.Duration, sync func(ctx context.Context, key string) error) *Loop {
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[string](delay, longestDelay)
	return &Loop{workqueue.NewTypedRateLimitingQueue(limiter), sync}
}

// Watch adds the key of every object that the informer sees change.
func (l *Loop) Watch(informer cache.SharedInformer) error {
	return OnChange(informer, func(name cache.ObjectName) { l.Add(name.String()) })
}

// Run works until the context ends.
func (l *Loop) Run(ctx context.Context, workers int) {
	for range workers {
		go l.work(ctx)
	}
	<-ctx.Done()
	l.ShutDown()
}

func (l *Loop) work(ctx context.Context) {
	for {
		key, closed := l.Get()
		if closed {
			return
		}
		if l.sync(ctx, key) == nil {
			l.Forget(key)
		} else {
			l.AddRateLimited(key)
		}
		l.Done(key)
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
