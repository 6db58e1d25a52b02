package observe

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/helmrecord"
	"dunnage.dev/dunnage/plan"
)

// readInstallers reads the Helm releases, and the objects of Flux and Argo CD, that the live objects' labels and annotations name.
func (r *reader) readInstallers(ctx context.Context) error {
	releases := map[plan.Release]bool{}
	for _, item := range r.items {
		if item.Meta == nil {
			continue
		}
		if owner, ok := meta.HelmReleaseOf(item.Meta); ok && r.observed.Helm[owner] == nil {
			releases[owner] = true
		}
	}
	for release := range releases {
		found, err := Helm(ctx, r.c, release)
		if err != nil {
			return err
		}
		if found != nil {
			r.observed.Helm[release] = found
		}
	}
	return r.readReconcilers(ctx)
}

func (r *reader) readReconcilers(ctx context.Context) (err error) {
	isArgosCRD := func(item *reading) bool {
		return item.Meta != nil && meta.IsCRD(item.Ref) && meta.IsArgosCRD(item.Meta)
	}
	if slices.ContainsFunc(r.items, isArgosCRD) {
		if r.observed.ArgoApplications, err = applicationsByCRD(ctx, r.c, r.desired.Catalog); err != nil {
			return err
		}
	}
	r.observed.Reconcilers = map[bundle.Ref]model.ReconcilerState{}
	named := sets.New[bundle.Ref]()
	for _, item := range r.items {
		if item.Meta == nil {
			continue
		}
		reconciler, found := r.observed.ReconcilerOf(item.Ref, item.Meta)
		switch {
		case found && reconciler.Name != "":
			named.Insert(reconciler.Ref)
		case found && r.observed.ArgoApplications != nil:
			r.observed.Reconcilers[reconciler.Ref] = model.ReconcilerNotFound
		}
	}
	refs := named.UnsortedList()
	states, err := kube.Map(ctx, refs, func(ref bundle.Ref) (model.ReconcilerState, error) {
		return reconcilerState(ctx, r.c, r.desired.Catalog, ref)
	})
	for i, state := range states {
		r.observed.Reconcilers[refs[i]] = state
	}
	return err
}

// argoApplication is what is read of an Application of Argo CD.
type argoApplication struct {
	Spec struct {
		Destination struct {
			Server string `json:"server"`
			Name   string `json:"name"`
		} `json:"destination"`
	} `json:"spec"`
	Status struct {
		Resources []struct {
			Group string `json:"group"`
			Kind  string `json:"kind"`
			Name  string `json:"name"`
		} `json:"resources"`
	} `json:"status"`
}

// applicationsByCRD names, for each CRD, the Application that deploys it to this cluster. It returns nil if they cannot be listed.
func applicationsByCRD(ctx context.Context, c *kube.Cluster, kinds *catalog.Catalog) (map[string]string, error) {
	kind, served := kinds.Kinds[meta.ArgoApplications()]
	if !served {
		return nil, nil
	}
	byCRD := map[string]string{}
	err := c.List(ctx, kube.Selection{Resource: kind.Resource()}, func(object *unstructured.Unstructured) error {
		var application argoApplication
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &application); err != nil {
			return fmt.Errorf("read the Application %s: %w", object.GetName(), err)
		}
		to := application.Spec.Destination
		isLocal := to.Name == "in-cluster" || strings.HasPrefix(to.Server, "https://kubernetes.default.svc")
		isUnstated := to.Name == "" && to.Server == ""
		if !isLocal && !isUnstated {
			return nil
		}
		for _, resource := range application.Status.Resources {
			if meta.IsCRD(bundle.Ref{Group: resource.Group, Kind: resource.Kind}) {
				byCRD[resource.Name] = object.GetName()
			}
		}
		return nil
	})
	if apierrors.IsForbidden(err) || kube.NotServed(err) {
		return nil, nil
	}
	return byCRD, err
}

// reconcilerState reads an object of Flux or Argo CD. If this cluster lacks its kind or its namespace, it is taken
// to reconcile from a hub cluster.
func reconcilerState(ctx context.Context, c *kube.Cluster, kinds *catalog.Catalog, ref bundle.Ref) (model.ReconcilerState, error) {
	kind, served := kinds.Kinds[ref.GroupKind()]
	if !served {
		return model.MayReconcile, nil
	}
	found, active := false, false
	selection := kube.Selection{Resource: kind.Resource(), Namespace: ref.Namespace, Fields: "metadata.name=" + ref.Name}
	err := c.List(ctx, selection, func(object *unstructured.Unstructured) error {
		suspended, _, _ := unstructured.NestedBool(object.Object, "spec", "suspend")
		found, active = true, active || !suspended
		return nil
	})
	switch {
	case apierrors.IsForbidden(err), kube.NotServed(err):
		return model.MayReconcile, nil
	case err != nil, active:
		return model.MayReconcile, err
	case found:
		return model.ReconcilerSuspended, nil
	case ref.Namespace == "":
		return model.ReconcilerNotFound, nil
	}
	isElsewhere, err := c.NamespaceMissing(ctx, ref.Namespace)
	if isElsewhere || err != nil {
		return model.MayReconcile, err
	}
	return model.ReconcilerNotFound, nil
}

// Helm returns a Helm release, or nil if there is none. If the user may not list Helm's Secrets, it returns a release with none.
func Helm(ctx context.Context, c *kube.Cluster, name plan.Release) (*model.HelmRelease, error) {
	found, err := helmrecord.Find(ctx, c, name)
	if err != nil {
		return nil, err
	}
	if len(found.Revisions) == 0 && !found.Hidden {
		return nil, nil
	}
	release := &model.HelmRelease{Objects: found.Latest.Objects()}
	for _, revision := range found.Revisions {
		release.Secrets = append(release.Secrets, catalog.Object{Object: revision, Kind: found.Kind})
	}
	return release, nil
}
