package planner

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// RecoverInventory makes an inventory from the live objects that have a release's labels. An object that an earlier
// run left in the cluster has them too, and cannot be told from one of the last bundle. So every entry is spared from pruning.
func RecoverInventory(release plan.Release, labelled []catalog.Object) []record.Entry {
	var inventory []record.Entry
	seen := sets.New[types.UID]() // Two API groups may serve one object.
	for _, object := range labelled {
		ref := object.Ref()
		// This leaves out the objects to which a controller has only copied the labels, such as a Service's Endpoints.
		owned := model.MarkedBy(release, ref, object)
		if !owned || seen.Has(object.GetUID()) {
			continue
		}
		seen.Insert(object.GetUID())
		entry := record.Entry{
			Ref: ref, Version: object.Kind.Resource().Version, Resource: object.Kind.Plural, UID: object.GetUID(),
			Hook: hasHookAnnotation(object), Spared: true,
		}
		if ref != meta.NamespaceRef(release.Namespace) {
			entry.Content.Digest = record.UnknownDigest
		}
		inventory = append(inventory, entry)
	}
	slices.SortFunc(inventory, func(a, b record.Entry) int { return a.Ref.Compare(b.Ref) })
	return inventory
}

func hasHookAnnotation(object catalog.Object) bool {
	annotated := &unstructured.Unstructured{}
	annotated.SetGroupVersionKind(object.Kind.WithVersion(object.Kind.Resource().Version))
	annotated.SetAnnotations(object.GetAnnotations())
	hints, _ := meta.HintsOf(bundle.Object{Unstructured: annotated}) // They were checked before the object was applied.
	return hints.Hook != nil
}

// allowForDamage keeps a run from removing or scaling an object because of what the record has lost, and reports the damage.
func (r *resolver) allowForDamage() {
	// Without its last values and generated Secrets, a chart may render fewer objects than the user means it to.
	lostChartState := r.AppliesSource && r.Damage.LastBundle && len(r.Bundle.Memo) > 0

	var spared []bundle.Ref
	for _, item := range r.Items {
		switch {
		case item.Entry == nil:
			// A new object loses nothing by the damage.
		case item.Desired != nil && item.Entry.Content.Digest == record.UnknownDigest:
			// The bundle's replica count is taken to be unchanged, so that one which an autoscaler or a person has set stays.
			item.Entry.Replicas = fields.Replicas(item.Desired.Unstructured, scalePath(definitionInBundle(item), item.Version))
		case item.Leaving() && r.mustSpare(item, lostChartState):
			item.LeftAlone, item.Entry.Spared = true, true
			spared = append(spared, item.Ref)
		}
	}
	r.reportSkippedRevisions()
	if r.Damage.Any() {
		r.report(damageFinding(r.Request, lostChartState))
	}
	damaged := r.Damage.Any() || len(r.Damage.Originals) > 0
	if damaged && len(spared) > 0 {
		r.report(tally.About(plan.Finding{
			Severity: plan.Warning, Code: code.ObjectKept,
			Summary: "because the record is damaged, this run does not remove " + tally.Of(len(spared), "object") + " that the bundle lacks",
			Hint:    "Delete with kubectl what is no longer needed",
		}, spared))
	}
}

// mustSpare reports whether damage to the record keeps the run from removing a leaving item.
func (r *resolver) mustSpare(item *model.DesiredItem, lostChartState bool) bool {
	switch {
	case item.Ref == meta.NamespaceRef(r.Release.Namespace):
		return false
	case r.Damage.Originals[item.Ref]:
		return true // It was adopted, and should be restored rather than deleted. But its earlier form is lost.
	case r.Uninstalls, r.HandsOver:
		return false
	}
	return item.Entry.Spared || lostChartState
}

func damageFinding(r model.Request, lostChartState bool) plan.Finding {
	f := plan.Finding{Severity: plan.Warning, Code: code.DamagedRecord, Details: tally.Lines(r.Damage.Causes)}
	f.Summary = fmt.Sprintf("the record of the release %s is damaged, and this run repairs it", r.Release)
	f.Hint = "dunnage history shows the revisions that can no longer be rolled back to"
	switch {
	case r.EndsRelease:
		f.Summary = fmt.Sprintf("the record of the release %s is damaged; this run uses what is left of it, and drops it", r.Release)
		f.Hint = ""
		if r.Damage.LastBundle && r.Uninstalls {
			f.Hint = "Delete hooks that were stored in the damaged part do not run. To have them run, apply the release first"
		}
	case lostChartState:
		f.Hint = "The values of the last run may be lost: check the plan, and pass again any that it lacks"
	}
	return f
}

// reportSkippedRevisions names the revisions that a rollback passes over, and that it cannot read.
func (r *resolver) reportSkippedRevisions() {
	if r.Record == nil || r.RollbackTo == 0 {
		return
	}
	for _, revision := range r.Record.Revisions {
		between := revision.Number > r.RollbackTo && revision.Number < r.Record.Latest().Number
		if between && revision.State == plan.Succeeded && revision.Damage != "" {
			r.report(plan.Finding{
				Severity: plan.Warning, Code: code.DamagedRecord, Details: []string{revision.Damage},
				Summary: fmt.Sprintf("revision %d cannot be read; this run rolls back past it, to revision %d", revision.Number, r.RollbackTo),
			})
		}
	}
}

func definitionInBundle(item *model.DesiredItem) *meta.CRD {
	if item.Provider == nil {
		return nil
	}
	return item.Provider.CRD
}
