// Package rukpak serves rukpak's BundleDeployment: it tells the loop what a spec asks for, and words the status.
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

// longestPause is between two looks for the kind.
const longestPause = 30 * time.Second

// Register has the loop serve BundleDeployments from the time that the cluster
// has the kind and lets the controller list it. Their records go in the namespace.
func Register(mgr manager.Manager, l *reconciler.Loop, namespace string) error {
	v1alpha1.AddToScheme(mgr.GetScheme())
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		for pause := time.Second; ; pause = min(2*pause, longestPause) {
			err := mgr.GetAPIReader().List(ctx, &v1alpha1.BundleDeploymentList{}, client.Limit(1))
			if err == nil {
				return l.Register(&v1alpha1.BundleDeployment{}, kind{namespace})
			}
			if pause == time.Second {
				mgr.GetLogger().Info("BundleDeployments are not served until deploy/rukpak is installed", "cause", err.Error())
			}
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(pause):
			}
		}
	}))
}

type kind struct{ namespace string }

// formatOf returns "" for a class that is not one of rukpak's own.
func formatOf(class string) origin.Format {
	return map[string]origin.Format{"core-rukpak-io-plain": origin.Plain, "core-rukpak-io-registry": origin.OLM, "core-rukpak-io-helm": origin.Chart}[class]
}

// Serves takes an object that has moved to another class only to release its finalizer.
func (kind) Serves(object client.Object) bool {
	bd := object.(*v1alpha1.BundleDeployment)
	return formatOf(bd.Spec.ProvisionerClassName) != "" || bd.DeletionTimestamp != nil && controllerutil.ContainsFinalizer(bd, v1.Finalizer)
}

func (k kind) Describe(object client.Object) reconciler.Subject {
	bd := object.(*v1alpha1.BundleDeployment)
	c, badConfig := readConfig(bd.Spec.Config)
	s := c.subject()
	s.Release, s.OwnIdentity = plan.Release{Namespace: k.namespace, Name: bd.Name}, true
	if formatOf(bd.Spec.ProvisionerClassName) == "" {
		s.Deletion = v1.Deletion{Policy: v1.KeepRelease} // The objects are now another provisioner's.
	}
	if json.Unmarshal([]byte(bd.Annotations[failureAnnotation]), &s.Failure) != nil {
		s.Failure = nil
	}
	from, badSource := k.placeOf(bd.Spec.Template.Spec)
	s.Inputs, s.Logins = from.configMaps, from.logins
	s.Request = func(data reconciler.Data) (origin.Request, error) {
		if badSource != nil {
			return origin.Request{}, badSource
		}
		return origin.Request{Sources: []origin.Source{c.configure(from.with(data))}}, badConfig
	}
	if badConfig != nil && bd.DeletionTimestamp != nil { // It may have been meant to keep something.
		s.Hold = func(context.Context, *kube.Cluster) (string, string) {
			return v1.ReasonDeletionBlocked, badConfig.Error()
		}
	}
	return s
}
