package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/plan"
)

const servingTimeout = 2 * time.Minute

var (
	// ErrRefused means that the plan has an error among its findings. Nothing was written.
	ErrRefused = errors.New("the restore is refused")
	// ErrIncomplete means that some objects were not restored. Result.Findings names them.
	ErrIncomplete = errors.New("not every object was restored")
)

// RestoreOptions are the settings of the writing part of a restore.
type RestoreOptions struct {
	// Target takes the backup of the objects that are overwritten. Its namespace,
	// which must be set, holds the lock while a CRD is widened.
	Target Target
	Lock   lock.Options
	// OnProgress is told how many objects have been written, by one call at a time.
	OnProgress func(done, total int)
}

// Result is what a restore did.
type Result struct {
	Counts
	Findings plan.Findings `json:"findings,omitempty"`
	// Backup holds the objects that were overwritten, as they were before.
	Backup *Info `json:"backup,omitempty"`
	// LaterBackups have the objects that someone wrote to after that backup.
	LaterBackups []Info `json:"laterBackups,omitempty"`
}

// restoration is a plan that is being carried out.
type restoration struct {
	*Plan
	RestoreOptions
	failed, ownerless, statusless tally.Objects
	// refused has the reference of each object in failed.
	refused sync.Map

	// saving is held during a backup. It guards copies, which has the latest copy of each object that is overwritten.
	saving sync.Mutex
	copies map[types.UID]savedCopy

	counting sync.Mutex
	result   Result
	total    int
}

// Restore carries out a plan. After a failure or a kill, check and restore again:
// that finishes the objects that were begun.
func Restore(ctx context.Context, p *Plan, options RestoreOptions) (Result, error) {
	if p.Findings.Refused() {
		return Result{}, ErrRefused
	}
	r := &restoration{Plan: p, RestoreOptions: options, copies: map[types.UID]savedCopy{}}
	for _, k := range p.Kinds {
		r.total += k.Created + k.Overwritten
	}
	err := r.run(ctx)
	r.result.Findings = slices.Concat(r.ownerless.Finding(plan.Finding{
		Severity: plan.Warning, Code: code.OwnerGone,
		Summary: fmt.Sprintf("%d of %d objects had an owner that is neither in the backup nor in the cluster", r.ownerless.Count(), r.total),
		Hint:    "They are restored without that reference, with which the garbage collector would delete them",
	}), r.statusless.Finding(plan.Finding{
		Severity: plan.Warning, Code: code.RestorePrunes,
		Summary: fmt.Sprintf("%d of %d objects are restored without their status, which could not be written", r.statusless.Count(), r.total),
	}), r.failed.Finding(plan.Finding{
		Severity: plan.Error, Code: code.RestoreFailed,
		Summary: fmt.Sprintf("%d of %d objects could not be restored", r.failed.Count(), r.total),
		Hint:    "Run it again once the cause is gone; it goes on where it stopped",
	}))
	if err == nil && r.failed.Count() > 0 {
		err = ErrIncomplete
	}
	return r.result, err
}

func (r *restoration) run(ctx context.Context) error {
	if err := r.saveOverwritten(ctx); err != nil {
		return err
	}
	for _, name := range r.Namespaces {
		if err := EnsureNamespace(ctx, r.cluster, name); err != nil {
			return err
		}
	}
	for _, k := range r.Kinds {
		if err := r.changeCRD(ctx, r.destinations[k.Name]); err != nil {
			return fmt.Errorf("%s CRD %s: %w", k.CRD, k.Name, err)
		}
	}
	if err := r.each(ctx, r.noting(r.restore)); err != nil {
		return err
	}
	// An owner has a UID only once it exists, so the references come last.
	served, err := r.cluster.Catalog(ctx)
	if err != nil {
		return fmt.Errorf("read the cluster's kinds: %w", err)
	}
	return r.each(ctx, r.noting(linker{r, served, r.failed.Count() == 0}.link))
}

// noting lets the other objects go ahead when the server refuses one.
func (r *restoration) noting(fn func(context.Context, *destination, Views) error) func(context.Context, *destination, Views) error {
	return func(ctx context.Context, d *destination, all Views) error {
		err := fn(ctx, d, all)
		if kube.Inadmissible(err) || kube.WebhookDown(err) || raced(err) || writer.IsLoss(err) {
			r.refused.Store(all.Ref(), true)
			r.failed.Add(all.Ref(), redact.About(all[0]).Text(err.Error()))
			return nil
		}
		return err
	}
}

func (r *restoration) changeCRD(ctx context.Context, d *destination) error {
	var written *meta.CRD
	var err error
	switch d.change {
	case CreateCRD:
		written, err = kube.Fetch(ctx, func() (*meta.CRD, error) {
			return r.cluster.CRDs.Create(ctx, d.crd, metav1.CreateOptions{FieldManager: meta.Manager})
		})
	case WidenCRD:
		if err := EnsureNamespace(ctx, r.cluster, r.Target.Namespace); err != nil {
			return err
		}
		err = lock.WithCRD(ctx, r.cluster, r.Target.Namespace, d.name, r.Lock, func(ctx context.Context) (err error) {
			written, err = r.widenCRD(ctx, d)
			return err
		})
	default:
		return nil
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, servingTimeout, fmt.Errorf("the server did not serve it within %s; see its conditions", servingTimeout))
	defer cancel()
	return r.cluster.AwaitCRD(ctx, written)
}

func (r *restoration) widenCRD(ctx context.Context, d *destination) (written *meta.CRD, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := r.cluster.CRD(ctx, d.name)
		if err != nil {
			return err
		}
		if live.UID != d.live.UID || live.Generation != d.live.Generation {
			return errors.New("it has changed since the check")
		}
		live.Spec = d.crd.Spec
		written, err = r.cluster.CRDs.Update(ctx, live, metav1.UpdateOptions{FieldManager: meta.Manager})
		return err
	})
	return written, err
}

func (r *restoration) advance(count *int) {
	r.counting.Lock()
	defer r.counting.Unlock()
	*count++
	if r.OnProgress != nil && count != &r.result.Skipped {
		done := r.result.Created + r.result.Overwritten
		r.OnProgress(done, max(done, r.total))
	}
}
