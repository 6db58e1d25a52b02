// Package release adapts the kind Release to the reconciler: it translates the spec, and writes the status.
package release

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"dunnage.dev/dunnage"
	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/controller/reconciler"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// adapter is the reconciler.Adapter for Releases.
type adapter struct {
	// cache has the Releases of all tenants. See tenantView for what one of them may learn from it.
	cache client.Reader
}

// Register starts reconciling Releases.
func Register(ctx context.Context, mgr manager.Manager, releases *reconciler.Reconciler) error {
	if err := mgr.GetFieldIndexer().IndexField(ctx, &v1.Release{}, dependsOnIndex, indexDependencies); err != nil {
		return err
	}
	return releases.Register(&v1.Release{}, adapter{mgr.GetCache()})
}

func (a adapter) SpecOf(object client.Object) reconciler.Spec {
	r := object.(*v1.Release)
	s := Settings(r.Spec)
	s.Release, s.ServiceAccount = plan.Release{Namespace: r.Namespace, Name: r.Name}, r.Spec.ServiceAccountName
	s.Failure = r.Status.Failure
	s.Outside.Omitted = int(r.Status.OmittedOutside)
	for _, ref := range r.Status.Outside {
		s.Outside.Refs = append(s.Outside.Refs, bundle.Ref(ref))
	}
	for _, name := range r.Status.Services {
		s.Outside.Services = append(s.Outside.Services, local(r, "Service", name))
	}
	s.Inputs, s.Credentials = inputs(r)
	s.Request = func(data reconciler.Data) (origin.Request, error) { return request(r, data) }
	s.Precondition = func(ctx context.Context, c *kube.Cluster) (string, string) {
		if r.DeletionTimestamp != nil {
			return a.checkDependents(ctx, c, r)
		}
		return a.checkDependencies(ctx, c, r)
	}
	s.Departing = func(ctx context.Context) []plan.Release { return a.departing(ctx, r.Namespace) }
	return s
}

// Settings translates the fields of a spec that say how to run. It leaves out the sources and the identity.
func Settings(spec v1.ReleaseSpec) reconciler.Spec {
	s := reconciler.Spec{
		Interval: duration(spec.Interval), RetryInterval: duration(spec.RetryInterval), Suspended: spec.Suspend,
		Options: dunnage.Options{
			Timeout: duration(spec.Timeout), NoWait: spec.NoWait, NoRollback: spec.NoRollback, NoHooks: spec.NoHooks,
			Adopt: spec.Adopt, Instances: reconciler.InstancesOf(spec.Instances), KeepVolumes: spec.KeepVolumes,
		},
		Deletion: spec.Deletion, SettingsPath: "spec.",
	}
	for _, permit := range spec.Allow {
		s.Options.Allow = append(s.Options.Allow, plan.Permit{Code: plan.Code(permit.Code), Object: permit.Object})
	}
	return s
}

func duration(d *metav1.Duration) time.Duration {
	if d == nil {
		return 0
	}
	return d.Duration
}
