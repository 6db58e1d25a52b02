package planner

import (
	"cmp"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// releaseIsReady is the ID of the barrier that the post hooks wait for.
const releaseIsReady = "gate:applied"

// addHooks adds the hooks of a phase in Helm's order: by weight, then by name.
func (o *orderer) addHooks(phase string) {
	if phase == "pre-delete" && pastPreDelete(o.Decisions) {
		return
	}
	var hooks []write
	for _, item := range o.Items {
		if form := item.HookAt(phase); form != nil && item.Action != plan.None {
			hooks = append(hooks, write{item: item, form: form, hookPhase: phase})
		}
	}
	slices.SortStableFunc(hooks, func(a, b write) int {
		return cmp.Or(cmp.Compare(a.form.Hook.Weight, b.form.Hook.Weight), strings.Compare(a.item.Ref.Name, b.item.Ref.Name),
			hookRank(a.item)-hookRank(b.item))
	})
	for _, hook := range hooks {
		step := o.addFor(hook.item, phase, plan.RunHook, model.RunHook{Item: hook.item, Form: hook.form})
		hook.id, step.Origin, step.Notes = step.ID, hook.form.Origin, []string{phase}
		o.writes = append(o.writes, hook)
	}
}

// hookRank puts a Job after the objects of the same name that it may use.
func hookRank(item *model.Item) int {
	if meta.IsWorkload(item.Ref) {
		return 1
	}
	return 0
}

// pastPreDelete reports whether an earlier delete that stopped had got beyond its pre-delete hooks. The sign
// is that a workload or a ServiceAccount is gone. If the hooks ran again, they would wait for those.
func pastPreDelete(d *model.Decisions) bool {
	latest := d.Record.Latest()
	resumesDelete := latest != nil && latest.Operation == plan.OpDelete && latest.State != plan.Succeeded
	if !resumesDelete || d.TopologyBefore == nil {
		return false
	}
	return slices.ContainsFunc(d.Items, func(item *model.Item) bool {
		isDeletedAfterHooks := meta.IsWorkload(item.Ref) || meta.Is(item.Ref, "", "ServiceAccount")
		return isDeletedAfterHooks && d.TopologyBefore.Has(item.Ref) && item.Meta == nil
	})
}

func (o *orderer) hooksAt(phase string) (steps []string) {
	for _, w := range o.writes {
		if w.hookPhase == phase {
			steps = append(steps, w.id)
		}
	}
	return steps
}

// chain runs a phase's hooks one at a time, and then deletes those with the
// delete policy hook-succeeded. It returns the barrier that follows them, or "" if there are none.
func (o *orderer) chain(phase string) string { return o.chainOf(phase, phase, o.hooksAt(phase)) }

// chainOf is chain for some of a phase's hooks. The name keeps the IDs of their barriers apart from those of the phase's other hooks.
func (o *orderer) chainOf(phase, name string, steps []string) string {
	title := "the " + phase + " hooks"
	for i := 1; i < len(steps); i++ {
		o.Soft(steps[i], steps[i-1], "the hook before")
	}
	ran := o.barrier(name, title, steps)
	var cleared []string
	for _, w := range o.writes {
		if slices.Contains(steps, w.id) && w.form.Hook.DeleteOnSuccess && !meta.ContainsData(w.item.Ref) {
			step := o.addFor(w.item, "clear-"+phase, plan.Delete, model.Delete{Item: w.item})
			step.Notes = []string{"a hook that has succeeded"}
			o.Hard(step.ID, ran, title)
			cleared = append(cleared, step.ID)
		}
	}
	return cmp.Or(o.barrier(name+"-cleared", title, cleared), ran)
}

// hooksAroundWrites runs the pre hooks before the writes, and the post hooks once the release is ready. CRDs and
// namespaces do not wait for a hook. A delete has its hooks among the phases of removal instead.
func hooksAroundWrites(o *orderer) {
	if o.Uninstalls {
		return
	}
	pre, post := "pre-"+o.HookEvent, "post-"+o.HookEvent
	before := o.chain(pre)
	var applied []string
	for _, w := range o.writes {
		if w.isHook() {
			continue
		}
		applied = append(applied, w.id)
		if !w.isFoundation() {
			o.Soft(w.id, before, "the "+pre+" hooks")
		}
	}
	hooks := o.hooksAt(post)
	if len(hooks) == 0 {
		return
	}
	// Charts are written for Helm with and without --wait: a hook may need a
	// workload to be ready, and a workload may need a hook in order to turn ready. So this barrier gives up if the run stalls.
	barrier := o.add(plan.Step{ID: releaseIsReady, Action: plan.Gate, Title: "the release is ready"}, model.SoftBarrier{})
	// A hook may be what injects the CA of a webhook that other writes wait for. The hook must then not insist on those writes.
	link := o.Hard
	if slices.ContainsFunc(o.TopologyAfter.Webhooks, func(w *topology.Webhook) bool { return !meta.UsableCA(w.CABundle) }) {
		link = o.Soft
	}
	o.Hard(barrier, before, "the "+pre+" hooks")
	for _, id := range applied {
		link(barrier, id, "it is written")
	}
	for _, item := range o.Items {
		if !o.NoWait && o.written(item.Ref) != "" {
			o.Soft(barrier, o.ready(item.Ref), "it is ready")
		}
	}
	for _, id := range hooks {
		o.Hard(id, barrier, "the release is ready")
	}
	o.chain(post)
}
