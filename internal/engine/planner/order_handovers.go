package planner

import (
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// holderBeforeSuccessor has an object give up a unique value, such as a node port, before another takes it. Nothing
// serves the value in between, so the holder keeps it until the successor has nothing else to wait for.
// This rule reads the successor's edges, and so comes after the other rules for writes.
func holderBeforeSuccessor(o *orderer) {
	handovers := o.Handovers()
	if len(handovers) == 0 {
		return
	}
	prerequisites := o.Prerequisites()
	for _, h := range handovers {
		successor := o.written(h.Successor.Ref)
		o.tasks[successor] = model.Task{Step: o.tasks[successor].Step, Job: model.Apply{Item: h.Successor, TakesValue: true}}
		givesUp, isEarlyRemoval := o.written(h.Holder.Ref), isDeleted(h.Holder)
		isExchange := leadsTo(handovers, h.Successor, h.Holder, map[*model.Item]bool{})
		switch {
		case isEarlyRemoval:
			givesUp = o.removeBeforeSuccessor(h)
		case needsSpareNodePort(h, isExchange):
			givesUp = o.moveNodePorts(h, handovers)
			o.softAfter(givesUp, prerequisites[o.written(h.Holder.Ref)])
		case isExchange:
			continue // Neither can be first. They are written side by side, and each is tried again while the other has its value.
		}
		if givesUp != o.written(h.Holder.Ref) {
			o.softAfter(givesUp, prerequisites[successor])
		}
		o.addNote(givesUp, "gives up "+h.Value.String()+" to "+h.Successor.Ref.String())
		o.Hard(successor, givesUp, h.Holder.Ref.String()+" has given up "+h.Value.String())
	}
}

func (o *orderer) softAfter(step string, edges []plan.Edge) {
	for _, edge := range edges {
		o.Soft(step, edge.Step, edge.Reason)
	}
}

func (o *orderer) addNote(id, note string) {
	step := o.tasks[id].Step
	step.Notes = append(slices.Clone(step.Notes), note) // The step shares its notes with its item.
}

// leadsTo reports whether one item gives a value to another, at once or through others.
func leadsTo(handovers []model.Handover, from, to *model.Item, seen map[*model.Item]bool) bool {
	if from == to {
		return true
	}
	seen[from] = true
	return slices.ContainsFunc(handovers, func(h model.Handover) bool {
		return h.Holder == from && !seen[h.Successor] && leadsTo(handovers, h.Successor, to, seen)
	})
}

// removeBeforeSuccessor prunes a holder ahead of the phases of removal. It waits for the
// workloads that the successor sends its traffic to, so that a new version which fails at once has interrupted nothing.
func (o *orderer) removeBeforeSuccessor(h model.Handover) string {
	id := stepID("remove", h.Holder.Ref)
	if !o.Has(id) {
		o.addRemoval(h.Holder)
		o.callersBeforeRemoval(id, h.Holder.Ref)
	}
	if o.NoWait || o.MustFinish {
		return id
	}
	for _, service := range topology.RoutedServices(h.Successor.Desired.Unstructured) {
		if service != h.Successor.Ref {
			o.Soft(id, o.written(service), service.String())
		}
		for _, backend := range o.TopologyAfter.Backends(service) {
			// The backend may need the successor in order to turn ready.
			o.Soft(id, o.readyUnlessStalled(backend), backend.Ref.String()+" is ready")
		}
	}
	return id
}

// callersBeforeRemoval prunes the leaving webhook configurations and APIServices before a Service or a workload that answers them.
func (o *orderer) callersBeforeRemoval(removal string, backend bundle.Ref) {
	for _, item := range o.Items {
		if !isDeleted(item) || item.IsHook() || item.Live == nil {
			continue
		}
		if slices.Contains(o.answerersOf(item.Live), backend) {
			o.Soft(removal, o.addRemoval(item), item.Ref.String()+" is removed")
		}
	}
}

// needsSpareNodePort reports whether the holder's own update would not free a node port in time. Either the two Services exchange
// their ports, or the bundle merely stops naming the port, and the API server would then leave it where it is.
func needsSpareNodePort(h model.Handover, isExchange bool) bool {
	if h.Value.Kind != topology.NodePort || h.Holder.Action != plan.Update {
		return false
	}
	isValue := func(port int32) bool { return topology.NodePortValue(port) == h.Value }
	return isExchange || slices.ContainsFunc(topology.NodePortsAfter(h.Holder.Live, h.Holder.Body), isValue)
}

// moveNodePorts adds the step that updates a holder with spare node ports, in place of all that it would give or take in a handover.
func (o *orderer) moveNodePorts(h model.Handover, handovers []model.Handover) string {
	job := model.MoveNodePorts{Item: h.Holder, Ports: map[int]int32{}, Reserved: o.ValuesInUse()}
	for i, port := range topology.NodePortsAfter(h.Holder.Live, h.Holder.Body) {
		if slices.ContainsFunc(handovers, func(other model.Handover) bool { return other.Value == topology.NodePortValue(port) }) {
			job.Ports[i] = port
		}
	}
	step := o.addFor(h.Holder, "move-node-ports", plan.Update, job)
	if len(step.Notes) == 0 {
		step.Notes = []string{"moves to a spare node port"}
	}
	o.Hard(o.written(h.Holder.Ref), step.ID, "it has moved to a spare node port")
	return step.ID
}
