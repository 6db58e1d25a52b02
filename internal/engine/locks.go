package engine

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/plan"
)

func (n *run) lockOptions() lock.Options {
	return lock.Options{Timeout: n.Timeout, OnWait: func(message string) {
		n.waited = true
		n.emit(plan.Event{Type: plan.EventWaiting, Message: message})
	}}
}

func (n *run) lockRelease(ctx context.Context, namespace string) (err error) {
	if n.lock != nil {
		return nil
	}
	return n.pastOwnWebhooks(ctx, func() error {
		n.lock, err = lock.Acquire(ctx, n.c, namespace, n.name.Name, n.lockOptions())
		return err
	})
}

// planAlone plans from a state that no other run is in the middle of changing.
// It takes no lock unless the record or a Lease shows a run that is under way, or was killed.
func (n *run) planAlone(ctx context.Context, goal Goal) (*prepared, error) {
	for {
		n.waited = false
		leased := n.findLease(ctx)
		rec, cluster, err := n.read(ctx, goal)
		if err != nil {
			return nil, err
		}
		latest := rec.Latest()
		if pending := latest != nil && latest.State == plan.Pending; n.lock == nil && (pending || <-leased) {
			err := n.lockRelease(ctx, n.name.Namespace)
			switch {
			case err == nil:
				n.inherited = true
				continue
			case kube.WebhookDown(err):
				// Only an approved plan may exempt the lock from the webhook. If the run then has to wait for it, it plans again.
				n.inherited = true
			case pending || !apierrors.IsForbidden(err):
				return nil, err
			}
		}
		p, err := n.prepare(ctx, goal, rec, cluster)
		if errors.Is(err, errReplan) {
			continue
		} else if errors.Is(err, ErrNotFound) {
			n.collectLeftovers(ctx, goal, rec)
		}
		if err != nil {
			return nil, err
		}
		n.inheritHolds(p)
		if err := n.awaitCRDs(ctx, p); err != nil || !n.waited {
			return p, err
		}
	}
}

// awaitCRDs waits for other releases' runs that hold one of the plan's CRDs.
func (n *run) awaitCRDs(ctx context.Context, p *prepared) error {
	for _, item := range p.Items {
		if meta.IsCRD(item.Ref) && item.Meta != nil && item.Meta.GetAnnotations()[lock.Annotation] != "" {
			if _, err := lock.AwaitCRD(ctx, n.c, item.Ref.Name, n.lock, n.lockOptions()); err != nil {
				return err
			}
			if !n.waited {
				continue
			}
			// A holder that has died leaves its mark, and what was read is then still true.
			now, err := n.c.Metadata.Resource(meta.CRDs()).Get(ctx, item.Ref.Name, metav1.GetOptions{})
			if n.waited = err != nil || now.ResourceVersion != item.Meta.GetResourceVersion(); n.waited {
				return nil
			}
		}
	}
	return nil
}

// takeLocks locks the release, and the CRDs that the plan takes through more than one write.
func (n *run) takeLocks(ctx context.Context, p *prepared) error {
	if home := p.ReleaseNamespace(); home != nil && home.Meta == nil && home.Desired != nil && home.Action.Writes() {
		if err := n.createHome(ctx, p, home); err != nil {
			return err
		}
	}
	held, namespace := p.plan.CRDsToLock(), n.name.Namespace
	switch {
	case !p.plan.Storage.StoresRecord && len(held) == 0:
		return nil // There is nothing to lock, and the namespace may be too far gone to take a Lease.
	case p.NamespaceTerminating:
		namespace = backup.FallbackNamespace
	case !p.Recorded:
		if p.plan.Storage.DeletesNamespace {
			namespace = backup.FallbackNamespace // Its own may take no Lease any more, and would take the lock with it.
		}
		if err := backup.EnsureNamespace(ctx, n.c, namespace); err != nil {
			return err
		}
	}
	if err := n.lockRelease(ctx, namespace); err != nil {
		return err
	}
	n.inheritHolds(p)
	for _, name := range held {
		if err := n.lock.HoldCRD(ctx, name, n.lockOptions()); err != nil {
			return err
		}
	}
	return nil
}

// createHome makes the namespace that the lock and the record need. The walk applies the rest of it.
func (n *run) createHome(ctx context.Context, p *prepared, home *model.Item) error {
	namespace := &unstructured.Unstructured{}
	namespace.SetGroupVersionKind(home.Ref.GroupKind().WithVersion("v1"))
	namespace.SetName(home.Ref.Name)
	namespace.SetLabels(meta.Labels(n.name, home.Ref))
	namespace.SetResourceVersion(kube.CreateOnly)
	created, err := kube.Fetch(ctx, func() (*unstructured.Unstructured, error) {
		return n.c.Apply(ctx, home.Resource(), namespace, kube.Write{Manager: meta.Manager})
	})
	switch {
	case apierrors.IsConflict(err):
		n.waited = true // Someone else was first.
	case err != nil:
		return fmt.Errorf("create the namespace %s: %w", home.Ref.Name, err)
	default:
		n.madeHome, p.earlier = true, model.Results{home.Ref: {Touched: true, Object: created}}
	}
	return nil
}
