package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/crd/change"
	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/engine/gate"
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
	// ErrIncomplete means that some objects were not restored. The findings of the result name them.
	ErrIncomplete = errors.New("not every object was restored")
)

// RunOptions are the settings of the writing part of a restore.
type RunOptions struct {
	// Target takes the backup of the objects that are overwritten. Its namespace,
	// which must be set, takes the Lease that locks a CRD while it is widened.
	Target backup.Target
	Lock   lock.Options
	// OnProgress is told how many objects have been written, by one call at a time.
	OnProgress func(done, total int)
}

// restoration is a plan that is being carried out.
type restoration struct {
	*Plan
	RunOptions
	failed, ownerless, statusless tally.Objects
	// refused has the reference of each object in failed.
	refused sync.Map

	gate *gate.Gate

	// counting guards the counts of result.
	counting sync.Mutex
	result   plan.Restored
	total    int
}

// Run carries out a plan. After a failure or a kill, check and restore again:
// that finishes the objects that were begun.
func Run(ctx context.Context, p *Plan, options RunOptions) (plan.Restored, error) {
	if p.Findings.Refused() {
		return plan.Restored{}, ErrRefused
	}
	r := &restoration{Plan: p, RunOptions: options}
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

func (r *restoration) run(ctx context.Context) (err error) {
	r.gate, err = r.openGate(ctx)
	if err == nil {
		err = r.writeAll(ctx)
	}
	return errors.Join(err, r.closeGate(ctx))
}

func (r *restoration) writeAll(ctx context.Context) error {
	for _, name := range r.Namespaces {
		if err := r.cluster.EnsureNamespace(ctx, name); err != nil {
			return err
		}
	}
	for _, k := range r.Kinds {
		if err := r.changeCRD(ctx, r.destinations[k.Name]); err != nil {
			return fmt.Errorf("%s CRD %s: %w", k.CRD, k.Name, err)
		}
	}
	if err := r.each(ctx, r.notingRefusals(r.restore)); err != nil {
		return err
	}
	// An owner has a UID only once it exists, so the references come last.
	served, err := r.cluster.Catalog(ctx)
	if err != nil {
		return fmt.Errorf("read the cluster's kinds: %w", err)
	}
	owners := linker{restoration: r, served: served, complete: r.failed.Count() == 0}
	return r.each(ctx, r.notingRefusals(owners.link))
}

// notingRefusals lets the other objects go ahead when the server refuses one.
func (r *restoration) notingRefusals(fn objectFunc) objectFunc {
	return func(ctx context.Context, d *destination, all backup.Views) error {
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
	editor := change.Editor{Cluster: r.cluster, Name: d.name, LockOptions: r.Lock, ServeTimeout: servingTimeout}
	switch d.change {
	case plan.CreateCRD:
		return editor.Create(ctx, d.crd)
	case plan.WidenCRD:
		return editor.WithLock(ctx, r.Target.Namespace, func(ctx context.Context, editor change.Editor) error {
			return editor.SetSpec(ctx, func(live change.Live) (*meta.CRD, error) {
				if live.CRD.UID != d.live.UID || live.CRD.Generation != d.live.Generation {
					return nil, errors.New("it has changed since the check")
				}
				return d.crd, nil
			})
		})
	}
	return nil
}

// advance adds an object to one of the counts of the result.
func (r *restoration) advance(count *int) {
	r.counting.Lock()
	defer r.counting.Unlock()
	*count++
	if r.OnProgress != nil && count != &r.result.Skipped {
		done := r.result.Created + r.result.Overwritten
		r.OnProgress(done, max(done, r.total))
	}
}
