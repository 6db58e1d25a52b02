package read

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// permissionsFor is how long it is remembered whether a kind may be listed. No watch reports a change to that.
const permissionsFor = 30 * time.Second

// labelled is what a user who may not read records, such as one with the role "view", can learn from the labels on objects.
type labelled struct {
	objects map[plan.Release][]labelledObject
	// only is the namespace that was searched, if the user may not read all.
	only string
	// unread says which kinds did not answer. Those that the user may not list are not among them.
	unread error
}

type labelledObject struct {
	release plan.Release
	status  plan.ObjectStatus
	outline *unstructured.Unstructured
}

// listing says whether and where a kind may be listed.
type listing struct {
	allowed bool
	// only is empty if that is in all namespaces.
	only string
}

// labelled searches every kind that the user may list for the objects of releases.
func (r *Reader) labelled(ctx context.Context) (*labelled, error) {
	kinds, err := r.cluster.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	// Whoever may list Secrets in a namespace reads its records instead.
	searched := slices.DeleteFunc(kinds.Stored(), func(k catalog.Kind) bool {
		return meta.BuiltIn(k.Group) && slices.Contains([]string{"Event", "Secret"}, k.Kind)
	})
	type part struct {
		listing
		objects []labelledObject
		err     error
	}
	parts, err := kube.Map(ctx, searched, func(kind catalog.Kind) (p part, _ error) {
		p.listing, p.err = r.listingOf(ctx, kind)
		if p.allowed {
			p.objects, p.err = r.labelledOfKind(ctx, kind, p.only)
		}
		return p, nil
	})
	if err != nil {
		return nil, err
	}
	found := &labelled{objects: map[plan.Release][]labelledObject{}}
	for i, p := range parts {
		if searched[i].Resource() == meta.Core("pods") {
			found.only = p.only // A few kinds are open to every user, so Pods stand for the rest.
		}
		if p.err != nil && !apierrors.IsNotFound(p.err) {
			found.unread = errors.Join(found.unread, fmt.Errorf("%s was not searched: %w", searched[i].GroupKind, p.err))
		}
		for _, object := range p.objects {
			found.objects[object.release] = append(found.objects[object.release], object)
		}
	}
	return found, nil
}

// listingOf finds out where a kind may be listed. It remembers a refusal, so that an open page does not fill the audit log with them.
func (r *Reader) listingOf(ctx context.Context, kind catalog.Kind) (listing, error) {
	type key struct{ live.Topic }
	return live.Periodic(ctx, r.hub, key{live.Topic{Resource: kind.Resource()}}, permissionsFor, func(ctx context.Context) (listing, error) {
		_, only, err := anywhere(ctx, kind.Namespaced, func(namespace string) (*metav1.PartialObjectMetadataList, error) {
			return r.cluster.Metadata.Resource(kind.Resource()).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: 1})
		})
		if apierrors.IsForbidden(err) {
			return listing{only: only}, nil
		}
		return listing{allowed: err == nil, only: only}, err
	})
}

func (r *Reader) labelledOfKind(ctx context.Context, kind catalog.Kind, namespace string) ([]labelledObject, error) {
	type key struct{ kube.Selection }
	selection := kube.Selection{Resource: kind.Resource(), Namespace: namespace, Labels: meta.AnyRelease}
	return live.Costly(ctx, r.hub, key{selection}, func(ctx context.Context) (objects []labelledObject, _ error) {
		err := r.cluster.List(ctx, selection, func(object *unstructured.Unstructured) error {
			if release, ok := applier(object); ok {
				objects = append(objects, labelledObject{release, r.statusOf(ctx, object), outlineOf(object)})
			}
			return nil
		})
		return objects, err
	})
}

// applier returns the release that has applied an object, unless that is a hook. The labels alone would not do,
// because controllers copy them, for example from a Service to its EndpointSlices.
func applier(object *unstructured.Unstructured) (plan.Release, bool) {
	release, named := meta.ReleaseOf(object)
	applied := slices.ContainsFunc(object.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == meta.Manager })
	hints, _ := meta.HintsOf(bundle.Object{Unstructured: object}) // A hint that is not valid makes no hook.
	return release, named && release.Namespace != "" && applied && hints.Hook == nil
}

