package gate

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/served"
)

// collectorTimeout is how long a gate that closes waits for the garbage collector to delete the last dependents.
const collectorTimeout = 2 * time.Second

// deletionWatcher saves what is written to an object between its backup and its deletion. No precondition can prevent such
// a write to a dependent, which the garbage collector deletes, or to an object that waits for a finalizer. But the watch
// event for a deletion has the object's last state. A user who may not watch a kind goes without this safeguard.
type deletionWatcher struct {
	cluster    *kube.Cluster
	copies     *copies
	goroutines sync.WaitGroup

	mu sync.Mutex
	// watches has the function that stops each watch that is running.
	watches map[kube.Selection]context.CancelFunc
	// awaited has the objects that have not gone yet.
	awaited map[types.UID]awaitedObject
}

type awaitedObject struct {
	objectAtStake
	// selection is that of the watch which is to show the object's deletion.
	selection kube.Selection
}

func newDeletionWatcher(c *kube.Cluster, copies *copies) *deletionWatcher {
	return &deletionWatcher{
		cluster: c,
		copies:  copies,
		watches: map[kube.Selection]context.CancelFunc{},
		awaited: map[types.UID]awaitedObject{},
	}
}

// watch returns once no deletion of these objects can pass unseen.
func (w *deletionWatcher) watch(ctx context.Context, objects []objectAtStake) {
	// A kind with objects in more namespaces than this gets one watch of the whole cluster.
	const maxNamespaceWatches = 3
	namespaces := map[schema.GroupKind]sets.Set[string]{}
	for _, object := range objects {
		if namespaces[object.Kind.GroupKind] == nil {
			namespaces[object.Kind.GroupKind] = sets.New[string]()
		}
		namespaces[object.Kind.GroupKind].Insert(object.Namespace)
	}
	unwatched := sets.New[kube.Selection]()
	w.mu.Lock()
	for _, object := range objects {
		selection := kube.Selection{Resource: w.copies.resourceOf(object.Object), Namespace: object.Namespace}
		if namespaces[object.Kind.GroupKind].Len() > maxNamespaceWatches {
			selection.Namespace = metav1.NamespaceAll
		}
		w.awaited[object.UID] = awaitedObject{objectAtStake: object, selection: selection}
		if w.watches[selection] == nil {
			unwatched.Insert(selection)
		}
	}
	w.mu.Unlock()
	// This fails only if the context has ended, and then the caller's write fails too.
	_ = kube.ForEach(ctx, unwatched.UnsortedList(), func(selection kube.Selection) error {
		w.startWatch(ctx, selection)
		return nil
	})
}

// startWatch watches a selection from now on, if it can.
func (w *deletionWatcher) startWatch(ctx context.Context, selection kube.Selection) {
	now, err := kube.Fetch(ctx, func() (*metav1.PartialObjectMetadataList, error) {
		return w.cluster.Metadata.Resource(selection.Resource).Namespace(selection.Namespace).List(ctx, metav1.ListOptions{Limit: 1})
	})
	if err != nil {
		return
	}
	// The watch outlives an interrupted run's context, since the garbage collector goes on. Its logger
	// discards, because client-go logs a watch that ends and the library never prints.
	watchCtx, stop := context.WithCancel(logr.NewContext(context.WithoutCancel(ctx), logr.Discard()))
	client := w.cluster.Dynamic.Resource(selection.Resource).Namespace(selection.Namespace)
	events, err := watchtools.NewRetryWatcherWithContext(watchCtx, now.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: client.Watch})
	if err != nil {
		stop()
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watches[selection] = stop
	w.goroutines.Go(func() {
		for event := range events.ResultChan() {
			if object, ok := event.Object.(*unstructured.Unstructured); ok && event.Type == watch.Deleted {
				w.keepLastState(selection, object)
			}
		}
		stop()
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.watches, selection)
	})
}

// keepLastState takes a copy of an awaited object if it has changed since its backup.
func (w *deletionWatcher) keepLastState(selection kube.Selection, last *unstructured.Unstructured) {
	w.mu.Lock()
	defer w.mu.Unlock()
	object, isAwaited := w.awaited[last.GetUID()]
	if !isAwaited || object.selection != selection {
		return
	}
	delete(w.awaited, last.GetUID())
	if w.copies.needsCopy(last, object.backup) {
		w.copies.deferCopy(object.Kind, last)
	}
}

// close waits a little for the objects whose targets have been destroyed, and ends the watches.
// It reads those that the garbage collector has not deleted by then, and takes that for their last state.
func (w *deletionWatcher) close(ctx context.Context, isDestroyed func(target types.UID) bool) error {
	waitCtx, cancel := context.WithTimeout(ctx, collectorTimeout)
	defer cancel()
	_ = kube.Backoff{First: 20 * time.Millisecond}.Poll(waitCtx, func() (bool, error) { // It fails only when the time is up.
		return !slices.ContainsFunc(w.overdue(isDestroyed), w.isWatched), nil
	})
	err := kube.ForEach(ctx, w.overdue(isDestroyed), func(object awaitedObject) error {
		// For an object that cannot be read any more, its backup is all that there is.
		if live, _ := served.Get(ctx, w.cluster, object.selection.Resource, object.Namespace, object.Name); live != nil {
			w.keepLastState(object.selection, live)
		}
		return nil
	})
	w.mu.Lock()
	for _, stop := range w.watches {
		stop()
	}
	w.mu.Unlock()
	w.goroutines.Wait()
	return err
}

func (w *deletionWatcher) isWatched(object awaitedObject) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.watches[object.selection] != nil
}

// overdue returns the objects that are sure to go with a target that has been destroyed, and whose deletion has not been seen.
func (w *deletionWatcher) overdue(isDestroyed func(types.UID) bool) (objects []awaitedObject) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, object := range w.awaited {
		if !object.mayStay && isDestroyed(object.targetUID) {
			objects = append(objects, object)
		}
	}
	return objects
}
