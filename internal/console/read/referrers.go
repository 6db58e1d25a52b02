package read

import (
	"context"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// referrers finds the objects whose spec names an object: the custom resources of every namespace and, for a Secret or
// a ConfigMap, the workloads beside it. It also says what could not be searched.
func (r *Reader) referrers(ctx context.Context, target bundle.Ref, kinds *catalog.Catalog) ([]view.Link, []string) {
	searched := slices.DeleteFunc(kinds.Stored(), func(k catalog.Kind) bool {
		ref := bundle.Ref{Group: k.Group, Kind: k.Kind}
		onlyRepeatsItsOwner := k.Kind == "Pod" || k.Kind == "ReplicaSet"
		mayUseIt := meta.Is(target, "", "Secret", "ConfigMap") && meta.IsWorkload(ref) && !onlyRepeatsItsOwner
		return !meta.IsCustomResource(ref) && !mayUseIt
	})
	return searchKinds(ctx, searched, kinds, func(kind catalog.Kind) ([]view.Link, error) {
		if meta.BuiltIn(kind.Group) {
			index, err := r.referenceIndex(ctx, kind, target.Namespace, kinds)
			return index[target], err
		}
		index, err := r.referenceIndex(ctx, kind, "", kinds)
		if apierrors.IsForbidden(err) && kind.Namespaced && target.Namespace != "" {
			// The error stays, so that the page says that the search was not complete.
			index, _ = r.referenceIndex(ctx, kind, target.Namespace, kinds)
		}
		return index[target], err
	})
}

// referenceIndex returns the objects of one kind by the objects that they name.
func (r *Reader) referenceIndex(
	ctx context.Context, kind catalog.Kind, namespace string, kinds *catalog.Catalog,
) (map[bundle.Ref][]view.Link, error) {
	type key struct{ kube.Selection }
	selection := kube.Selection{Resource: kind.Resource(), Namespace: namespace}
	return live.Costly(ctx, r.hub, key{selection}, func(ctx context.Context) (map[bundle.Ref][]view.Link, error) {
		if worthReading, err := r.mayHaveReferences(ctx, kind, namespace); !worthReading {
			return nil, err
		}
		index := map[bundle.Ref][]view.Link{}
		return index, r.cluster.List(ctx, selection, func(object *unstructured.Unstructured) error {
			for _, named := range referencesOf(object, kinds) {
				index[named.Ref] = append(index[named.Ref], link(kind, object.GetNamespace(), object.GetName(), named.Reason))
			}
			return nil
		})
	})
}

// mayHaveReferences spares the reading of a kind that has no objects, or whose schema has no field for a reference.
func (r *Reader) mayHaveReferences(ctx context.Context, kind catalog.Kind, namespace string) (bool, error) {
	first, err := r.cluster.Metadata.Resource(kind.Resource()).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil || len(first.Items) == 0 {
		return false, err
	}
	if meta.BuiltIn(kind.Group) {
		return true, nil
	}
	crd, _ := r.cluster.CRD(ctx, kind.CRDName()) // Without a schema to read, the objects are searched.
	version := meta.Version(crd, kind.Resource().Version)
	if version == nil || version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
		return true, nil
	}
	root := version.Schema.OpenAPIV3Schema
	spec := root.Properties["spec"]
	return ptr.Deref(root.XPreserveUnknownFields, false) || admitsReference(&spec), nil
}

func admitsReference(schema *apiextensionsv1.JSONSchemaProps) bool {
	switch {
	case schema == nil:
		return false
	case ptr.Deref(schema.XPreserveUnknownFields, false):
		return true
	case schema.Items != nil:
		return admitsReference(schema.Items.Schema)
	case schema.AdditionalProperties != nil:
		return admitsReference(schema.AdditionalProperties.Schema)
	}
	for name, property := range schema.Properties {
		if isReferenceField(name) || admitsReference(&property) {
			return true
		}
	}
	return false
}
