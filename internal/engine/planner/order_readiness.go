package planner

import (
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// ready returns the step after which an object is ready, or "" if it is ready now. It adds the wait
// when that is first asked for, so that a run with --no-wait has only the waits that a later step needs.
func (o *orderer) ready(ref bundle.Ref) string {
	if id := stepID("ready", ref); o.Has(id) {
		return id
	}
	item, written := o.ByRef[ref], o.written(ref)
	if item == nil || item.Desired == nil || item.Action == plan.Claim {
		return written
	}
	// The step of a hook, and each stage of a CRD's upgrade, does its own waiting.
	if item.IsHook() || o.Has(stageID(plan.Widen, ref)) {
		return written
	}
	awaited, needsCondition := Awaited(o.Decisions, item)
	if !awaited {
		return written
	}
	if written == "" && seemsReady(item, needsCondition) {
		return ""
	}
	id := o.addFor(item, "ready", plan.Wait, model.AwaitReady{Item: item, Condition: needsCondition}).ID
	o.Hard(id, written, "it is written")
	o.readinessWaits = append(o.readinessWaits, id)
	return id
}

// seemsReady reports whether a run that does not write a live object has no reason to wait for it.
// One that was not read in full counts as ready.
func seemsReady(item *model.Item, needsCondition bool) bool {
	if item.Live == nil {
		return true
	}
	verdict := health.Of(item.Live, needsCondition)
	if verdict.Effect() == health.Linger {
		return !verdict.Silent // An interrupted install may have left it before its controller ran.
	}
	return verdict.Effect() == health.Proceed
}

func (o *orderer) allReady(workloads []*topology.Workload) []prerequisite {
	waits := make([]prerequisite, len(workloads))
	for i, workload := range workloads {
		waits[i] = prerequisite{step: o.ready(workload.Ref), reason: workload.Ref.String() + " is ready"}
	}
	return waits
}

// ReportsHealth reports whether a custom resource can say how it is. Like a ConfigMap, one of a kind with no status cannot.
func ReportsHealth(d *model.Decisions, item *model.Item) bool {
	hasRule := item.Desired != nil && meta.HasRule(item.Desired)
	version := meta.Version(d.Definition(item), item.Version)
	return version == nil || meta.HasStatus(version) || hasRule
}

// Awaited reports whether an object has a status worth waiting for, and whether that takes a Ready condition.
func Awaited(d *model.Decisions, item *model.Item) (awaited, needsCondition bool) {
	hasRule := item.Desired != nil && meta.HasRule(item.Desired)
	if !meta.IsCustomResource(item.Ref) {
		// It is not known whose work a readiness rule waits for, so any workload that runs will do.
		ruleCanBeMet := hasRule && !d.Runtime.NeverRuns(d.TopologyAfter.Workloads)
		return meta.HasReadiness(item.Ref) || ruleCanBeMet, false
	}
	crd := d.Definition(item)
	if !ReportsHealth(d, item) {
		return false, false
	}
	controllers := d.TopologyAfter.Controllers(item.Resource().GroupResource(), item.Ref.Namespace)
	if item.KindPending {
		controllers = d.TopologyAfter.Registrars()
	}
	if waitIsFutile(d, controllers) {
		return false, false
	}
	return true, item.KindPending || meta.ReportsReady(crd, item.Version)
}

// waitIsFutile reports whether none of these controllers runs. If the bundle has none, the question is whether the cluster may have one.
func waitIsFutile(d *model.Decisions, controllers []*topology.Workload) bool {
	if len(controllers) == 0 {
		return d.Runtime.NoOtherControllers
	}
	return !d.Runtime.AnyRuns(controllers)
}

// readiness waits for every object. An automatic rollback waits only for those that it writes,
// since an object that it leaves alone may be the very cause of the failure.
func readiness(o *orderer) {
	if o.NoWait {
		return
	}
	for _, item := range o.Items {
		if o.written(item.Ref) != "" || !o.MustFinish {
			o.ready(item.Ref)
		}
	}
	o.awaitControllersBeforeCustomResources()
	o.awaitRequiredKinds()
}

// awaitControllersBeforeCustomResources judges a custom resource only once its controllers
// are ready. Until then its status may be stale, or written by the old controller.
func (o *orderer) awaitControllersBeforeCustomResources() {
	barriers := map[string]string{}
	var last []*topology.Workload
	var waits waitList
	for _, item := range o.Items {
		id := stepID("ready", item.Ref)
		if !o.Has(id) || !meta.IsCustomResource(item.Ref) {
			continue
		}
		controllers := o.TopologyAfter.Controllers(item.Resource().GroupResource(), item.Ref.Namespace)
		if len(controllers) == 1 {
			o.Soft(id, stepID("ready", controllers[0].Ref), controllers[0].Ref.String()+" is ready")
			continue
		}
		name := "controllers:" + item.Kind.CRDName() + "/" + item.Ref.Namespace
		if _, known := barriers[name]; !known {
			if !slices.Equal(controllers, last) { // Many kinds in a row often have the same controllers.
				last, waits = controllers, o.readinessOf(controllers)
			}
			barriers[name] = o.controllersBarrier(name, waits)
		}
		o.Soft(id, barriers[name], controllersAreReady)
	}
}

const controllersAreReady = "its controllers are ready"

// readinessOf returns the waits for these workloads, without adding any.
func (o *orderer) readinessOf(controllers []*topology.Workload) waitList {
	waits := make([]prerequisite, len(controllers))
	for i, controller := range controllers {
		waits[i].step = stepID("ready", controller.Ref)
	}
	return o.newWaitList(controllersAreReady, waits)
}

// controllersBarrier returns a barrier that follows the waits for some controllers.
func (o *orderer) controllersBarrier(name string, waits waitList) string {
	if barrier := o.sharedBarrier(waits); barrier != "" {
		return barrier
	}
	steps := make([]string, len(waits.prerequisites))
	for i, wait := range waits.prerequisites {
		steps[i] = wait.step
	}
	return o.barrier(name, controllersAreReady, steps)
}

// awaitRequiredKinds waits for each kind that the bundle promises and the cluster lacks.
// An automatic rollback does not, since a kind that never came may be the very cause of the failure.
func (o *orderer) awaitRequiredKinds() {
	registrars := o.TopologyAfter.Registrars()
	if len(registrars) == 0 {
		registrars = o.TopologyAfter.Workloads
	}
	if o.OnlyCRDs || o.MustFinish || len(registrars) == 0 || waitIsFutile(o.Decisions, registrars) {
		return
	}
	for _, kind := range o.Bundle.RequiredKinds {
		_, served := o.Catalog.Kinds[kind]
		awaitsKind := func(item *model.Item) bool { return item.KindPending && !item.IsHook() && item.Ref.GroupKind() == kind }
		if served || slices.ContainsFunc(o.Items, awaitsKind) {
			continue
		}
		step := plan.Step{ID: "kind:" + kind.String(), Action: plan.Wait, Title: "kind " + kind.Kind + " in " + kind.Group}
		id := o.add(step, model.AwaitKind{Kind: kind.WithVersion(""), Declared: true})
		o.softAll(id, o.newWaitList("the workloads that may register it are ready", o.allReady(registrars)), nil)
	}
}
