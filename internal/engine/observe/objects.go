package observe

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/served"
	"dunnage.dev/dunnage/internal/object/meta"
)

// few is the number of objects, or of namespaces, up to which a request for each is as good as a list.
const few = 3

var errListTooLong = errors.New("the list has too many objects that are not the release's")

// unfound has the items of one kind that no list has returned yet.
type unfound map[cache.ObjectName]*reading

// readKind reads the items of one kind. It lists the release's objects by their label,
// looks for the rest in a list of metadata if they are many, and gets whatever is then still missing one by one.
func (r *reader) readKind(ctx context.Context, items []*reading) {
	kind := items[0].Kind
	if len(kind.Versions) == 0 {
		for _, item := range items {
			item.ReadErr = r.desired.Catalog.Down[kind.Group] // If the API group answers, nothing of the kind exists.
		}
		return
	}
	byNamespace := map[string][]*reading{}
	for _, item := range items {
		byNamespace[item.Ref.Namespace] = append(byNamespace[item.Ref.Namespace], item)
	}
	listedAtOnce := len(byNamespace) > few && r.list(ctx, items, metav1.NamespaceAll)
	if !listedAtOnce {
		concurrently(slices.Collect(maps.Keys(byNamespace)), func(namespace string) { r.list(ctx, byNamespace[namespace], namespace) })
	}
	for _, item := range items {
		r.noteMatch(item)
	}
	unread := slices.DeleteFunc(slices.Clone(items), func(item *reading) bool {
		complete := item.Meta != nil && !r.needsSecondRead(item)
		return complete || item.absent
	})
	concurrently(unread, func(item *reading) { r.get(ctx, item) })
}

// concurrently has no bound of its own, because the cluster's limiter bounds the requests.
func concurrently[T any](items []T, fn func(T)) {
	var group sync.WaitGroup
	for _, item := range items {
		group.Go(func() { fn(item) })
	}
	group.Wait()
}

// needsSecondRead reports whether an item that a list has returned has to be read again: in full, or in the bundle's version.
func (r *reader) needsSecondRead(item *reading) bool {
	switch {
	case item.Live != nil:
		return item.Desired != nil && item.Live.GroupVersionKind().Version != item.Version && item.Kind.Serves(item.Version)
	case r.needsFull(item.DesiredItem):
		return true
	case item.Desired == nil || item.IsHook():
		return false
	}
	return !item.KnownToMatch
}

// noteMatch notes that the listed metadata shows an object to be as the bundle has it, if it does.
// A CRD must have the release's claim too.
func (r *reader) noteMatch(item *reading) {
	if item.Meta == nil || item.Live != nil || r.needsFull(item.DesiredItem) || item.IsHook() {
		return
	}
	unclaimedCRD := meta.IsCRD(item.Ref) && !slices.Contains(meta.Claims(item.Meta), r.desired.Release)
	item.KnownToMatch = !unclaimedCRD && item.Matches(item.Meta)
}

// list finds what it can of the items, and reports whether the API server let it list them.
// It keeps no error: an item that it leaves open is read with a get, which then gives the error.
func (r *reader) list(ctx context.Context, items []*reading, namespace string) bool {
	if len(items) == 1 {
		return true
	}
	missing := unfound{}
	for _, item := range items {
		if item.Meta == nil {
			missing[cache.NewObjectName(item.Ref.Namespace, item.Ref.Name)] = item
		}
	}
	selection := kube.Selection{Resource: items[0].Kind.At(r.versions(items[0])[0]), Namespace: namespace}
	if err := r.listLabelled(ctx, selection, items, missing); err != nil {
		return false
	}
	if len(missing) <= few {
		return true
	}
	// Among very many objects that are not the release's, it is quicker to get each item by name.
	budget := max(kube.PageSize-1, 4*len(missing))
	err := r.c.ListMetadata(ctx, selection, func(object *metav1.PartialObjectMetadata) error {
		missing.found(object, nil)
		if budget == 0 {
			return errListTooLong
		}
		budget--
		return nil
	})
	if err == nil {
		for _, item := range missing {
			item.absent = true
		}
	}
	return err == nil || errors.Is(err, errListTooLong)
}

// listLabelled lists the objects that have the release's label, in full if enough of the items need that.
// It makes no request if the record has none of the items.
func (r *reader) listLabelled(ctx context.Context, selection kube.Selection, items []*reading, missing unfound) error {
	recorded, full := 0, 0
	for _, item := range items {
		if item.Entry == nil {
			continue
		}
		recorded++
		if r.needsFull(item.DesiredItem) {
			full++
		}
	}
	if recorded == 0 {
		return nil
	}
	selection.Labels = meta.Selector(r.desired.Release, items[0].Ref)
	worthFullList := full > few || full == len(items)
	// A list of CRDs would bring those of other releases too, and CRDs are large.
	if worthFullList && !meta.IsCRD(items[0].Ref) {
		return r.c.List(ctx, selection, func(object *unstructured.Unstructured) error {
			missing.found(object, object)
			return nil
		})
	}
	return r.c.ListMetadata(ctx, selection, func(object *metav1.PartialObjectMetadata) error {
		missing.found(object, nil)
		return nil
	})
}

// found notes a listed object on its item, if it has one. full is nil for a list of metadata.
func (u unfound) found(object metav1.Object, full *unstructured.Unstructured) {
	name := cache.MetaObjectToName(object)
	if item := u[name]; item != nil {
		item.Meta, item.Live = object, full
		delete(u, name)
	}
}

// versions returns the versions to read an item through, the best first.
// While a conversion webhook is down, the version in which the object is stored still answers.
func (r *reader) versions(item *reading) []string {
	versions := slices.Clone(item.Kind.Versions)
	first := item.Version
	if crd := r.observed.CRDs[item.Kind.CRDName()]; item.Desired == nil && crd != nil {
		first = meta.StorageVersion(crd)
	}
	if i := slices.Index(versions, first); i > 0 {
		versions[0], versions[i] = versions[i], versions[0]
	}
	return versions
}

// get reads an item in full. It goes on to the next version if a conversion webhook is down, or if a version is no longer served.
func (r *reader) get(ctx context.Context, item *reading) {
	item.Meta, item.Live = nil, nil
	var webhookErr, notServedErr error
	for _, version := range r.versions(item) {
		live, err := r.c.Get(ctx, item.Kind.At(version), item.Ref.Namespace, item.Ref.Name)
		if kube.WebhookDown(err) {
			webhookErr = err
			continue
		}
		if kube.NotServed(err) {
			notServedErr = err
			continue
		}
		item.ReadErr = err
		if live != nil {
			item.Meta, item.Live = live, live
		}
		if item.Desired == nil && !item.IsHook() {
			item.ReadVersion = version
		}
		return
	}
	item.ReadErr = served.IgnoreDeletedKind(ctx, r.c, item.Kind.Resource(), cmp.Or(webhookErr, notServedErr))
}
