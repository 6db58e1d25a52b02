package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// planWhenIdle plans from a state that no other run is in the middle of changing.
// It takes no lock unless the record or a Lease shows a run that is under way, or was killed.
func (r *run) planWhenIdle(ctx context.Context, goal Goal) (*prepared, error) {
	if p := r.unchanged; p != nil {
		r.unchanged = nil
		if r.TrustLastPlan && !<-r.findLease(ctx) {
			return p, nil
		}
	}
	for {
		r.stale = false
		hasLease := r.findLease(ctx)
		rec, cluster, err := r.read(ctx, goal)
		if err != nil {
			return nil, err
		}
		justLocked, err := r.awaitOtherRun(ctx, rec, hasLease)
		if err != nil {
			return nil, err
		}
		if justLocked {
			continue // The other run may have changed the record.
		}

		p, err := r.prepare(ctx, goal, rec, cluster)
		if errors.Is(err, errReplan) {
			continue
		}
		if errors.Is(err, ErrNotFound) {
			r.collectLeftovers(ctx, goal, rec)
		}
		if err != nil {
			return nil, err
		}
		r.inheritCRDLocks(p)
		if err := r.awaitCRDs(ctx, p); err != nil || !r.stale {
			return p, err
		}
	}
}

// awaitOtherRun locks the release if there is a sign of another run of it, and reports whether it has done so.
func (r *run) awaitOtherRun(ctx context.Context, rec *record.Record, hasLease <-chan bool) (locked bool, _ error) {
	if r.lock != nil {
		return false, nil
	}
	latest := rec.Latest()
	pending := latest != nil && latest.State == plan.Pending
	if !pending && !<-hasLease {
		return false, nil
	}
	err := r.lockRelease(ctx, r.name.Namespace)
	switch {
	case err == nil:
		r.foundLease = true
		return true, nil
	case kube.WebhookDown(err), kube.Denied(err):
		// Only an approved plan may exempt the lock. If the run has to wait for the lock after that, it plans again.
		r.foundLease = true
		return false, nil
	case apierrors.IsForbidden(err) && !pending:
		return false, nil // The record is complete, so a user who may only read can still plan from it.
	}
	return false, err
}

// awaitCRDs waits for the runs of other releases that have locked one of the plan's CRDs. It sets stale if such a run has changed the CRD.
func (r *run) awaitCRDs(ctx context.Context, p *prepared) error {
	for _, item := range p.Items {
		locked := meta.IsCRD(item.Ref) && item.Meta != nil && item.Meta.GetAnnotations()[meta.LockKey] != ""
		if !locked {
			continue
		}
		if _, err := lock.AwaitCRD(ctx, r.cluster, item.Ref.Name, r.lock, r.lockOptions()); err != nil {
			return err
		}
		if !r.stale {
			continue
		}
		// If the lock has merely expired, because its run was killed, the CRD is unchanged and the plan is still valid.
		now, err := r.cluster.Metadata.Resource(meta.CRDs()).Get(ctx, item.Ref.Name, metav1.GetOptions{})
		r.stale = err != nil || now.ResourceVersion != item.Meta.GetResourceVersion()
		if r.stale {
			return nil
		}
	}
	return nil
}

// takeLocks locks the release, and the CRDs that have to be locked before the walk.
func (r *run) takeLocks(ctx context.Context, p *prepared) error {
	if err := r.createReleaseNamespace(ctx, p); err != nil {
		return err
	}
	crds, leaseNamespace := p.plan.CRDsToLock(), r.name.Namespace
	switch {
	case !p.plan.Storage.StoresRecord && len(crds) == 0:
		return nil // There is nothing to lock, and the namespace may be terminating, so that it accepts no Lease.
	case p.NamespaceTerminating:
		leaseNamespace = backup.FallbackNamespace
	case !p.Recorded:
		if p.plan.Storage.DeletesNamespace {
			leaseNamespace = backup.FallbackNamespace // The run's own namespace may be terminating, and the Lease would be deleted with it.
		}
		if err := r.cluster.EnsureNamespace(ctx, leaseNamespace); err != nil {
			return err
		}
	}
	if err := r.lockRelease(ctx, leaseNamespace); err != nil {
		return err
	}
	r.inheritCRDLocks(p)
	return r.lockCRDs(ctx, p.plan)
}

// lockCRDs locks the CRDs that are locked before the walk. It then waits for a run that has just locked one of the rest, as
// the other's own may be among the first. Neither has changed anything yet, so one can give way and plan again.
func (r *run) lockCRDs(ctx context.Context, p *model.Plan) error {
	first := p.CRDsToLockFirst()
	if len(first) == 0 {
		return nil
	}
	for _, name := range first {
		if err := r.lock.LockCRD(ctx, name, r.lockOptions()); err != nil {
			return err
		}
	}
	for _, name := range p.CRDsToLock() {
		if slices.Contains(first, name) {
			continue
		}
		if _, err := lock.AwaitCRD(ctx, r.cluster, name, r.lock, r.lockOptions()); err != nil {
			return err
		}
	}
	return nil
}

// lockRelease acquires the release's Lease in a namespace, unless the run has it already.
func (r *run) lockRelease(ctx context.Context, namespace string) error {
	if r.lock != nil {
		return nil
	}
	return r.withExemption(ctx, func() (err error) {
		r.lock, err = lock.Acquire(ctx, r.cluster, namespace, r.name.Name, r.lockOptions())
		r.progress.reset() // The wait for this lock is over.
		return err
	})
}

// lockOptions makes any wait for a lock mark the plan as stale.
func (r *run) lockOptions() lock.Options {
	return lock.Options{
		Timeout: r.Timeout, WithExemption: r.withExemption, Progress: r.progress.encode, Planning: true,
		// A pause is not published: it is over by the time that the Lease can be written.
		OnPause: func(message string) { r.tellUser(plan.Event{Type: plan.EventWaiting, Message: message}) },
		OnWait: func(message string) {
			r.stale = true
			r.emit(plan.Event{Type: plan.EventWaiting, Message: message})
		},
	}
}

// createReleaseNamespace creates the namespace of the Lease and the record, if the plan creates it.
// It sends all that the bundle says of it: a policy may demand a label, and some are read only when a namespace is created.
func (r *run) createReleaseNamespace(ctx context.Context, p *prepared) error {
	item := p.ReleaseNamespace()
	if item == nil || item.Meta != nil || item.Desired == nil || !item.Action.Writes() {
		return nil
	}
	namespace := item.Desired.Unstructured.DeepCopy()
	namespace.SetResourceVersion(kube.CreateOnly)
	created, err := kube.Fetch(ctx, func() (*unstructured.Unstructured, error) {
		return r.cluster.Apply(ctx, item.Resource(), namespace, kube.Write{Manager: meta.Manager})
	})
	switch {
	case apierrors.IsConflict(err):
		r.stale = true // Someone else has created it since the plan was made.
	case err != nil:
		return fmt.Errorf("create the namespace %s: %w", item.Ref.Name, err)
	default:
		r.createdNamespace = true
		p.earlier = model.Results{item.Ref: {Touched: true, Object: created}}
	}
	return nil
}
