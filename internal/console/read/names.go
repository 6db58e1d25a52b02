package read

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/plan"
)

const olmGroup = "operators.coreos.com"

type kindNames map[schema.GroupKind]provenance.KindName

// names reads the display names that ClusterServiceVersions give to kinds. It looks at
// the ClusterServiceVersions in the cluster, and at those of the OLM bundles that releases were made from.
func (r *Reader) names(ctx context.Context) (kindNames, error) {
	type key struct{}
	return live.Shared(ctx, r.hub, key{}, func(ctx context.Context) (kindNames, error) {
		names := kindNames{}
		_, _, err := anywhere(ctx, true, func(namespace string) (struct{}, error) {
			csvs := schema.GroupVersionResource{Group: olmGroup, Version: "v1alpha1", Resource: "clusterserviceversions"}
			selection := kube.Selection{Resource: csvs, Namespace: namespace}
			if namespace == "" {
				selection.Labels = "!olm.copiedFrom" // OLM copies each one into every namespace that its operator watches.
			}
			return struct{}{}, r.cluster.List(ctx, selection, func(csv *unstructured.Unstructured) error { names.addOwned(csv); return nil })
		})
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			err = nil
		} else if err != nil {
			err = fmt.Errorf("read ClusterServiceVersions: %w", err)
		}
		summaries, _, _ := r.summaries(ctx) // Names are optional, and other pages report a release that cannot be read.
		kept, unread := kube.Map(ctx, summaries, func(s plan.Summary) ([]provenance.KindName, error) {
			return r.recordedNames(ctx, s.Release), nil
		})
		for _, list := range kept {
			for _, name := range list {
				names[schema.GroupKind{Group: name.Group, Kind: name.Kind}] = name
			}
		}
		return names, errors.Join(err, unread)
	})
}

func (r *Reader) recordedNames(ctx context.Context, release plan.Release) []provenance.KindName {
	s := store.New(r.cluster, release)
	if rec, _ := s.Load(ctx); rec.LastStored() != nil {
		manifest, _ := s.Manifest(ctx, rec.LastStored().Manifest)
		return provenance.Parse(manifest.Memo).KindNames()
	}
	return nil
}

func (names kindNames) addOwned(csv *unstructured.Unstructured) {
	for _, section := range []string{"customresourcedefinitions", "apiservicedefinitions"} {
		for _, owned := range mapsAt(csv.Object, "spec", section, "owned") {
			name := provenance.KindName{
				Group: text(owned, "group"), Kind: text(owned, "kind"),
				DisplayName: text(owned, "displayName"), Description: text(owned, "description"),
			}
			if name.Group == "" {
				_, name.Group, _ = strings.Cut(text(owned, "name"), ".")
			}
			if name.DisplayName != "" || name.Description != "" {
				names[schema.GroupKind{Group: name.Group, Kind: name.Kind}] = name
			}
		}
	}
}

// mapsAt returns the items of a list that are maps. It skips the others, since a custom resource's fields may have any type.
func mapsAt(object map[string]any, path ...string) (items []map[string]any) {
	field, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	list, _ := field.([]any)
	for _, item := range list {
		if content, ok := item.(map[string]any); ok {
			items = append(items, content)
		}
	}
	return items
}

// text returns a field as text, or "" if it is absent.
func text(object map[string]any, path ...string) string {
	if field, _, _ := unstructured.NestedFieldNoCopy(object, path...); field != nil {
		return fmt.Sprint(field)
	}
	return ""
}
