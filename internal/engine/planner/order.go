package planner

import (
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/fence"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/planner/graph"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// Order turns the decisions into a plan, in which each task comes after those that it waits for.
// A cycle is reported as a finding, and gives no tasks.
func Order(d *model.Decisions) *model.Plan {
	tasks, findings := orderTasks(d)
	p := &model.Plan{
		Policy: d.Policy, Capabilities: d.Capabilities, Release: d.Release, Operation: d.Operation,
		From: d.Record.Next() - 1, To: d.Record.Next() - 1, RollbackTo: d.RollbackTo,
		Tasks: tasks, Items: d.Items, Findings: slices.Concat(d.Findings, findings), Secrets: d.Secrets,
		Destruction: d.Destruction, Impact: d.Impact, Forecast: d.Forecast(), Storage: storageOf(d),
		FenceSetter: fenceSetter(d), WebhookConfigurations: d.ServiceCallers,
	}
	switch {
	case d.EndsRelease, !d.Recorded:
		p.To = 0
	case p.HasChanges() || d.Revises():
		p.To = d.Record.Next()
	}
	blocking, toRollBack := blockingRecord(d, len(p.CRDsToLock()) > 0)
	p.ExemptToRollBack = toRollBack
	if len(blocking) > 0 && p.HasChanges() {
		p.Tasks = slices.Insert(p.Tasks, 0, exemptionTask(blocking))
	}
	return p
}

func storageOf(d *model.Decisions) model.Storage {
	// A release that has only its namespace left has no record, and gets none for its removal.
	onlyNamespaceLeft := d.Record == nil && d.EndsRelease
	return model.Storage{
		StoresRecord:         d.Recorded && !d.NamespaceTerminating && !onlyNamespaceLeft,
		NamespaceTerminating: d.NamespaceTerminating,
		DeletesNamespace:     isDeleted(d.ReleaseNamespace()),
		DeletedNamespaces:    d.DeletedNamespaces(),
	}
}

func orderTasks(d *model.Decisions) ([]model.Task, plan.Findings) {
	o := &orderer{Decisions: d, Graph: graph.New(), tasks: map[string]model.Task{}, sharedLists: map[string]*sharedList{}}
	o.webhooks, o.webhookNeeds = d.Webhooks(), map[*topology.Webhook]*webhookNeeds{}
	o.shownChanges = showChanges(d)
	o.addWrites()
	// Where soft edges contradict each other, the edge of the earlier rule wins.
	for _, rule := range []func(*orderer){
		namespaceFirst, kindBeforeCustomResources, roleBeforeBinding, prerequisitesBeforeWorkload, explicitDependencies,
		parametersBeforeBinding, policyChangesFirst,
		hooksAroundWrites, waves, oldControllerFirst, crdsBeforeWorkloads, producersBeforeWorkload, limitsBeforePods,
		webhookBeforeIntercepted, webhookChangesFirst, prunedWebhookBeforeBackend, conversionWebhookBeforeCustomResources,
		policiesBeforeWorkloads, storageAfterController, holderBeforeSuccessor, readiness,
		repairAfterHooks, ownerReferencesBeforeEarlyMigration, removal, newBindingsAfterRemoval, stuckPodsAfterStatefulSet, backupFirst,
	} {
		rule(o)
	}
	steps, cycle := o.Sort()
	if cycle != nil {
		o.report(cycleFinding(cycle))
	}
	tasks := make([]model.Task, len(steps))
	for i, step := range steps {
		tasks[i] = o.tasks[step.ID]
	}
	describeDestruction(d, tasks)
	return tasks, o.findings
}

// showChanges hides the secrets in all changes side by side. That takes long for values such as a chart's dashboards.
func showChanges(d *model.Decisions) map[*model.Item][]plan.Change {
	changed := slices.DeleteFunc(slices.Clone(d.Items), func(item *model.Item) bool { return len(item.Changes) == 0 })
	shown := inParallel(changed, func(item *model.Item) []plan.Change { return fields.Show(item.Changes, d.Redactor()) })
	byItem := make(map[*model.Item][]plan.Change, len(changed))
	for i, item := range changed {
		byItem[item] = shown[i]
	}
	return byItem
}

// orderer builds the graph of steps. A hard edge must be obeyed, and a soft one is dropped if it would close a cycle.
// An edge to or from a step that does not exist is ignored, so a rule may name a step without asking whether the run has it.
type orderer struct {
	*model.Decisions
	*graph.Graph
	tasks    map[string]model.Task
	findings plan.Findings
	// shownChanges has each item's changes as a step shows them.
	shownChanges map[*model.Item][]plan.Change
	// writes are the steps that send an object of the bundle, hooks included.
	writes []write
	// early are the steps that need the controllers and webhooks as they are now.
	early []string
	// readinessWaits are the steps that wait for an object to be ready.
	readinessWaits []string
	// sharedLists has the long lists of steps that other steps wait for, by their title and IDs.
	sharedLists map[string]*sharedList
	// webhooks are those that the writes can meet. webhookNeeds has the needs of each, once they have been asked for.
	webhooks     *topology.Chain
	webhookNeeds map[*topology.Webhook]*webhookNeeds
}

func (o *orderer) report(f plan.Finding) { o.findings = append(o.findings, f) }

// write is a step that sends one form of an item.
type write struct {
	id   string
	item *model.Item
	form *model.DesiredObject
	// hookPhase is set for a hook, as in "pre-install".
	hookPhase string
}

func (w write) isHook() bool { return w.hookPhase != "" }

// isFoundation reports whether the write is of a CRD or a Namespace, which other writes need before anything else.
func (w write) isFoundation() bool { return meta.IsCRD(w.item.Ref) || meta.IsNamespace(w.item.Ref) }

// stepID names a step on an object. Saved plans store the IDs of the steps that write, so those keep their spelling.
func stepID(verb string, ref bundle.Ref) string {
	return verb + ":" + ref.GroupKind().String() + "/" + ref.Namespace + "/" + ref.Name
}

// stageID names the step for one stage of a CRD's upgrade.
func stageID(stage plan.Action, crd bundle.Ref) string { return stepID(string(stage), crd) }

// add adds a step unless one with its ID exists, and returns the ID.
func (o *orderer) add(step plan.Step, job model.Job) string {
	if !o.Has(step.ID) {
		o.tasks[step.ID] = model.Task{Step: &step, Job: job}
		o.Add(&step)
	}
	return step.ID
}

// addFor adds a step about an item.
func (o *orderer) addFor(item *model.Item, verb string, action plan.Action, job model.Job) *plan.Step {
	id := o.add(plan.Step{ID: stepID(verb, item.Ref), Action: action, Ref: item.Ref, Origin: item.Origin()}, job)
	return o.tasks[id].Step
}

// barrier adds a step that follows the given ones, so that n steps can wait for m with n+m edges. If none of them exists, it returns "".
func (o *orderer) barrier(name, title string, steps []string) string {
	steps = slices.DeleteFunc(slices.Clone(steps), func(id string) bool { return !o.Has(id) })
	if len(steps) == 0 {
		return ""
	}
	id := o.add(plan.Step{ID: "gate:" + name, Action: plan.Gate, Title: title}, nil)
	for _, step := range steps {
		o.Hard(id, step, title)
	}
	return id
}

func (o *orderer) addWrites() {
	for _, item := range o.Items {
		switch {
		case item.Desired == nil || item.IsHook():
			// Leaving items get their steps from the rule for removal, and hooks get theirs below.
		case len(o.removalsBeforeBinding(item)) > 0:
			// It gets its step from newBindingsAfterRemoval, since removal waits for every write here.
		case item.Upgrade != nil && len(item.Upgrade.Stages) > 0:
			o.addStages(item)
		case item.Action == plan.None:
			if item.Original == nil && !item.KindPending {
				o.addFor(item, "keep", plan.None, nil)
			}
		case item.Action == plan.Claim:
			o.addFor(item, "apply", plan.Claim, model.Claim{Item: item}).Notes = item.Notes
		default:
			step := o.addFor(item, "apply", item.Action, model.Apply{Item: item})
			step.Notes, step.Changes = item.Notes, o.shownChanges[item]
			if item.Upgrade != nil {
				describeSchema(step, item.Upgrade.Diff.Changes)
			}
			o.writes = append(o.writes, write{id: step.ID, item: item, form: item.Desired})
		}
	}
	o.addHooks("pre-" + o.HookEvent)
	o.addHooks("post-" + o.HookEvent)
}

func (o *orderer) addStages(item *model.Item) {
	previous := ""
	for i, stage := range item.Upgrade.Stages {
		job := model.UpgradeCRD{Item: item, Stage: stage}
		if i > 0 {
			job.Fence = fence.Fence{SetBy: fenceSetter(o.Decisions), Losses: crdschema.Losses(item.Upgrade.Stages[i-1].CRD, stage.CRD)}
		}
		step := o.addFor(item, string(stage.Action), stage.Action, job)
		describeStage(step, item.Upgrade, stage)
		switch stage.Action {
		case plan.Widen:
			step.Changes = o.shownChanges[item]
			o.writes = append(o.writes, write{id: step.ID, item: item, form: item.Desired})
		case plan.Migrate, plan.Narrow:
			step.Count = item.Upgrade.Objects
		}
		o.Hard(step.ID, previous, "the stage before")
		previous = step.ID
		if item.Upgrade.Early && stage.Action == plan.Migrate {
			o.early = append(o.early, step.ID)
		}
	}
}

// written returns the step after which an object exists in a form that other steps can use, or "" if the run does not write it.
func (o *orderer) written(ref bundle.Ref) string {
	for _, verb := range []string{"apply", string(plan.Widen), "pre-" + o.HookEvent} {
		if id := stepID(verb, ref); o.Has(id) {
			return id
		}
	}
	return ""
}

// backupFirst puts every other write after the backup, so that a run which cannot store one has changed nothing.
// Package gate backs up again whatever has changed by the time that it is destroyed.
func backupFirst(o *orderer) {
	count := len(impact.ToBackUp(o.Destruction, o.Impact))
	if count == 0 {
		return
	}
	existing := o.IDs()
	id := o.add(plan.Step{ID: "backup", Action: plan.Backup, Title: "what this run deletes or replaces", Count: count}, model.Backup{})
	for _, other := range existing {
		if o.tasks[other].Action.Writes() {
			o.Hard(other, id, "the backup")
		}
	}
}

func cycleFinding(cycle []graph.Link) plan.Finding {
	f := plan.Finding{
		Severity: plan.Error, Code: code.Cycle, Summary: "waits for itself",
		Hint: "Remove one of the config.kubernetes.io/depends-on annotations",
	}
	for _, link := range cycle {
		name := link.Step.Title
		if link.Step.Ref != (bundle.Ref{}) {
			name = link.Step.Ref.String()
		}
		if f.Origin.File == "" {
			f.Ref, f.Origin = link.Step.Ref, link.Step.Origin
		}
		if link.Step.Origin.File != "" {
			name += " (" + link.Step.Origin.String() + ")"
		}
		f.Details = append(f.Details, name+" comes after "+link.Reason)
	}
	f.Details = tally.Lines(f.Details)
	return f
}
