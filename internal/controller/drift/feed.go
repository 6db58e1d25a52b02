package drift

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"dunnage.dev/dunnage/internal/kube"
)

const (
	minPause, maxPause = 500 * time.Millisecond, 15 * time.Second
	forbiddenPause     = 5 * time.Minute
)

// feed lists and watches one selection. It is not an informer, because a controller has
// thousands of feeds, and an informer would add a store, a queue and five goroutines to each.
type feed struct {
	kube.Selection
	client      metadata.Interface
	fingerprint Fingerprint
	known       map[cache.ObjectName]string
	owner       *Watch
	// version is the resourceVersion from which the next watch starts. Empty means that a list is needed first.
	version string
}

// run watches until the context ends. It sends to started once: the resource's name if the first request is Forbidden, and otherwise "".
func (f *feed) run(ctx context.Context, started chan<- string) {
	var first sync.Once
	for attempt := 0; ; attempt++ {
		stream, err := f.open(ctx)
		first.Do(func() {
			if apierrors.IsForbidden(err) {
				started <- f.Resource.GroupResource().String()
			} else {
				started <- ""
			}
		})
		opened, backoff := time.Now(), kube.Backoff{First: minPause, Max: maxPause}
		switch {
		case apierrors.IsForbidden(err):
			f.version, backoff = "", kube.Backoff{First: forbiddenPause}
		case err != nil:
			f.version = ""
		default:
			f.read(ctx, stream)
			if time.Since(opened) > maxPause {
				attempt = 0 // The watch was healthy, and has simply ended.
			}
		}
		if backoff.Wait(ctx, attempt) != nil {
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
			f.compare(ctx, nil) // The kind is no longer served, so its objects count as deleted.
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
			f.version = "" // The event is an error, such as "too old resource version".
			return
		}
		f.version = live.ResourceVersion
		name := cache.MetaObjectToName(live)
		switch {
		case event.Type == watch.Bookmark || !f.follows(name):
		case event.Type == watch.Deleted: // The server also sends this for an object that no longer matches the selector.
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
