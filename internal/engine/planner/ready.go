package planner

import (
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/work"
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
	if item == nil || item.Want == nil || item.IsHook() || item.Action == plan.Claim || o.Has(stepID(string(plan.Widen), ref)) {
		return written
	}
	awaited, condition := Awaited(o.State, item)
	if !awaited || written == "" && (item.Live == nil || health.Of(item.Live, condition).Health == plan.Ready) {
		return written
	}
	id := o.addFor(item, "ready", plan.Wait, work.AwaitReady{Item: item, Condition: condition}).ID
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
func Awaited(s *work.State, item *work.Item) (awaited, condition bool) {
	ruled := item.Want != nil && meta.HasRule(item.Want)
	if !meta.IsInstance(item.Ref) {
		// Whose work a rule waits for is not known. In a rehearsal that runs nothing, nobody will do it.
		return meta.HasReadiness(item.Ref) || ruled && (s.Sandbox == nil || !s.Sandbox.Rehearsal || anyRuns(s, s.Wanted.Workloads)), false
	}
	crd := s.Definition(item)
	if v := meta.Version(crd, item.Version); v != nil && !meta.HasStatus(v) && !ruled {
		return false, false
	}
	controllers := s.Wanted.Controllers(item.Resource().GroupResource(), item.Ref.Namespace)
	if item.Pending {
		controllers = s.Wanted.Registrars()
	}
	if idle(s, controllers) {
		return false, false
	}
	return true, item.Pending || meta.ReportsReady(crd, item.Version)
}

// idle reports whether it is futile to wait for these controllers: they have no replicas, or are only stood in for.
func idle(s *work.State, controllers []*topology.Workload) bool {
	// Outside a rehearsal, the user may run by hand a controller that the bundle lacks.
	stoodIn := s.Sandbox != nil && !anyRuns(s, controllers) && (len(controllers) > 0 || s.Sandbox.Rehearsal || len(s.Sandbox.Run) == 0)
	return topology.AllOff(controllers) || stoodIn
}

// readiness awaits every object. On the way back from a failure it awaits only
// those that it writes: another may be the very cause of the failure.
func readiness(o *orderer) {
	if o.NoWait {
		return
	}
	for _, item := range o.Items {
		if o.written(item.Ref) != "" || !o.GoingBack() {
			o.ready(item.Ref)
		}
	}
	gates := map[string]string{}
	for _, item := range o.Items {
		if id := stepID("ready", item.Ref); o.Has(id) && meta.IsInstance(item.Ref) {
			// An old controller's verdict, or a stale one, is not the one to wait for.
			controllers := o.Wanted.Controllers(item.Resource().GroupResource(), item.Ref.Namespace)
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
	registrars := o.Wanted.Registrars()
	if len(registrars) == 0 {
		registrars = o.Wanted.Workloads
	}
	if o.OnlyCRDs || o.GoingBack() || len(registrars) == 0 || idle(o.State, registrars) {
		return
	}
	for _, kind := range o.Bundle.RequiredKinds {
		_, served := o.Catalog.Kinds[kind]
		if served || slices.ContainsFunc(o.Items, func(item *work.Item) bool { return item.Pending && !item.IsHook() && item.Ref.GroupKind() == kind }) {
			continue
		}
		id := o.add(plan.Step{ID: "kind:" + kind.String(), Action: plan.Wait, Title: "kind " + kind.Kind + " in " + kind.Group},
			work.AwaitKind{Kind: kind.WithVersion(""), Declared: true})
		o.softAll(id, o.list("the workloads that may register it are ready", o.allReady(registrars)), nil)
	}
}
