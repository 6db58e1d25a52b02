package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/rollout"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// conclude records how a walk has ended. A walk that failed before it wrote anything leaves the record as it was before the run.
func (r *run) conclude(ctx context.Context, p *prepared, draft *recordDraft, outcome rollout.Outcome) error {
	if !p.Recorded {
		return nil
	}
	interrupted := ctx.Err() != nil
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()

	succeeded := outcome.Err == nil
	untouched := !succeeded && !outcome.Wrote
	ended := succeeded && p.EndsRelease
	neverExisted := untouched && p.Record == nil
	if r.recordDeleted || ended || neverExisted {
		if err := r.deleteRecord(ctx); err != nil {
			return err
		}
		r.result.Revision = 0
		return nil
	}
	if draft == nil {
		return nil
	}

	final := draft.record
	switch {
	case untouched:
		final = p.Record
		r.store.MarkDamage(final)
	case succeeded:
		draft.finish(outcome.Results, plan.Succeeded, "")
	case interrupted:
		draft.finish(outcome.Results, plan.Interrupted, "its run was interrupted")
	default:
		draft.finish(outcome.Results, plan.Failed, r.causeOf(p, outcome))
	}
	r.result.Revision = final.Latest().Number
	return r.saveAndCollect(ctx, final, p.Record != nil)
}

// saveAndCollect saves the record, and deletes the Secrets that it no longer refers to.
// A first install has none of those, unless it follows a run that was killed.
func (r *run) saveAndCollect(ctx context.Context, rec *record.Record, existedBefore bool) error {
	hasGarbage := kube.Prefetch(existedBefore, func() (bool, error) { return r.store.HasGarbage(ctx, rec) })
	if err := r.withExemption(ctx, func() error { return r.store.Save(ctx, rec) }); err != nil {
		return err
	}
	if existedBefore || r.foundLease {
		if found, _ := hasGarbage(); found {
			_ = r.store.Collect(ctx, rec) // The next run collects whatever this one misses.
		}
	}
	return nil
}

// deleteRecord deletes the record and then the Lease. The walk calls it too, before it deletes the release's namespace.
func (r *run) deleteRecord(ctx context.Context) error {
	if r.recordDeleted {
		return nil
	}
	if r.lock != nil {
		_ = r.lock.UnlockCRDs(ctx) // Without the record, a later run could not find the CRDs that are still locked.
	}
	if err := r.withExemption(ctx, func() error { return r.store.Delete(ctx) }); err != nil {
		return err
	}
	r.recordDeleted = true
	if r.lock != nil {
		_ = r.lock.Release(ctx) // A Lease that is left behind expires.
	}
	return nil
}

// causeOf words a failure for the history or an Event. Others read those, so --show-secrets does not apply.
func (r *run) causeOf(p *prepared, outcome rollout.Outcome) string {
	i := slices.IndexFunc(outcome.Findings, func(f plan.Finding) bool { return f.Severity == plan.Error })
	if i < 0 || r.mayQuoteSecret(outcome.Findings[i].Ref) {
		return p.Secrets.Text(outcome.Err.Error())
	}
	summary, _, _ := strings.Cut(outcome.Findings[i].Summary, "\n")
	return p.Secrets.Text(fmt.Sprintf("%v: %.300s", outcome.Err, summary))
}

// finish puts into the draft how the walk has ended, and what it did with each object.
func (d *recordDraft) finish(results model.Results, state plan.RevisionState, message string) {
	succeeded := state == plan.Succeeded
	latest := d.record.Latest()
	latest.State = state
	if message != "" {
		latest.Message = message
	}
	if succeeded {
		d.record.HistoryLost = false
	}
	d.record.Inventory = nil
	for _, item := range d.Items {
		entry, kept := d.finalEntry(item, results[item.Ref], succeeded)
		if !kept {
			continue
		}
		if succeeded && !item.LeftAlone {
			entry.BeforeFailedRun, entry.Spared = record.Content{}, false
		}
		d.record.Inventory = append(d.record.Inventory, entry)
	}
	d.markRunningWorkloads(succeeded)
	d.trimHistory()
}

// finalEntry returns an item's entry in the inventory after the walk, and whether it still has one.
func (d *recordDraft) finalEntry(item *model.Item, result model.Result, succeeded bool) (record.Entry, bool) {
	entry, intended := d.intended[item]
	switch {
	case leavesInventory(item, result, succeeded):
		return record.Entry{}, false

	case intended && result.Done && result.Object != nil:
		if kind := result.Registered; kind != nil {
			entry.Resource = kind.Plural
			if !kind.Namespaced {
				entry.Ref.Namespace = ""
			}
		}
		if result.Existed && item.Entry == nil {
			entry.Since = 0 // The run has not created the object, so a rollback must not treat it as new.
		}
		return withLiveState(entry, item, result, result.Object), true

	case intended && result.Touched:
		// The write may have happened. The entry keeps its empty hash, so the next run compares the object in full.
		if result.Object != nil {
			entry.UID = result.Object.GetUID()
		}
		return entry, true

	case item.Action == plan.None && item.Desired != nil && !item.IsHook() && item.Meta != nil:
		if !intended {
			entry = d.entryOf(item, 0)
		}
		if result.Object != nil { // It was repaired after a hook.
			return withLiveState(entry, item, result, result.Object), true
		}
		return withLiveState(entry, item, result, item.Meta), true

	case d.isNamespaceOfKilledRun(item):
		return withLiveState(*item.Entry, item, result, item.Meta), true

	case item.LeftAlone && item.Entry.Spared && item.Meta == nil && item.ReadErr == nil:
		return record.Entry{}, false // Someone has deleted an object that an earlier run kept. No run would otherwise notice.

	case item.Entry != nil:
		return *item.Entry, true
	}
	return record.Entry{}, false
}

func leavesInventory(item *model.Item, result model.Result, succeeded bool) bool {
	unmanaged := item.UsedAsIs || result.FoundUnmanaged
	switch {
	case result.Gone:
		return true
	case succeeded:
		return unmanaged || item.LeavesRecord
	}
	return unmanaged && item.Entry == nil
}

// isNamespaceOfKilledRun reports whether an item is the release's namespace, which a run created for the record
// and was killed before it recorded the UID. The namespace is in no bundle, so no later apply would complete its entry.
func (d *recordDraft) isNamespaceOfKilledRun(item *model.Item) bool {
	return item.LeftAlone && item == d.ReleaseNamespace() && item.Entry.UID == "" && item.Meta != nil && item.OwnedBy(d.Release, item.Meta)
}

// withLiveState completes an entry with what lets the next run recognise the object, and detect drift from its metadata alone.
func withLiveState(entry record.Entry, item *model.Item, result model.Result, live metav1.Object) record.Entry {
	entry.UID, entry.FieldsHash, entry.Replicas = live.GetUID(), "", item.Replicas
	entry.OutcomeUnknown = item.RunsOnce() && !item.IsHook() && !wasSeenReady(item, result)
	if !item.Differs && !result.FoundDifferent {
		entry.FieldsHash = fields.Hash(live, meta.IsCRD(item.Ref))
	}
	return entry
}

// wasSeenReady reports whether the walk has found an object ready, or the plan has and the walk has not replaced it.
func wasSeenReady(item *model.Item, result model.Result) bool {
	replaced := item.Action == plan.Create || item.Action == plan.Recreate
	readyBefore := item.Live != nil && health.Of(item.Live, false).Health == plan.Ready
	if readyBefore && !replaced {
		return true
	}
	return result.SeenReady
}
