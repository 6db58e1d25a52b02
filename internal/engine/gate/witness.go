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
)

// collectorTime is how long a run that is over waits for the garbage collector to take the last dependents.
const collectorTime = 2 * time.Second

// witness watches doomed objects go. No precondition can cover a dependent, which the garbage collector deletes, or
// an object that a finalizer holds up. But the event for a deletion has the object's last state, and if someone has
// written to it since its backup, the witness keeps that. A user who may not watch a kind goes without.
type witness struct {
	c      *kube.Cluster
	copies *copies
	done   sync.WaitGroup

	mu sync.Mutex
	// watches has the function that stops each watch that is running.
	watches map[kube.Selection]context.CancelFunc
	// awaited has the objects that have not gone yet.
	awaited map[types.UID]watchedObject
}

type watchedObject struct {
	doomedObject
	selection kube.Selection
	watched   bool
}

func newWitness(c *kube.Cluster, copies *copies) *witness {
	return &witness{c: c, copies: copies, watches: map[kube.Selection]context.CancelFunc{}, awaited: map[types.UID]watchedObject{}}
}

// follow returns once no deletion of these objects can pass unseen.
func (w *witness) follow(ctx context.Context, objects []doomedObject) {
	const fewNamespaces = 3
	namespaces := map[schema.GroupKind]sets.Set[string]{}
	for _, object := range objects {
		if namespaces[object.Kind.GroupKind] == nil {
			namespaces[object.Kind.GroupKind] = sets.New[string]()
		}
		namespaces[object.Kind.GroupKind].Insert(object.Namespace)
	}
	missing := sets.New[kube.Selection]()
	w.mu.Lock()
	for _, object := range objects {
		selection := kube.Selection{Resource: w.copies.resourceOf(object.Object), Namespace: object.Namespace}
		if namespaces[object.Kind.GroupKind].Len() > fewNamespaces {
			selection.Namespace = metav1.NamespaceAll
		}
		w.awaited[object.UID] = watchedObject{doomedObject: object, selection: selection}
		if w.watches[selection] == nil {
			missing.Insert(selection)
		}
	}
	w.mu.Unlock()
	_ = kube.ForEach(ctx, missing.UnsortedList(), func(selection kube.Selection) error { // The write that follows sees the context's end.
		w.start(ctx, selection)
		return nil
	})
}

func (w *witness) start(ctx context.Context, selection kube.Selection) {
	since, err := kube.Fetch(ctx, func() (*metav1.PartialObjectMetadataList, error) {
		return w.c.Metadata.Resource(selection.Resource).Namespace(selection.Namespace).List(ctx, metav1.ListOptions{Limit: 1})
	})
	if err != nil {
		return
	}
	// The garbage collector goes on when the walk stops. The library never prints, and client-go logs a watch that ends.
	watching, stop := context.WithCancel(logr.NewContext(context.WithoutCancel(ctx), logr.Discard()))
	client := w.c.Dynamic.Resource(selection.Resource).Namespace(selection.Namespace)
	events, err := watchtools.NewRetryWatcherWithContext(watching, since.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: client.Watch})
	if err != nil {
		stop()
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watches[selection] = stop
	w.done.Go(func() {
		for event := range events.ResultChan() {
			if object, ok := event.Object.(*unstructured.Unstructured); ok && event.Type == watch.Deleted {
				w.sawLast(selection, object)
			}
		}
		stop()
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.watches, selection)
	})
}

func (w *witness) sawLast(selection kube.Selection, last *unstructured.Unstructured) {
	w.mu.Lock()
	defer w.mu.Unlock()
	object, awaited := w.awaited[last.GetUID()]
	if !awaited || object.selection != selection {
		return
	}
	delete(w.awaited, last.GetUID())
	if w.copies.lacks(last, object.backup) {
		w.copies.holdLate(object.Kind, last)
	}
}

// close waits a little for the objects whose targets have been destroyed, and ends the watches.
// It takes a last look at those that the garbage collector has yet to come for.
func (w *witness) close(ctx context.Context, destroyed func(target types.UID) bool) error {
	isWatched := func(object watchedObject) bool { return object.watched }
	patience, cancel := context.WithTimeout(ctx, collectorTime)
	defer cancel()
	for slices.ContainsFunc(w.overdue(destroyed), isWatched) && patience.Err() == nil {
		_ = kube.Sleep(patience, 20*time.Millisecond) // The loop sees the context's end.
	}
	err := kube.ForEach(ctx, w.overdue(destroyed), func(object watchedObject) error {
		// One that cannot be read any more has gone with its kind, and its backup is all that there is.
		live, _ := w.c.Get(ctx, object.selection.Resource, object.Namespace, object.Name)
		if live != nil {
			w.sawLast(object.selection, live)
		}
		return nil
	})
	w.mu.Lock()
	for _, stop := range w.watches {
		stop()
	}
	w.mu.Unlock()
	w.done.Wait()
	return err
}

func (w *witness) overdue(destroyed func(types.UID) bool) (objects []watchedObject) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, object := range w.awaited {
		if !object.atRisk && destroyed(object.goesWith) {
			object.watched = w.watches[object.selection] != nil
			objects = append(objects, object)
		}
	}
	return objects
}
