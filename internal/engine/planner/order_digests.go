package planner

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// describeDestruction gives each step the digest of its whole change, and the counts of the dependents that are deleted with its objects.
func describeDestruction(d *model.Decisions, tasks []model.Task) {
	taken := map[bundle.Ref][]impact.Dependent{}
	for _, dependent := range d.Impact.Dependents {
		if !dependent.AtRisk {
			taken[dependent.Target.Ref()] = append(taken[dependent.Target.Ref()], dependent)
		}
	}
	for _, task := range tasks {
		var targets []bundle.Ref
		switch job := task.Job.(type) {
		case model.Apply:
			targets, task.Digest = []bundle.Ref{task.Ref}, upgradeDigest(job.Item.Upgrade)
		case model.UpgradeCRD:
			task.Digest = upgradeDigest(job.Item.Upgrade)
		case model.RunHook, model.Delete, model.DeleteNamespace, model.Restore, model.RemoveServiceCalls:
			targets = []bundle.Ref{task.Ref}
		case model.DeleteUnmanaged:
			targets = catalog.Refs(job.Objects)
			task.Digest = tally.Digest(targets)
		case model.Orphan:
			orphans := catalog.Refs(job.Objects)
			for _, item := range job.Items {
				orphans = append(orphans, item.Ref)
			}
			task.Digest = tally.Digest(orphans)
		}
		var dependents []impact.Dependent
		for _, ref := range targets {
			dependents = append(dependents, taken[ref]...)
			delete(taken, ref) // A hook has several steps, and the first deletes the object that it has now.
		}
		kindOf := func(dependent impact.Dependent) (schema.GroupKind, bool) { return dependent.Kind.GroupKind, true }
		for _, ofKind := range impact.GroupBy(dependents, kindOf) {
			task.Takes = append(task.Takes, plan.KindCount{Group: ofKind[0].Kind.Group, Kind: ofKind[0].Kind.Kind, Count: len(ofKind)})
		}
	}
}

// upgradeDigest identifies every change to a CRD that affects its custom resources. A step's notes show only the first few.
func upgradeDigest(upgrade *model.CRDUpgrade) string {
	if upgrade == nil {
		return ""
	}
	var changes []string
	for _, c := range upgrade.Diff.Changes {
		if c.Effect != crdschema.Cosmetic {
			changes = append(changes, fmt.Sprintf("%d %q %q", c.Effect, c.Version, c.Field))
		}
	}
	slices.Sort(changes)
	return record.Sum([]byte(strings.Join(changes, "\n")))
}
