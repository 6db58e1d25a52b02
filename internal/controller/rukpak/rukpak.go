// Package rukpak adapts rukpak's BundleDeployment to the reconciler: it translates the spec, and writes the status.
package rukpak

import (
	"context"
	"encoding/json"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/controller/reconciler"
	"dunnage.dev/dunnage/internal/controller/rukpak/v1alpha1"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// Register starts reconciling BundleDeployments as soon as the cluster serves the kind and
// the controller may list it. Their records are stored in the given namespace.
func Register(mgr manager.Manager, releases *reconciler.Reconciler, namespace string) error {
	v1alpha1.AddToScheme(mgr.GetScheme())
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		backoff := kube.Backoff{First: time.Second, Max: 30 * time.Second}
		for attempt := 0; ctx.Err() == nil; attempt++ {
			err := mgr.GetAPIReader().List(ctx, &v1alpha1.BundleDeploymentList{}, client.Limit(1))
			if err == nil {
				return releases.Register(&v1alpha1.BundleDeployment{}, adapter{namespace})
			}
			if attempt == 0 {
				mgr.GetLogger().Info("BundleDeployments are not served until deploy/rukpak is installed", "cause", err.Error())
			}
			_ = backoff.Wait(ctx, attempt) // It fails only when the context ends, which ends the loop.
		}
		return nil
	}))
}

// adapter is the reconciler.Adapter for BundleDeployments.
type adapter struct{ namespace string }

// formatOf returns the bundle format of a provisioner class, or "" if the class is not one of rukpak's own.
func formatOf(class string) origin.Format {
	return map[string]origin.Format{
		"core-rukpak-io-plain":    origin.Plain,
		"core-rukpak-io-registry": origin.OLM,
		"core-rukpak-io-helm":     origin.Chart,
	}[class]
}

// Handles accepts rukpak's own provisioner classes. An object that has moved to another class is accepted only to remove its finalizer.
func (adapter) Handles(object client.Object) bool {
	bd := object.(*v1alpha1.BundleDeployment)
	awaitsFinalizer := bd.DeletionTimestamp != nil && controllerutil.ContainsFinalizer(bd, v1.Finalizer)
	return formatOf(bd.Spec.ProvisionerClassName) != "" || awaitsFinalizer
}

func (a adapter) SpecOf(object client.Object) reconciler.Spec {
	bd := object.(*v1alpha1.BundleDeployment)
	c, badConfig := readConfig(bd.Spec.Config)
	s := c.spec()
	s.Release, s.AsController = plan.Release{Namespace: a.namespace, Name: bd.Name}, true
	if formatOf(bd.Spec.ProvisionerClassName) == "" {
		s.Deletion = v1.Deletion{Policy: v1.KeepRelease} // Another provisioner now manages the objects.
	}
	if json.Unmarshal([]byte(bd.Annotations[failureAnnotation]), &s.Failure) != nil {
		s.Failure = nil
	}
	from, badSource := a.placeOf(bd.Spec.Template.Spec)
	s.Inputs, s.Credentials = from.configMaps, from.credentials
	s.Request = func(data reconciler.Data) (origin.Request, error) {
		if badSource != nil {
			return origin.Request{}, badSource
		}
		return origin.Request{Sources: []origin.Source{c.configure(from.withData(data))}}, badConfig
	}
	if badConfig != nil && bd.DeletionTimestamp != nil { // The invalid config may have been meant to keep the release.
		s.Precondition = func(context.Context, *kube.Cluster) (string, string) {
			return v1.ReasonDeletionBlocked, badConfig.Error()
		}
	}
	return s
}
