package kube

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Watcher lets many waits share one watch for each selection. It shows a CRD as its Outline.
type Watcher struct {
	ctx     context.Context
	cluster *Cluster
	mu      sync.Mutex
	feeds   map[Selection]*feed
}

// Watcher returns a watcher whose watches end with the context.
func (c *Cluster) Watcher(ctx context.Context) *Watcher {
	return &Watcher{ctx: ctx, cluster: c, feeds: map[Selection]*feed{}}
}

// Until calls done with one selected object, nil while there is none, and again
// whenever it changes, until done returns true or an error. It returns the
// server's error if the resource is forbidden or does not exist.
func (w *Watcher) Until(
	ctx context.Context, s Selection, namespace, name string, done func(*unstructured.Unstructured) (bool, error),
) error {
	key := cache.NewObjectName(namespace, name).String()
	return w.feed(s).until(ctx, key, func(store cache.Store) (bool, error) {
		item, _, _ := store.GetByKey(key) // An informer's store never fails.
		object, _ := item.(*unstructured.Unstructured)
		return done(object)
	})
}

// UntilAll is Until for all the selected objects at once.
func (w *Watcher) UntilAll(ctx context.Context, s Selection, done func([]*unstructured.Unstructured) (bool, error)) error {
	return w.feed(s).until(ctx, anyObject, func(store cache.Store) (bool, error) {
		var objects []*unstructured.Unstructured
		for _, item := range store.List() {
			objects = append(objects, item.(*unstructured.Unstructured))
		}
		return done(objects)
	})
}

// anyObject is the key under which a wait is woken by a change to any selected object.
const anyObject = ""

// feed is the informer of one selection, and the waits that depend on it.
type feed struct {
	informer cache.SharedInformer
	mu       sync.Mutex
	changed  map[string]chan struct{} // Closed at the next change of the object with that key.
	refusal  error                    // The last list or watch was Forbidden or NotFound.
}

// listThenWatch keeps an informer from streaming its first list. A stream
// hangs where a list fails, as it does behind a dead conversion webhook.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

func (w *Watcher) feed(s Selection) *feed {
	w.mu.Lock()
	defer w.mu.Unlock()
	if f, ok := w.feeds[s]; ok {
		return f
	}
	f := &feed{changed: map[string]chan struct{}{}}
	client := w.cluster.listWatch(s)
	f.informer = cache.NewSharedInformer(listThenWatch{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// Without a resource version the list is current. A stale one could lack a new object, which would then seem deleted.
			options.LabelSelector, options.FieldSelector, options.ResourceVersion = s.Labels, s.Fields, ""
			list, err := client.ListWithContext(ctx, options)
			f.noteResult(err)
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector, options.FieldSelector = s.Labels, s.Fields
			stream, err := client.WatchWithContext(ctx, options)
			f.noteResult(err)
			return stream, err
		},
	}}, &unstructured.Unstructured{}, 0)
	// Both calls fail only on an informer that has started.
	_ = f.informer.SetWatchErrorHandlerWithContext(func(context.Context, *cache.Reflector, error) {})
	_, _ = f.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: f.wake, DeleteFunc: f.wake, UpdateFunc: func(_, object any) { f.wake(object) },
	})
	go f.informer.RunWithContext(w.ctx)
	w.feeds[s] = f
	return f
}

func (f *feed) wake(object any) {
	key, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(object) // Every object here has metadata.
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, k := range []string{key, anyObject} {
		if changed, ok := f.changed[k]; ok {
			close(changed)
			delete(f.changed, k)
		}
	}
}

// noteResult wakes every wait if a list or a watch was refused, so that each returns the refusal.
func (f *feed) noteResult(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refusal = nil
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		f.refusal = err
		for _, changed := range f.changed {
			close(changed)
		}
		clear(f.changed)
	}
}

func (f *feed) subscribe(key string) (<-chan struct{}, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.changed[key] == nil {
		f.changed[key] = make(chan struct{})
	}
	return f.changed[key], f.refusal
}

func (f *feed) until(ctx context.Context, key string, done func(cache.Store) (bool, error)) error {
	synced := f.informer.HasSyncedChecker().Done()
	for {
		changed, refusal := f.subscribe(key)
		if synced == nil {
			if ok, err := done(f.informer.GetStore()); ok || err != nil {
				return err
			}
		}
		if refusal != nil {
			return refusal
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-synced:
			synced = nil
		case <-changed:
		}
	}
}
