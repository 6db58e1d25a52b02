package planner

import (
	"cmp"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/planner/graph"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/plan"
)

// Order turns the decisions into tasks, each after those that it waits for.
// A cycle is reported as a finding, and gives no tasks.
func Order(s *work.State) []work.Task {
	o := &orderer{State: s, Graph: graph.New(), tasks: map[string]work.Task{}, shared: map[string]*sharing{}}
	o.addWrites()
	// Where soft edges contradict each other, that of the earlier rule holds.
	for _, rule := range []func(*orderer){
		namespaceFirst, kindBeforeInstances, roleBeforeBinding, needsBeforeWorkload, explicitDependencies,
		hooksAtTheirPhase, waves, oldControllerFirst, crdsBeforeWorkloads, producersBeforeWorkload,
		webhookBeforeIntercepted, converterBeforeInstances, storageAfterController, readiness,
		repointEarly, removal, backupFirst,
	} {
		rule(o)
	}
	steps, cycle := o.Sort()
	if cycle != nil {
		s.Report(cycleFinding(cycle))
	}
	tasks := make([]work.Task, len(steps))
	for i, step := range steps {
		tasks[i] = o.tasks[step.ID]
	}
	describeDestruction(s, tasks)
	return tasks
}

// Plan returns the tasks and findings as the user sees them.
func Plan(s *work.State, tasks []work.Task) *plan.Plan {
	p := &plan.Plan{Release: s.Release, Operation: s.Operation, From: s.Record.Next() - 1, BackTo: s.BackTo,
		Steps: make([]plan.Step, len(tasks)), Findings: append(plan.Findings{}, s.Redactor().Findings(s.Findings)...)}
	for i, task := range tasks {
		p.Steps[i] = *task.Step
		p.Steps[i].Notes = s.Redactor().Lines(task.Notes)
	}
	switch p.To = p.From; {
	case s.EndsRelease(), s.Unrecorded:
		p.To = 0
	case p.HasChanges() || Revises(s):
		p.To = s.Record.Next()
	}
	if guards := GuardsOfRecord(s); len(guards) > 0 && p.HasChanges() {
		p.Steps = slices.Insert(p.Steps, 0, exemptionStep(guards))
	}
	slices.SortStableFunc(p.Findings, func(a, b plan.Finding) int { return cmp.Or(tally.BySeverity(a, b), a.Ref.Compare(b.Ref)) })
	return p
}

type orderer struct {
	*work.State
	*graph.Graph
	tasks map[string]work.Task
	// writes are the steps that send an object of the bundle, hooks included.
	writes []write
	// early are the steps that need the controllers and webhooks as they are now.
	early []string
	// waits are the steps that wait for a written object to be ready.
	waits []string
	// shared has the long lists of steps that others wait for, by their IDs.
	shared map[string]*sharing
}

type write struct {
	id   string
	item *work.Item
	want *work.Want
	// phase is a hook's, such as "pre-install".
	phase string
}

func stepID(verb string, ref bundle.Ref) string {
	return verb + ":" + ref.GroupKind().String() + "/" + ref.Namespace + "/" + ref.Name
}

func (o *orderer) add(step plan.Step, job work.Job) string {
	if !o.Has(step.ID) {
		o.tasks[step.ID] = work.Task{Step: &step, Job: job}
		o.Add(&step)
	}
	return step.ID
}

// addFor adds a step about an item.
func (o *orderer) addFor(item *work.Item, verb string, action plan.Action, job work.Job) *plan.Step {
	return o.tasks[o.add(plan.Step{ID: stepID(verb, item.Ref), Action: action, Ref: item.Ref, Origin: item.Origin()}, job)].Step
}

// gate joins steps, so that n can wait for m with n+m edges. With no steps it
// returns "", to which an edge is ignored.
func (o *orderer) gate(name, title string, steps []string) string {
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
		case item.Want == nil || item.IsHook():
		case item.Route != nil && len(item.Route.Stages) > 0:
			o.addStages(item)
		case item.Action == plan.None:
			if item.Original == nil && !item.Pending {
				o.addFor(item, "keep", plan.None, nil)
			}
		case item.Action == plan.Claim:
			o.addFor(item, "apply", plan.Claim, work.Claim{Item: item}).Notes = item.Notes
		default:
			step := o.addFor(item, "apply", item.Action, work.Apply{Item: item})
			step.Notes, step.Changes = item.Notes, fields.Show(item.Changes, o.Redactor())
			o.writes = append(o.writes, write{id: step.ID, item: item, want: item.Want})
		}
	}
	o.addHooks("pre-" + o.Phase)
	o.addHooks("post-" + o.Phase)
}

func (o *orderer) addStages(item *work.Item) {
	previous := ""
	for _, stage := range item.Route.Stages {
		step := o.addFor(item, string(stage.Action), stage.Action, work.Reshape{Item: item, Stage: stage})
		step.Notes = stageNotes(item, stage)
		switch stage.Action {
		case plan.Widen:
			step.Changes = fields.Show(item.Changes, o.Redactor())
			o.writes = append(o.writes, write{id: step.ID, item: item, want: item.Want})
		case plan.Migrate, plan.Narrow:
			step.Count = item.Route.Objects
		}
		o.Hard(step.ID, previous, "the stage before")
		if previous = step.ID; item.Route.Early && stage.Action == plan.Migrate {
			o.early = append(o.early, step.ID)
		}
	}
}

// written returns the step after which an object exists as others need it, or "" if it needs none.
func (o *orderer) written(ref bundle.Ref) string {
	for _, verb := range []string{"apply", string(plan.Widen), "pre-" + o.Phase} {
		if id := stepID(verb, ref); o.Has(id) {
			return id
		}
	}
	return ""
}

// backupFirst puts every other write after the backup, so that a run which cannot store one has changed nothing.
// The gate backs up again whatever has changed by the time that it is destroyed.
func backupFirst(o *orderer) {
	count := len(impact.ToBackUp(o.Destruction, o.Impact))
	if count == 0 {
		return
	}
	others := o.IDs()
	id := o.add(plan.Step{ID: "backup", Action: plan.Backup, Title: "what this run deletes or replaces", Count: count}, work.Backup{})
	for _, other := range others {
		if o.tasks[other].Action.Writes() {
			o.Hard(other, id, "the backup")
		}
	}
}

func cycleFinding(cycle []graph.Link) plan.Finding {
	f := plan.Finding{Severity: plan.Error, Code: code.Cycle, Summary: "waits for itself", Hint: "Remove one of the config.kubernetes.io/depends-on annotations"}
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
	f.Details = bounded(f.Details)
	return f
}
