package backup

import (
	"context"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/crd/fence"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
)

// maxGets is the number of objects up to which each is read alone. For more, their kind is listed.
const maxGets = 20

// eachLive calls found for each sought object that is in the cluster, and perhaps for other objects of that kind.
func (a *auditor) eachLive(ctx context.Context, kind string, sought copies, found func(objectKey, objectCopy)) error {
	versions, err := a.readableVersions(ctx, kind, sought)
	for _, version := range versions {
		resource := schema.ParseGroupResource(kind).WithVersion(version)
		err = errors.Join(err, a.read(ctx, resource, slices.Collect(maps.Keys(sought)), func(object *unstructured.Unstructured) {
			if object != nil && object.GetDeletionTimestamp() == nil {
				key := objectKey{kind, object.GetNamespace(), object.GetName()}
				found(key, objectCopy{uid: object.GetUID(), content: contentOf(a.seed, object)})
			}
		}))
	}
	return err
}

func (a *auditor) read(
	ctx context.Context, resource schema.GroupVersionResource, keys []objectKey, show func(*unstructured.Unstructured),
) error {
	if len(keys) > maxGets {
		namespace := keys[0].namespace
		if slices.ContainsFunc(keys, func(key objectKey) bool { return key.namespace != namespace }) {
			namespace = ""
		}
		return a.cluster.Each(ctx, resource, namespace, func(object *unstructured.Unstructured) error {
			show(object)
			return nil
		})
	}
	objects, err := kube.Map(ctx, keys, func(key objectKey) (*unstructured.Unstructured, error) {
		object, err := a.cluster.Get(ctx, resource, key.namespace, key.name)
		return object, kube.IgnoreNotServed(err) // A kind that has been removed has no live copies.
	})
	for _, object := range objects {
		show(object)
	}
	return err
}

// readableVersions returns the versions through which to look for saved objects. There are none for a CRD that is about
// to lose something, since what it shows now is no copy to rely on.
func (a *auditor) readableVersions(ctx context.Context, kind string, sought copies) ([]string, error) {
	saved := sets.New[string]()
	for _, object := range sought {
		saved.Insert(object.version)
	}
	crd, err := crdOf(ctx, a.cluster, Kind{Resource: schema.ParseGroupResource(kind).WithVersion(sets.List(saved)[0])})
	switch {
	case err != nil:
		return nil, err
	case crd == nil:
		return sets.List(saved), nil
	case crd.DeletionTimestamp != nil, fence.Stands(crd):
		return nil, nil
	}
	// Each version may show fields that the others lack.
	return catalog.OfCRD(crd).Versions, nil
}
