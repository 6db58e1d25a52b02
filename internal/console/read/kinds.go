package read

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/command/apis"
	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Kinds lists the kinds that are not built into Kubernetes, optionally only those of one release or those that match a search.
// A quick read leaves out the numbers of objects.
func (r *Reader) Kinds(ctx context.Context, release, search string, quick bool) (*view.Kinds, error) {
	type key struct{}
	all, err := live.Shared(ctx, r.hub, key{}, func(ctx context.Context) (*view.Kinds, error) {
		_, only, unread := r.summaries(ctx)
		provided, err := apis.Providers(ctx, r.cluster, only)
		if err != nil {
			return nil, err
		}
		names, unnamed := r.names(ctx)
		v := &view.Kinds{OnlyNamespace: only, RecordsForbidden: recordIsForbidden(unread)}
		if v.RecordsForbidden {
			v.OnlyNamespace, unread = "", nil
		}
		v.Problems = problems(errors.Join(unread, unnamed))
		v.APIs, err = kube.Map(ctx, provided, func(api plan.API) (view.Kind, error) {
			kind, _ := r.describe(ctx, api, names)
			return kind, nil
		})
		return v, err
	})
	if err != nil {
		return nil, err
	}
	v, wanted := *all, view.Matcher(search)
	v.APIs = slices.DeleteFunc(append([]view.Kind{}, all.APIs...), func(k view.Kind) bool {
		ofRelease := release == "" || slices.ContainsFunc(k.Releases, func(of plan.Release) bool { return of.String() == release })
		return !ofRelease || !wanted(strings.ToLower(k.Kind+"."+k.Group+"\n"+k.Resource+"\n"+k.DisplayName))
	})
	if !quick {
		v.APIs, err = kube.Map(ctx, v.APIs, func(kind view.Kind) (view.Kind, error) { return r.withCount(ctx, kind), nil })
	}
	return &v, err
}

// describe adds what a kind's ClusterServiceVersion and CRD say. It returns the CRD, or nil if there is none to be read.
func (r *Reader) describe(ctx context.Context, api plan.API, names kindNames) (view.Kind, *meta.CRD) {
	kind := view.Kind{API: api}
	name := names[kind.GroupKind()]
	kind.DisplayName, kind.Description = name.DisplayName, name.Description
	if api.Presence != plan.Installed || meta.BuiltIn(api.Group) {
		return kind, nil
	}
	crd, err := r.cluster.CRD(ctx, api.Resource+"."+api.Group)
	if err != nil {
		if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			kind.Message = "its CRD cannot be read: " + err.Error()
		}
		return kind, nil
	}
	kind.CRD, kind.Claims = crd.Name, meta.Claims(crd)
	kind.StorageVersion, kind.StoredVersions = meta.StorageVersion(crd), crd.Status.StoredVersions
	kind.PendingMigration = meta.OutdatedVersions(crd)
	if v := meta.Version(crd, kind.StorageVersion); v != nil && v.Schema != nil && v.Schema.OpenAPIV3Schema != nil {
		kind.Description = cmp.Or(kind.Description, v.Schema.OpenAPIV3Schema.Description)
	}
	return kind, crd
}

// oneKind describes a kind without its provider. Finding the provider would mean reading every release's bundle.
func (r *Reader) oneKind(ctx context.Context, kind catalog.Kind, kinds *catalog.Catalog) (view.Kind, *meta.CRD) {
	api := plan.API{
		Group: kind.Group, Kind: kind.Kind, Presence: plan.Installed,
		Resource: kind.Plural, Namespaced: kind.Namespaced, Versions: kind.Versions,
	}
	if len(kind.Versions) == 0 {
		api.Presence = plan.NotInstalled
		if kinds.Down[kind.Group] != nil {
			api.Presence, api.Message = plan.Unavailable, unserved(kind, kinds).Error()
		}
	}
	var names kindNames
	if !meta.BuiltIn(kind.Group) {
		names, _ = r.names(ctx) // The page that lists all kinds reports this error.
	}
	return r.describe(ctx, api, names)
}

// resourceOf prefers the storage version, which needs the fewest conversions.
func resourceOf(kind view.Kind) schema.GroupVersionResource {
	version := kind.StorageVersion
	if !slices.Contains(kind.Versions, version) {
		version = kind.Versions[0]
	}
	return schema.GroupVersionResource{Group: kind.Group, Version: version, Resource: kind.Resource}
}

// withCount adds the number of the kind's objects.
func (r *Reader) withCount(ctx context.Context, kind view.Kind) view.Kind {
	if kind.Presence != plan.Installed || kind.NotStored {
		return kind
	}
	type key struct{ live.Topic }
	resource := resourceOf(kind)
	n, only, err := anywhere(ctx, kind.Namespaced, func(namespace string) (int, error) {
		return live.Costly(ctx, r.hub, key{live.Topic{Resource: resource, Namespace: namespace}}, func(ctx context.Context) (int, error) {
			return apis.Count(ctx, r.cluster, resource, namespace)
		})
	})
	if err != nil {
		kind.Message, kind.Forbidden = "its objects cannot be counted: "+err.Error(), apierrors.IsForbidden(err)
	} else {
		kind.Instances, kind.CountedIn = &n, only
	}
	return kind
}
