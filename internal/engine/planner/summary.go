package planner

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/effects"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/rbac"
	"dunnage.dev/dunnage/plan"
)

// Summarize returns the plan with its summary. Roles has the roles outside the release, as far as they could be read.
func Summarize(d *model.Decisions, p *model.Plan, roles rbac.Cluster) *model.Plan {
	summary := effects.Of(objectsOf(d, p), roles, d.Redactor())
	var rewrites []plan.Rewrite
	for _, f := range p.Findings {
		if f.Code == code.FieldInUse && f.Field != "" {
			rewrites = append(rewrites, plan.Rewrite{Action: plan.Narrow, Ref: f.Ref, Count: f.Count, Fields: []string{f.Field}})
		}
	}
	for _, task := range p.Tasks {
		if deletion, ok := deletionBy(task); ok {
			deletion.Notes = d.Redactor().Lines(deletion.Notes)
			summary.Deletions = append(summary.Deletions, deletion)
		}
		if rewrite, ok := rewriteBy(task); ok {
			rewrites = append(rewrites, rewrite)
		}
	}
	summary.Rewrites = append(rewrites, summary.Rewrites...)
	summarized := *p
	summarized.Summary = summary
	return &summarized
}

func objectsOf(d *model.Decisions, p *model.Plan) []effects.Object {
	changes := map[bundle.Ref][]plan.Change{}
	for _, task := range p.Tasks {
		if len(task.Changes) > 0 {
			changes[task.Ref] = task.Changes
		}
	}
	overwritten := sets.New[bundle.Ref]()
	for _, target := range p.Destruction.Targets {
		if target.Action == impact.Overwrite && meta.ContainsValues(target.Ref()) {
			overwritten.Insert(target.Ref())
		}
	}
	var objects []effects.Object
	for _, item := range d.Items {
		o := effects.Object{
			Ref: item.Ref, Action: item.Action, Changes: changes[item.Ref], Schema: schemaChangesMade(item.Upgrade),
			Overwritten: overwritten.Has(item.Ref), KeepsPods: item.KeepsDependents,
		}
		o.Before, o.After = formsOf(d, item)
		objects = append(objects, o)
		// Of a hook with two forms, the second may run another image.
		forms := d.HookForms(item)
		if item.Action == plan.RunHook && len(forms) > 1 {
			o.After = forms[1].Unstructured
			objects = append(objects, o)
		}
	}
	return objects
}

// formsOf returns an item's object before and after the run.
func formsOf(d *model.Decisions, item *model.Item) (before, after *unstructured.Unstructured) {
	before = item.Live
	if before == nil && item.Meta != nil && item.Desired != nil && !item.IsHook() {
		before = item.Desired.Unstructured // Its metadata has shown it to be as the bundle has it.
	}
	switch item.Action {
	case plan.RunHook:
		forms := d.HookForms(item)
		if len(forms) == 0 {
			return nil, nil
		}
		return nil, forms[0].Unstructured
	case plan.Create:
		return nil, item.Desired.Unstructured
	case plan.Update, plan.Adopt, plan.Recreate:
		if item.Live != nil && item.Ref.Group == meta.RBAC && item.Action != plan.Recreate {
			// It keeps the labels of other field managers, by which it may be aggregated.
			return before, fields.Predict(fields.WithUpgradedManagedFields(item.Live, item.Action == plan.Adopt), item.Body)
		}
		return before, item.Body
	case plan.Restore:
		return before, item.Original
	case plan.Delete, plan.Orphan:
		return before, nil
	}
	return before, before
}

// schemaChangesMade leaves out the changes that a later phase makes.
func schemaChangesMade(upgrade *model.CRDUpgrade) []crdschema.Change {
	if upgrade == nil {
		return nil
	}
	hasStage := func(action plan.Action) bool {
		return slices.ContainsFunc(upgrade.Stages, func(stage model.Stage) bool { return stage.Action == action })
	}
	if len(upgrade.Stages) == 0 || hasStage(plan.Narrow) {
		return upgrade.Diff.Changes
	}
	return changesWhere(upgrade, func(c crdschema.Change) bool {
		return hasStage(plan.Migrate) && slices.Contains(upgrade.Dropped, c.Version)
	})
}

// deletionBy returns what a task deletes, and reports whether that is more than a hook's own objects.
func deletionBy(task model.Task) (plan.Deletion, bool) {
	deletion := plan.Deletion{Action: task.Action, Ref: task.Ref, Title: task.Title, Count: task.Count, Takes: task.Takes}
	switch job := task.Job.(type) {
	case model.RunHook:
		deletion.Action = plan.Recreate
		replacesValues := job.Item.Meta != nil && meta.ContainsValues(task.Ref) && !meta.ContainsData(task.Ref)
		takesMoreThanPods := slices.ContainsFunc(task.Takes, func(taken plan.KindCount) bool { return taken.Kind != "Pod" })
		return deletion, replacesValues || takesMoreThanPods
	case model.Delete:
		isMadeByThisRun := job.Item.IsHook() && job.Item.Meta == nil // As is a pre-delete or post-delete hook.
		if job.Item.Action == plan.RunHook || isMadeByThisRun {
			return deletion, false
		}
	}
	if slices.Contains([]plan.Action{plan.Delete, plan.Orphan, plan.Recreate}, task.Action) {
		deletion.Notes = task.Notes
		return deletion, true
	}
	return deletion, len(task.Takes) > 0
}

// rewriteBy returns the stored objects that a task rewrites, and reports whether there are any.
func rewriteBy(task model.Task) (plan.Rewrite, bool) {
	rewrite := plan.Rewrite{Action: task.Action, Ref: task.Ref, Count: task.Count}
	switch job := task.Job.(type) {
	case model.UpgradeCRD:
		rewrite.Version = meta.StorageVersion(job.Stage.CRD)
		return rewrite, task.Action == plan.Migrate && job.Item.Upgrade.Rewrites && task.Count > 0
	case model.Detach:
		rewrite.Version = meta.StorageVersion(job.CRD)
		return rewrite, task.Count > 0
	}
	return rewrite, task.Action == plan.Repoint && task.Count > 0
}
