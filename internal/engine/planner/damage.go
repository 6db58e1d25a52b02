package planner

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// RecoverInventory makes an inventory from the live objects that have a release's labels. An object that an earlier
// run has let stay has them too, and cannot be told from one of the last bundle. So every entry is spared from pruning.
func RecoverInventory(release plan.Release, labelled []work.Resident) []record.Entry {
	var inventory []record.Entry
	seen := sets.New[types.UID]() // Two API groups may serve one object.
	for _, object := range labelled {
		ref := object.Ref()
		// This leaves out the objects to which a controller has only copied the labels, such as a Service's Endpoints.
		owned := (&work.Item{Ref: ref}).OwnedBy(release, object)
		if !owned || seen.Has(object.GetUID()) {
			continue
		}
		seen.Insert(object.GetUID())
		entry := record.Entry{
			Ref: ref, Version: object.Kind.Resource().Version, Resource: object.Kind.Plural, UID: object.GetUID(),
			Hook: isHook(object), Spared: true,
		}
		if ref != meta.NamespaceRef(release.Namespace) {
			entry.Content.Digest = record.UnknownDigest
		}
		inventory = append(inventory, entry)
	}
	slices.SortFunc(inventory, func(a, b record.Entry) int { return a.Ref.Compare(b.Ref) })
	return inventory
}

func isHook(object work.Resident) bool {
	annotated := &unstructured.Unstructured{}
	annotated.SetGroupVersionKind(object.Kind.WithVersion(object.Kind.Resource().Version))
	annotated.SetAnnotations(object.GetAnnotations())
	hints, _ := meta.HintsOf(bundle.Object{Unstructured: annotated}) // They were checked before the object was applied.
	return hints.Hook != nil
}

// allowForDamage keeps a run from removing or scaling an object because of what the record has lost, and names the damage.
func allowForDamage(s *work.State) {
	// Without its last values and generated Secrets, a chart may render fewer objects than the user means it to.
	applies := s.Operation == plan.OpInstall || s.Operation == plan.OpUpgrade
	renderedBlind := applies && s.Damage.LastBundle && len(s.Bundle.Memo) > 0
	removesAll := s.Operation == plan.OpDelete || s.Operation == plan.OpForget

	var spared []bundle.Ref
	for _, item := range s.Items {
		switch {
		case item.Entry == nil:
		case item.Want != nil:
			if item.Entry.Content.Digest == record.UnknownDigest {
				// The count counts as unchanged, so that one which an autoscaler or a person has set stays.
				item.Entry.Replicas = fields.Replicas(item.Want.Unstructured, scalePath(s, item))
			}
		case item.Outside, item == s.Home():
		case s.Damage.Originals[item.Ref]:
			item.Outside, item.Entry.Spared = true, true // It was another installer's, and is to be given back rather than deleted.
			spared = append(spared, item.Ref)
		case removesAll:
		case item.Entry.Spared, renderedBlind:
			item.Outside, item.Entry.Spared = true, true
			spared = append(spared, item.Ref)
		}
	}
	reportSkippedRevisions(s)
	if s.Damage.Any() {
		s.Report(damageFinding(s, renderedBlind))
	}
	damaged := s.Damage.Any() || len(s.Damage.Originals) > 0
	if damaged && len(spared) > 0 {
		s.Report(tally.About(plan.Finding{
			Severity: plan.Warning, Code: code.ObjectKept,
			Summary: "because the record is damaged, this run does not remove " + tally.Of(len(spared), "object") + " that the bundle lacks",
			Hint:    "Delete with kubectl what is no longer needed",
		}, spared))
	}
}

func damageFinding(s *work.State, renderedBlind bool) plan.Finding {
	f := plan.Finding{Severity: plan.Warning, Code: code.DamagedRecord, Details: bounded(s.Damage.Causes)}
	f.Summary = fmt.Sprintf("the record of the release %s is damaged, and this run repairs it", s.Release)
	f.Hint = "dunnage history shows the revisions that can no longer be rolled back to"
	switch {
	case s.EndsRelease():
		f.Summary = fmt.Sprintf("the record of the release %s is damaged; this run uses what is left of it, and drops it", s.Release)
		f.Hint = ""
		if s.Damage.LastBundle && s.Operation == plan.OpDelete {
			f.Hint = "Delete hooks that were stored in the damaged part do not run. To have them run, apply the release first"
		}
	case renderedBlind:
		f.Hint = "The values of the last run may be lost: check the plan, and pass again any that it lacks"
	}
	return f
}

// reportSkippedRevisions names the revisions that a rollback passes over, and that it cannot read.
func reportSkippedRevisions(s *work.State) {
	if s.Record == nil || s.BackTo == 0 {
		return
	}
	for _, revision := range s.Record.Revisions {
		between := revision.Number > s.BackTo && revision.Number < s.Record.Latest().Number
		if between && revision.State == plan.Succeeded && revision.Damage != "" {
			s.Report(plan.Finding{
				Severity: plan.Warning, Code: code.DamagedRecord, Details: []string{revision.Damage},
				Summary: fmt.Sprintf("revision %d cannot be read; this run rolls back past it, to revision %d", revision.Number, s.BackTo),
			})
		}
	}
}