func (r *Reader) statusOf(ctx context.Context, object *unstructured.Unstructured) plan.ObjectStatus {
	verdict := r.explainedHealth(ctx, object, nil)
	return plan.ObjectStatus{
		Ref:     bundle.Object{Unstructured: object}.Ref(),
		Health:  cmp.Or(verdict.Health, plan.Ready), // An object of a kind that reports no health only has to exist.
		Message: redact.About(object).Unless(r.showSecrets).Text(verdict.Message),
	}
}

// outlineOf returns what is needed to relate an object to others. It leaves out the bulk: data, schemas, status and managed fields.
func outlineOf(object *unstructured.Unstructured) *unstructured.Unstructured {
	outline := object.DeepCopy()
	for _, field := range []string{"data", "binaryData", "stringData", "status"} {
		delete(outline.Object, field)
	}
	outline.SetManagedFields(nil)
	if meta.IsCRD(bundle.Object{Unstructured: object}.Ref()) {
		for _, version := range mapsAt(outline.Object, "spec", "versions") {
			delete(version, "schema")
		}
	}
	return outline
}

// releases returns the names that were found, in order.
func (l *labelled) releases() []plan.Release {
	return slices.SortedFunc(maps.Keys(l.objects), compareReleases)
}

func compareReleases(a, b plan.Release) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// release returns as much of a release as its labelled objects tell. Those can show that it is in trouble, but never that it is
// ready: an object that the user may not read may be failing, another may be missing, and a run may be under way.
func (l *labelled) release(name plan.Release) *view.Release {
	v := &view.Release{Objects: []plan.ObjectStatus{}, Edges: []view.Edge{}}
	v.Release, v.FromLabels, v.Health, v.Total = name, true, plan.Unknown, len(l.objects[name])
	for _, object := range l.objects[name] {
		v.Objects, v.Health = append(v.Objects, object.status), engine.Worse(v.Health, object.status.Health)
		if object.status.Health == plan.Ready {
			v.Ready++
		}
	}
	return v
}

// addLabelled adds the releases whose records the user may not read.
// recordsIn is the namespace whose records are in the list already, if there is one.
func (r *Reader) addLabelled(ctx context.Context, v *view.Releases, recordsIn string) error {
	found, err := r.labelled(ctx)
	if err != nil {
		return err
	}
	v.OnlyNamespace, v.Problems = found.only, append(v.Problems, problems(found.unread)...)
	for _, name := range found.releases() {
		if name.Namespace != recordsIn {
			v.Releases = append(v.Releases, found.release(name).ReleaseRow)
		}
	}
	// The Event of a failed install outlasts the next install.
	v.FailedInstalls = slices.DeleteFunc(v.FailedInstalls, func(failure view.FailedInstall) bool {
		return slices.ContainsFunc(v.Releases, func(row view.ReleaseRow) bool { return row.Release == failure.Release })
	})
	v.FromLabels = recordsIn == "" || slices.ContainsFunc(v.Releases, func(row view.ReleaseRow) bool { return row.FromLabels })
	slices.SortFunc(v.Releases, func(a, b view.ReleaseRow) int { return compareReleases(a.Release, b.Release) })
	return nil
}

// labelledRelease is Release for a user who may not read the record. It returns refusal if they may read none of its objects either.
func (r *Reader) labelledRelease(ctx context.Context, name plan.Release, refusal error) (*view.Release, error) {
	// The chosen namespace comes first, as in the list of releases. A link from elsewhere works too if the objects are beside the record.
	for _, namespace := range slices.Compact([]string{namespaceOf(ctx), name.Namespace}) {
		found, err := r.labelled(WithNamespace(ctx, namespace))
		if err != nil {
			return nil, err
		}
		if len(found.objects[name]) > 0 {
			v := found.release(name)
			v.Problem = problem(found.unread)
			return v, nil
		}
		if found.only == "" {
			break
		}
	}
	return nil, refusal
}
