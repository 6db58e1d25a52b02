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

// ready returns the step after which an object is ready, or "" if it is ready
// now. It adds the wait when that is first asked for, so that a run which is
// not to wait has only those that a later step needs.
func (o *orderer) ready(ref bundle.Ref) string {
	item, written := o.ByRef[ref], o.written(ref)
	if id := stepID("ready", ref); o.Has(id) {
		return id
	}
	// Each stage of a CRD waits until it is in force.
	if item == nil || item.Desired == nil || item.IsHook() || item.Action == plan.Claim || o.Has(stepID(string(plan.Widen), ref)) {
		return written
	}
	awaited, condition := Awaited(o.Decisions, item)
	if !awaited || written == "" && (item.Live == nil || health.Of(item.Live, condition).Health == plan.Ready) {
		return written
	}
	id := o.addFor(item, "ready", plan.Wait, model.AwaitReady{Item: item, Condition: condition}).ID
	o.Hard(id, written, "it is written")
	o.waits = append(o.waits, id)
	return id
}

func (o *orderer) allReady(workloads []*topology.Workload) []prerequisite {
	all := make([]prerequisite, len(workloads))
	for i, w := range workloads {
		all[i] = prerequisite{step: o.ready(w.Ref), reason: w.Ref.String() + " is ready"}
	}
	return all
}

// Awaited reports whether an object has a status worth waiting for, and whether that takes a Ready condition.
func Awaited(d *model.Decisions, item *model.Item) (awaited, condition bool) {
	ruled := item.Desired != nil && meta.HasRule(item.Desired)
	if !meta.IsInstance(item.Ref) {
		// Whose work a readiness rule waits for is not known, so any workload that runs will do.
		ruleCanBeMet := ruled && !d.Runtime.NeverRuns(d.After.Workloads)
		return meta.HasReadiness(item.Ref) || ruleCanBeMet, false
	}
	crd := d.Definition(item)
	if v := meta.Version(crd, item.Version); v != nil && !meta.HasStatus(v) && !ruled {
		return false, false
	}
	controllers := d.After.Controllers(item.Resource().GroupResource(), item.Ref.Namespace)
	if item.KindPending {
		controllers = d.After.Registrars()
	}
	if idle(d, controllers) {
		return false, false
	}
	return true, item.KindPending || meta.ReportsReady(crd, item.Version)
}

// idle reports whether it is futile to wait for the work of these controllers. With none, that is the work of one that the bundle lacks.
func idle(d *model.Decisions, controllers []*topology.Workload) bool {
	if len(controllers) == 0 {
		return d.Runtime.NoOtherControllers
	}
	return !d.Runtime.AnyRuns(controllers)
}

// readiness awaits every object. On the way back from a failure it awaits only
// those that it writes: another may be the very cause of the failure.
func readiness(o *orderer) {
	if o.NoWait {
		return
	}
	for _, item := range o.Items {
		if o.written(item.Ref) != "" || !o.MustFinish {
			o.ready(item.Ref)
		}
	}
	gates := map[string]string{}
	for _, item := range o.Items {
		if id := stepID("ready", item.Ref); o.Has(id) && meta.IsInstance(item.Ref) {
			// An old controller's verdict, or a stale one, is not the one to wait for.
			controllers := o.After.Controllers(item.Resource().GroupResource(), item.Ref.Namespace)
			if len(controllers) == 1 {
				o.Soft(id, stepID("ready", controllers[0].Ref), controllers[0].Ref.String()+" is ready")
				continue
			}
			name := "controllers:" + item.Kind.CRDName() + "/" + item.Ref.Namespace
			if _, known := gates[name]; !known {
				gates[name] = o.controllersGate(name, controllers)
			}
			o.Soft(id, gates[name], "its controllers are ready")
		}
	}
	requiredKinds(o)
}

// controllersGate returns a gate that follows the waits for these workloads.
func (o *orderer) controllersGate(name string, controllers []*topology.Workload) string {
	const title = "its controllers are ready"
	steps, waits := make([]string, len(controllers)), make([]prerequisite, len(controllers))
	for i, controller := range controllers {
		steps[i] = stepID("ready", controller.Ref)
		waits[i].step = steps[i]
	}
	if gate := o.sharedGate(o.list(title, waits)); gate != "" {
		return gate
	}
	return o.gate(name, title, steps)
}

// requiredKinds awaits each kind that the bundle promises and the cluster lacks.
// On the way back from a failure, that may be the very cause of it.
func requiredKinds(o *orderer) {
	registrars := o.After.Registrars()
	if len(registrars) == 0 {
		registrars = o.After.Workloads
	}
	if o.OnlyCRDs || o.MustFinish || len(registrars) == 0 || idle(o.Decisions, registrars) {
		return
	}
	for _, kind := range o.Bundle.RequiredKinds {
		_, served := o.Catalog.Kinds[kind]
		if served || slices.ContainsFunc(o.Items, func(item *model.Item) bool { return item.KindPending && !item.IsHook() && item.Ref.GroupKind() == kind }) {
			continue
		}
		id := o.add(plan.Step{ID: "kind:" + kind.String(), Action: plan.Wait, Title: "kind " + kind.Kind + " in " + kind.Group},
			model.AwaitKind{Kind: kind.WithVersion(""), Declared: true})
		o.softAll(id, o.list("the workloads that may register it are ready", o.allReady(registrars)), nil)
	}
}
