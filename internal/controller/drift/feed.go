package drift

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"dunnage.dev/dunnage/internal/kube"
)

const (
	minPause, maxPause = 500 * time.Millisecond, 15 * time.Second
	forbiddenPause     = 5 * time.Minute
)

// feed follows one selection. A controller has thousands, so it is no informer:
// that would add a store, a queue and five goroutines to each.
type feed struct {
	kube.Selection
	client      metadata.Interface
	fingerprint Fingerprint
	known       map[cache.ObjectName]string
	owner       *Watch
	// version is where the next watch starts. Empty means that a list is needed.
	version string
}

// run sends to started once: the resource if it is forbidden, and otherwise "".
func (f *feed) run(ctx context.Context, started chan<- string) {
	var first sync.Once
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		stream, err := f.open(ctx)
		first.Do(func() {
			if apierrors.IsForbidden(err) {
				started <- f.Resource.GroupResource().String()
			} else {
				started <- ""
			}
		})
		opened := time.Now()
		switch {
		case apierrors.IsForbidden(err):
			f.version, pause = "", forbiddenPause
		case err != nil:
			f.version = ""
		default:
			if f.read(ctx, stream); time.Since(opened) > maxPause {
				pause = minPause
			}
		}
		if kube.Sleep(ctx, wait.Jitter(pause, 0.5)) != nil {
			return
		}
	}
}

func (f *feed) open(ctx context.Context) (watch.Interface, error) {
	client := f.client.Resource(f.Resource).Namespace(f.Namespace)
	options := metav1.ListOptions{LabelSelector: f.Labels, FieldSelector: f.Fields}
	if f.version == "" {
		list, err := client.List(ctx, options)
		if apierrors.IsNotFound(err) {
			f.compare(ctx, nil) // The kind has gone, and its objects with it.
		}
		if err != nil {
			return nil, err
		}
		f.compare(ctx, list.Items)
		f.version = list.ResourceVersion
	}
	options.ResourceVersion, options.AllowWatchBookmarks = f.version, true
	return client.Watch(ctx, options)
}

func (f *feed) compare(ctx context.Context, items []metav1.PartialObjectMetadata) {
	live := map[cache.ObjectName]string{}
	for i := range items {
		if name := cache.MetaObjectToName(&items[i]); f.follows(name) {
			live[name] = f.fingerprint(f.Resource.GroupResource(), &items[i])
		}
	}
	for name := range f.known {
		f.see(ctx, name, live[name])
	}
}

func (f *feed) read(ctx context.Context, stream watch.Interface) {
	defer stream.Stop()
	for event := range stream.ResultChan() {
		live, ok := event.Object.(*metav1.PartialObjectMetadata)
		if !ok {
			f.version = "" // An error, such as that the version is too old.
			return
		}
		f.version = live.ResourceVersion
		switch name := cache.MetaObjectToName(live); {
		case event.Type == watch.Bookmark || !f.follows(name):
		case event.Type == watch.Deleted: // Also for an object that has lost the labels.
			f.see(ctx, name, Absent)
		default:
			f.see(ctx, name, f.fingerprint(f.Resource.GroupResource(), live))
		}
	}
}

func (f *feed) follows(name cache.ObjectName) bool {
	_, ok := f.known[name]
	return ok
}

func (f *feed) see(ctx context.Context, name cache.ObjectName, fingerprint string) {
	if f.known[name] != fingerprint && ctx.Err() == nil {
		f.known[name] = fingerprint
		f.owner.report(object{f.Selection, name}, fingerprint)
	}
}
