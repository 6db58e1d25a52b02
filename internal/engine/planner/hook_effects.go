package planner

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// runsBeforeWrites reports whether an item is a pre hook of this run that runs a program, and so may do anything to the cluster.
func runsBeforeWrites(d *model.Decisions, item *model.Item) bool {
	return item.Action == plan.RunHook && item.RunsOnce() && item.HookAt("pre-"+d.HookEvent) != nil
}

// repairAfterHooks looks at the unchanged objects again once the pre hooks have run. Helm applies every object after those,
// so a chart's hook may delete one, or scale it to zero for a migration, and count on its coming back.
//
// No write waits for this step, since an object that it brings back may need a webhook that one of the writes starts.
func repairAfterHooks(o *orderer) {
	if o.Uninstalls || !slices.ContainsFunc(o.Items, func(item *model.Item) bool { return runsBeforeWrites(o.Decisions, item) }) {
		return
	}
	var job model.Repair
	for _, item := range o.Items {
		if !isLeftUnchanged(item) {
			continue
		}
		job.Items = append(job.Items, item)
		if awaited, needsCondition := Awaited(o.Decisions, item); awaited && !o.NoWait {
			job.Waits = append(job.Waits, model.AwaitReady{Item: item, Condition: needsCondition})
		}
	}
	if len(job.Items) == 0 {
		return
	}
	pre := "pre-" + o.HookEvent
	id := o.add(plan.Step{ID: "repair", Action: plan.Repair, Title: "whatever the " + pre + " hooks delete or change"}, job)
	o.Hard(id, "gate:"+pre, "the "+pre+" hooks")
	o.Soft(releaseIsReady, id, "what the hooks have changed is repaired")
	for _, item := range job.Items {
		o.Soft(stepID("ready", item.Ref), id, "it is repaired")
	}
	o.readinessWaits = append(o.readinessWaits, id)
}

// isLeftUnchanged reports whether an item is a live object of the release that the run has no reason to write.
func isLeftUnchanged(item *model.Item) bool {
	if item.Action != plan.None || item.Desired == nil || item.Meta == nil {
		return false
	}
	return !item.IsHook() && !item.UsedAsIs && !item.Reverts && item.Original == nil && !item.Desired.Generated
}

// hookMayDelete reports whether a pre hook seems to be there to delete an object: it is allowed to, and its command says "delete".
// That is how a chart changes an immutable field under Helm, such as the selector of a Deployment.
func hookMayDelete(d *model.Decisions, item *model.Item) bool {
	deletes := func(c corev1.Container) bool {
		return strings.Contains(strings.Join(slices.Concat(c.Command, c.Args), " "), "delete")
	}
	return !meta.ContainsData(item.Ref) && slices.ContainsFunc(d.TopologyAfter.Workloads, func(w *topology.Workload) bool {
		isAllowed := w.MayDelete(item.Resource().GroupResource(), item.Ref.Namespace)
		return runsBeforeWrites(d, d.ByRef[w.Ref]) && isAllowed && slices.ContainsFunc(w.Containers(), deletes)
	})
}

// isLeftByHelmHook reports whether a hook's live object is one that Helm made for the same hook. Helm neither marks such an object
// nor removes it, and replaces it the next time. One that may contain data is replaced in that way only by an installed release.
func isLeftByHelmHook(d *model.Decisions, item *model.Item) bool {
	_, isLabelled := meta.ReleaseOf(item.Meta)
	_, isInHelmRelease := meta.HelmReleaseOf(item.Meta)
	// Flux's helm-controller and Terraform's provider run Helm under their own names.
	isHelm := func(e metav1.ManagedFieldsEntry) bool { return strings.Contains(e.Manager, meta.HelmManager) }
	if isLabelled || isInHelmRelease || !meta.IsHook(item.Meta) || !slices.ContainsFunc(item.Meta.GetManagedFields(), isHelm) {
		return false
	}
	for _, key := range []string{"app.kubernetes.io/instance", "release"} {
		theirs, ours := item.Meta.GetLabels()[key], item.Hooks[0].GetLabels()[key]
		if theirs != "" && ours != "" && theirs != ours {
			return false // It is the hook of another installation of the chart.
		}
	}
	mayContainData := meta.ContainsValues(item.Ref) || meta.ContainsData(item.Ref)
	return !mayContainData || d.Record.Installed()
}
