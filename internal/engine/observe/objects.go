package observe

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// few is the number of objects, or of namespaces, up to which a request for each is as good as a list.
const few = 3

var errTooMany = errors.New("too many objects of others")

// byKey holds the items of one kind that have yet to be found.
type byKey map[cache.ObjectName]*sought

// kind reads the items of one kind: those of the release with a list by label,
// and the rest with a list of names or one by one.
func (r *reader) kind(ctx context.Context, items []*sought) {
	kind := items[0].Kind
	if len(kind.Versions) == 0 {
		for _, item := range items {
			item.ReadErr = r.desired.Catalog.Down[kind.Group] // If the group answers, nothing of the kind exists.
		}
		return
	}
	byNamespace := map[string][]*sought{}
	for _, item := range items {
		byNamespace[item.Ref.Namespace] = append(byNamespace[item.Ref.Namespace], item)
	}
	var absent sync.Map
	if len(byNamespace) <= few || !r.list(ctx, items, "", &absent) {
		each(slices.Collect(maps.Keys(byNamespace)), func(namespace string) { r.list(ctx, byNamespace[namespace], namespace, &absent) })
	}
	each(slices.DeleteFunc(slices.Clone(items), func(item *sought) bool {
		_, known := absent.Load(item)
		return known || item.Meta != nil && !r.lacksWhole(item)
	}), func(item *sought) { r.get(ctx, item) })
}

func each[T any](items []T, fn func(T)) {
	var group sync.WaitGroup
	for _, item := range items {
		group.Go(func() { fn(item) })
	}
	group.Wait()
}

// lacksWhole reports whether an item that was found has to be read again in full, or in its own version.
func (r *reader) lacksWhole(item *sought) bool {
	if item.Live != nil {
		return item.Desired != nil && item.Live.GroupVersionKind().Version != item.Version && item.Kind.Serves(item.Version)
	}
	unclaimed := meta.IsCRD(item.Ref) && !slices.Contains(meta.Claims(item.Meta), r.desired.Release)
	return r.whole(item.DesiredItem) || item.Desired != nil && !item.IsHook() && (!item.Matches(item.Meta) || unclaimed)
}

// list finds what it can of the items, and reports whether the server let it. Whatever it
// fails to settle is read one by one, and that read gives the error.
func (r *reader) list(ctx context.Context, items []*sought, namespace string, absent *sync.Map) bool {
	if len(items) == 1 {
		return true
	}
	r.slots <- struct{}{}
	defer func() { <-r.slots }()
	missing, recorded, whole := byKey{}, 0, 0
	for _, item := range items {
		if item.Meta == nil {
			missing[cache.NewObjectName(item.Ref.Namespace, item.Ref.Name)] = item
		}
		if item.Entry != nil {
			if recorded++; r.whole(item.DesiredItem) {
				whole++
			}
		}
	}
	selection := kube.Selection{Resource: items[0].Kind.At(r.versions(items[0])[0]), Namespace: namespace}
	if recorded > 0 {
		own := selection
		own.Labels = meta.Selector(r.desired.Release, items[0].Ref)
		var err error
		// A list of CRDs would bring other releases' too, and they are large.
		if !meta.IsCRD(items[0].Ref) && (whole > few || whole == len(items)) {
			err = r.c.List(ctx, own, func(object *unstructured.Unstructured) error { missing.found(object, object); return nil })
		} else {
			err = r.c.ListMetadata(ctx, own, func(object *metav1.PartialObjectMetadata) error { missing.found(object, nil); return nil })
		}
		if err != nil {
			return false
		}
	}
	if len(missing) <= few {
		return true
	}
	// Among very many objects of others, it is quicker to ask for each by name.
	budget := max(kube.PageSize-1, 4*len(missing))
	err := r.c.ListMetadata(ctx, selection, func(object *metav1.PartialObjectMetadata) error {
		if missing.found(object, nil); budget == 0 {
			return errTooMany
		}
		budget--
		return nil
	})
	if err == nil {
		for _, item := range missing {
			absent.Store(item, true)
		}
	}
	return err == nil || errors.Is(err, errTooMany)
}

func (missing byKey) found(object metav1.Object, whole *unstructured.Unstructured) {
	if item := missing[cache.MetaObjectToName(object)]; item != nil {
		item.Meta, item.Live = object, whole
		delete(missing, cache.MetaObjectToName(object))
	}
}

// versions lists the versions to read an item through. With the conversion
// webhook down, the one that it is stored in still answers.
func (r *reader) versions(item *sought) []string {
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

func (r *reader) get(ctx context.Context, item *sought) {
	r.slots <- struct{}{}
	defer func() { <-r.slots }()
	for _, version := range r.versions(item) {
		item.Meta = nil
		if item.Live, item.ReadErr = r.c.Get(ctx, item.Kind.At(version), item.Ref.Namespace, item.Ref.Name); kube.WebhookDown(item.ReadErr) {
			continue
		}
		if item.Live != nil {
			item.Meta = item.Live
		}
		if item.Desired == nil && !item.IsHook() {
			item.ReadVersion = version
		}
		return
	}
}
