package planner

import (
	"slices"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// A phase is a set of steps of the removal that run side by side. Each phase waits for the one before.
type phase struct {
	// name ends the ID of the barrier that follows the phase, and title is what the next phase waits for.
	name, title string
	steps       []string
	// hooks is set if the steps are the hooks of that event, which run one at a time.
	hooks string
}

// removalPhases is the order of all that takes something away. Whatever needs a controller comes before that controller goes.
func (o *orderer) removalPhases() []phase {
	own, unmanaged := o.addLeavingItems(), o.addUnmanagedRemovals()
	hooks := o.placePreDeleteHooks(own)
	referenceMoves := o.addLateReferenceMove()
	// Some backends go before the other workloads: with their custom resource, or ahead of their Certificate. Their callers go before them.
	callers, consumers := slices.Concat(own[serviceCaller], unmanaged.callers), o.objectsOf(own[consumer])
	callersOfDependents, callers := o.splitCallers(callers, o.madeForCustomResources())
	// A webhook that does not answer keeps the owner references from moving. It may be one that is removed, so then those go first.
	var blockingCallers []string
	if o.References.Blocked && len(referenceMoves) > 0 {
		callers, blockingCallers = nil, callers
	}
	callersOfConsumers, callers := o.splitCallers(callers, consumers)
	callersOfConsumersAgain, callersAgain := o.splitCallers(unmanaged.callersAgain, consumers)
	// A chart's uninstaller knows the order that its operator's webhook demands, and may refuse in order to protect data. So it has the
	// first turn, unless a dependent is to be kept: only a deletion that passes the gate spares that.
	var leftByHooks []string
	if o.Removal.HookUninstalls && len(o.Impact.Kept) == 0 {
		unmanaged.customResources, leftByHooks = nil, unmanaged.customResources
	}
	return []phase{
		{name: "restored", title: "adopted objects are restored", steps: own[adopted]},
		{name: "dependents-webhooks", title: "the webhooks that custom resources serve", steps: callersOfDependents},
		{name: "custom-resources", title: "the custom resources", steps: slices.Concat(hooks.unguarded, unmanaged.customResources)},
		{name: "guards", steps: hooks.guards, hooks: "pre-delete"},
		{name: "guarded-custom-resources", title: "the custom resources", steps: hooks.guarded},
		{name: "dependents", title: "the custom resources' dependents", steps: unmanaged.dependents},
		{name: "finalized", title: "the objects with finalizers", steps: own[finalized]},
		{name: "pre-delete", steps: hooks.rest, hooks: "pre-delete"},
		{name: "left-by-hooks", title: "the custom resources", steps: leftByHooks},
		{name: "hook-custom-resources", title: "the hooks' custom resources", steps: own[hookCustomResource]},
		{name: "blocking-webhooks", title: "the webhooks and APIServices", steps: blockingCallers},
		{name: "owner-references", title: "the owner references", steps: referenceMoves},
		{name: "migrations", title: "the migrations", steps: slices.Concat(o.lateStages(plan.Migrate), unmanaged.detached)},
		{name: "narrowing", title: "the CRDs are narrowed", steps: o.lateStages(plan.Narrow)},
		{name: "consumers-webhooks", title: "the webhooks and APIServices", steps: callersOfConsumers},
		{name: "consumers", title: "the workloads that need a custom resource", steps: own[consumer]},
		{name: "consumers-webhooks-again", title: "the webhooks that workloads registered", steps: callersOfConsumersAgain},
		{name: "producers", title: "the custom resources that workloads need", steps: own[producer]},
		{name: "crds", title: "the CRDs", steps: own[definition]},
		{name: "webhooks", title: "the webhooks and APIServices", steps: callers},
		{name: "workloads", title: "the workloads", steps: own[workload]},
		{name: "webhooks-again", title: "the webhooks that workloads registered", steps: callersAgain},
		{name: "owner-references-again", title: "the owner references", steps: o.addLastReferenceMove()},
		{name: "orphans", title: "the orphaned custom resources", steps: o.addOrphans()},
		{name: "orphans-crds", title: "the CRDs of the orphaned custom resources", steps: own[definitionOfOrphans]},
		{name: "outside-producers", title: "the custom resources that workloads need", steps: own[outsideProducer]},
		{name: "other", title: "the other objects", steps: own[other]},
		// When a member goes, Kubernetes applies the remaining rules to the aggregated role, and so creates it again if that has just gone too.
		{name: "aggregated-roles", title: "the aggregated ClusterRoles", steps: own[aggregatedRole]},
		{name: "permissions", title: "the permissions", steps: own[permission]},
		{name: "post-delete", steps: o.hooksAt("post-delete"), hooks: "post-delete"},
		{name: "hook-leftovers", title: "what hooks left", steps: own[hookLeftover]},
		{name: "claims", title: "the claims on CRDs", steps: slices.Concat(o.addRevertedCRDs(), own[claimedCRD])},
		{name: "helm-record", title: "Helm's record", steps: o.addHelmRecords()},
		{name: "namespaces", title: "the namespaces", steps: own[namespace]},
		{name: "record", title: "the record", steps: o.addRecordBefore(own[releaseNamespace])},
		{name: "release-namespace", title: "the namespace of the record", steps: own[releaseNamespace]},
	}
}

// removal starts the phases of removal only once every desired object is ready, so that a run which fails before then has lost nothing.
func removal(o *orderer) {
	phases := slices.DeleteFunc(o.removalPhases(), func(p phase) bool { return len(p.steps) == 0 })
	if len(phases) == 0 {
		return
	}
	barrier := o.barrier("ready", "all that stays is ready", o.stepsBeforeRemoval())
	for i, p := range phases {
		if barrier != "" {
			for _, id := range p.steps {
				o.Hard(id, barrier, o.tasks[barrier].Title)
			}
		}
		switch {
		case p.hooks != "":
			barrier = o.chainOf(p.hooks, p.name, p.steps)
		case i < len(phases)-1:
			barrier = o.barrier("removal-"+p.name, p.title, p.steps)
		}
	}
}

func (o *orderer) stepsBeforeRemoval() []string {
	steps := slices.Concat(o.readinessWaits, o.early, []string{"gate:post-" + o.HookEvent + "-cleared"})
	if o.Uninstalls {
		return steps // The only writes of a delete are its hooks, which are among the phases.
	}
	for _, w := range o.writes {
		steps = append(steps, w.id)
	}
	return steps
}

// lateStages returns one stage of each CRD's upgrade, unless it has to come before the controller is replaced.
func (o *orderer) lateStages(action plan.Action) (steps []string) {
	for _, item := range o.Items {
		if item.Upgrade == nil {
			continue
		}
		if id := stageID(action, item.Ref); o.Has(id) && !slices.Contains(o.early, id) {
			steps = append(steps, id)
		}
	}
	return steps
}

// addRevertedCRDs returns adopted CRDs to their installers, once their stages have given them their old spec.
func (o *orderer) addRevertedCRDs() (steps []string) {
	for _, item := range o.Items {
		if item.Desired != nil && item.Original != nil {
			steps = append(steps, o.addFor(item, "restore", plan.Restore, model.Restore{Item: item}).ID)
		}
	}
	return steps
}

func (o *orderer) addHelmRecords() []string {
	secrets := o.Removal.HelmRecords
	if len(secrets) == 0 {
		return nil
	}
	step := plan.Step{
		ID: "helm-record", Action: plan.Delete, Count: len(secrets),
		Title: "Helm's record of the release, in " + tally.Of(len(secrets), "Secret"),
		Notes: []string{"so that Helm cannot uninstall or change what is adopted"},
	}
	return []string{o.add(step, model.DeleteUnmanaged{Objects: secrets, Final: true})}
}

// addRecordBefore gives the record a step of its own if its namespace is deleted. Otherwise the engine drops it after the walk.
func (o *orderer) addRecordBefore(namespaceDeletion []string) []string {
	if !o.EndsRelease || !o.Recorded || len(namespaceDeletion) == 0 {
		return nil
	}
	return []string{o.add(plan.Step{ID: "record", Action: plan.Delete, Title: "the record of the release"}, model.DropRecord{})}
}

func (o *orderer) addOrphans() []string {
	if !o.Orphans() {
		return nil
	}
	job := model.Orphan{ControllerStays: o.Removal.ControllerStays}
	for _, item := range o.Items {
		if item.Action == plan.Orphan {
			job.Items = append(job.Items, item)
		}
	}
	for _, kind := range o.Removal.ByKind {
		job.Objects = slices.Concat(job.Objects, kind.Dependents, kind.UnmanagedToDelete)
	}
	step := plan.Step{
		ID: "orphan", Action: plan.Orphan, Title: "custom resources, with no clean-up", Count: len(job.Items) + len(job.Objects),
		Notes: []string{"what they made keeps running"},
	}
	if step.Count == 0 {
		return nil
	}
	return []string{o.add(step, job)}
}

// unmanagedRemovals are the steps on objects that the release does not manage.
type unmanagedRemovals struct {
	customResources, dependents, detached []string
	// callers take a leaving Service out of a webhook configuration or APIService.
	// callersAgain do so once more, since a controller may put it back in its last moments.
	callers, callersAgain []string
}

func (o *orderer) addUnmanagedRemovals() (steps unmanagedRemovals) {
	for _, kind := range o.Removal.ByKind {
		crd := meta.CRDRef(kind.Kind.CRDName())
		deletion := func(verb, which string, objects []catalog.Object) []string {
			if len(objects) == 0 || o.Orphans() {
				return nil
			}
			title := tally.Of(len(objects), kind.Kind.Kind) + which
			step := plan.Step{ID: stepID(verb, crd), Action: plan.Delete, Title: title, Count: len(objects)}
			return []string{o.add(step, model.DeleteUnmanaged{Objects: objects})}
		}
		// A saved plan names its steps by ID, so these verbs keep their spelling.
		unmanaged := deletion("others", " that this release did not create", kind.UnmanagedToDelete)
		steps.customResources = append(steps.customResources, unmanaged...)
		steps.dependents = append(steps.dependents, deletion("dependants", " whose owners are deleted", kind.Dependents)...)
		if kind.Detach {
			note := "its objects move to " + meta.StorageVersion(kind.CRD) + ", which alone stays served, with no conversion webhook"
			step := plan.Step{ID: stepID("detach", crd), Action: plan.Detach, Ref: crd, Count: kind.Remaining, Notes: []string{note}}
			steps.detached = append(steps.detached, o.add(step, model.Detach{CRD: kind.CRD}))
		}
	}
	for _, caller := range o.Removal.DanglingCallers {
		ref, job := caller.Ref(), model.RemoveServiceCalls{Caller: caller, Services: o.Removal.Services}
		notes := []string{"the part that calls a Service of this release"}
		first := plan.Step{ID: stepID("unhook", ref), Action: plan.Delete, Ref: ref, Notes: notes}
		again := plan.Step{ID: stepID("unhook-again", ref), Action: plan.Wait, Ref: ref}
		steps.callers = append(steps.callers, o.add(first, job))
		steps.callersAgain = append(steps.callersAgain, o.add(again, job))
	}
	return steps
}
