// Package release serves the kind Release: it tells the loop what a spec asks for, and words the status.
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

// kind reads other Releases from the controller's cache, and shows a tenant only those of its own namespace.
type kind struct{ cache client.Reader }

// Register has the loop serve Releases.
func Register(ctx context.Context, mgr manager.Manager, l *reconciler.Loop) error {
	if err := mgr.GetFieldIndexer().IndexField(ctx, &v1.Release{}, dependsOnIndex, indexDependencies); err != nil {
		return err
	}
	return l.Register(&v1.Release{}, kind{mgr.GetCache()})
}

func (k kind) Describe(object client.Object) reconciler.Subject {
	r := object.(*v1.Release)
	s := Settings(r.Spec)
	s.Release, s.Account, s.Failure = plan.Release{Namespace: r.Namespace, Name: r.Name}, r.Spec.ServiceAccountName, r.Status.Failure
	s.Outside.Omitted = int(r.Status.OmittedOutside)
	for _, ref := range r.Status.Outside {
		s.Outside.Refs = append(s.Outside.Refs, bundle.Ref(ref))
	}
	for _, name := range r.Status.Services {
		s.Outside.Services = append(s.Outside.Services, local(r, "Service", name))
	}
	s.Inputs, s.Logins = inputs(r)
	s.Request = func(data reconciler.Data) (origin.Request, error) { return request(r, data) }
	s.Hold = func(ctx context.Context, c *kube.Cluster) (string, string) {
		if r.DeletionTimestamp != nil {
			return k.awaitDependants(ctx, c, r)
		}
		return k.awaitDependencies(ctx, c, r)
	}
	return s
}

// Settings returns what a spec says of how to run, and nothing of what or as whom.
func Settings(spec v1.ReleaseSpec) reconciler.Subject {
	s := reconciler.Subject{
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
