package planner

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// parametersBeforeBinding writes a policy's parameters before its binding, which may deny every request while it finds none.
func parametersBeforeBinding(o *orderer) {
	for _, w := range o.writes {
		if !topology.IsPolicyBinding(w.item.Ref) || w.isHook() {
			continue
		}
		binding := topology.BindingOf(w.form.Unstructured, o.desiredForm)
		for _, other := range o.writes {
			if !other.isHook() && binding.TakesParameters(other.item.Ref, other.form.GetLabels()) {
				o.Soft(w.id, other.id, "its parameters")
			}
		}
	}
}

// policyChangesFirst changes or removes the release's admission policies before the requests that they would judge
// as they are now. Gateway API, for example, ships a policy that denies the CRDs of its earlier versions.
// The rule ranks above hooks and waves, since a request that is denied gains nothing by being on time.
func policyChangesFirst(o *orderer) { o.admissionChangesFirst(o.PolicyChanges(), setsPolicy) }

// webhookChangesFirst does the same for a webhook that leaves, or that stops intercepting a request. Its backend may be the
// very thing that has failed. The rule ranks below the other rules for webhooks, which keep a new one from blocking its own backend.
func webhookChangesFirst(o *orderer) {
	o.admissionChangesFirst(o.WebhookChanges(), controlsAdmission)
	// A webhook may take a policy's place too.
	for _, change := range o.PolicyChanges() {
		o.afterSuccessors(stepID("remove", change.Item.Ref), meta.IsWebhookConfiguration)
	}
}

func controlsAdmission(ref bundle.Ref) bool {
	return setsPolicy(ref) || meta.IsWebhookConfiguration(ref)
}

func setsPolicy(ref bundle.Ref) bool {
	return topology.IsPolicy(ref) || topology.IsPolicyBinding(ref) || topology.IsLimit(ref)
}

// admissionChangesFirst makes each step wait for the changes that affect it. A leaving object that affects none is pruned with the rest.
func (o *orderer) admissionChangesFirst(changes []model.AdmissionChange, maySucceed func(bundle.Ref) bool) {
	for _, change := range changes {
		writes, removals := o.writesAffectedBy(change), o.removalsMeeting(change.Affects)
		if len(writes)+len(removals) == 0 {
			continue
		}
		step := o.written(change.Item.Ref)
		if change.Item.Leaving() {
			step = o.addRemoval(change.Item)
			o.afterSuccessors(step, maySucceed)
		}
		inForce := o.awaitAdmission(change.Item, step)
		for _, item := range removals {
			if o.needsOldController(item) { // The other removals come after all waits.
				writes = append(writes, o.addRemoval(item))
			}
		}
		for _, id := range writes {
			o.Soft(id, inForce, "the change to "+change.Item.Ref.String())
		}
	}
}

// afterSuccessors has an early removal wait until the bundle's own policies or webhooks are in force. If one
// of them takes the leaving one's place, as after a new name, the cluster is then at no time without either.
func (o *orderer) afterSuccessors(removal string, maySucceed func(bundle.Ref) bool) {
	if !o.Has(removal) {
		return
	}
	for _, w := range o.writes {
		if !w.isHook() && maySucceed(w.item.Ref) {
			o.Soft(removal, o.awaitAdmission(w.item, w.id), w.item.Ref.String()+" is in force")
		}
	}
}

// awaitAdmission returns the step that waits until the API server acts on what another step has done to an item.
func (o *orderer) awaitAdmission(item *model.Item, step string) string {
	id := stepID("admission", item.Ref)
	if !o.Has(id) {
		job := model.AwaitAdmission{Policy: !meta.IsWebhookConfiguration(item.Ref) && !topology.IsLimit(item.Ref)}
		o.add(plan.Step{ID: id, Action: plan.Wait, Title: "the change to " + item.Ref.String()}, job)
		o.Hard(id, step, "it is made")
		o.readinessWaits = append(o.readinessWaits, id)
	}
	return id
}

// writesAffectedBy returns the writes that a change affects, directly or through the requests that follow from them.
func (o *orderer) writesAffectedBy(change model.AdmissionChange) (steps []string) {
	for _, w := range o.writes {
		request := o.AdmissionRequest(w.item, w.form)
		// A rollback cannot rely on its dry run: the policy may be so new that the server had not loaded it.
		isAdmittedNow := w.item.DryRunPassed && !o.RollsBack
		affected := !isAdmittedNow && change.AffectsWrite(request, w.item)
		if affected || slices.ContainsFunc(consequencesOf(w, request), change.Affects) {
			steps = append(steps, w.id)
		}
	}
	return steps
}

// consequencesOf returns the requests that a write brings about, beside its own.
func consequencesOf(w write, own topology.Request) (requests []topology.Request) {
	if deletesLive(w.item) && w.item.Meta != nil {
		deletion := own
		deletion.Deletes = true
		requests = append(requests, deletion)
	}
	if w.item.Upgrade != nil && len(w.item.Upgrade.Stages) > 0 {
		// The stages may rewrite every custom resource of the kind.
		resource := meta.ResourceOf(w.item.FinalCRD).WithVersion(meta.StorageVersion(w.item.FinalCRD))
		rewrite := topology.Request{Resource: resource}
		if w.item.FinalCRD.Spec.Scope == apiextensionsv1.NamespaceScoped {
			rewrite.Namespace = metav1.NamespaceDefault // Any name will do, since its labels are left unknown.
		}
		requests = append(requests, rewrite)
	}
	if meta.IsWorkload(w.item.Ref) {
		pod := own
		pod.Resource, pod.Creates, pod.Labels = meta.Core("pods"), true, topology.WorkloadOf(w.form.Unstructured).Pod.Labels
		requests = append(requests, pod)
		if w.item.Ref.Kind == "Deployment" {
			created := pod
			created.Resource = appsv1.SchemeGroupVersion.WithResource("replicasets")
			scaled := created
			scaled.Creates = false
			requests = append(requests, created, scaled)
		}
	}
	return requests
}

// removalsMeeting returns the leaving items whose deletion, or last update, a policy or a webhook sees.
func (o *orderer) removalsMeeting(sees func(topology.Request) bool) (items []*model.Item) {
	for _, item := range o.Items {
		if !item.Leaving() || !item.Action.Writes() || item.Meta == nil {
			continue
		}
		request := topology.Request{
			Resource: item.Resource(), Namespace: item.Ref.Namespace, Deletes: deletesLive(item),
			Labels: item.Meta.GetLabels(), NamespaceLabels: o.NamespaceLabels(item.Ref.Namespace),
		}
		fence := request // A CRD gets a write fence before it is deleted.
		fence.Deletes = false
		isFenceSeen := meta.IsCRD(item.Ref) && sees(fence)
		if sees(request) || isFenceSeen {
			items = append(items, item)
		}
	}
	return items
}

// removalsBeforeBinding returns the leaving items that must go before a new binding is created, since its policy was not written
// with them in mind. A policy that demands the new version of every CRD of a group denies the last update of one that was dropped.
// It returns none for a binding that an earlier step may need.
func (o *orderer) removalsBeforeBinding(item *model.Item) []*model.Item {
	if item.Action != plan.Create || !topology.IsPolicyBinding(item.Ref) {
		return nil
	}
	policy := topology.BindingOf(item.Desired.Unstructured, o.desiredForm).Policy
	seesPods := policy.Intercepts(topology.Request{Resource: meta.Core("pods"), Namespace: o.Release.Namespace, Creates: true})
	needsBinding := func(other *model.Item) bool {
		mayBeReplaced := other.Action == plan.Delete && controlsAdmission(other.Ref)
		dependsOnIt := other.Desired != nil && slices.Contains(other.Desired.DependsOn, item.Ref)
		return mayBeReplaced || dependsOnIt
	}
	if policy.Mutating() || seesPods || slices.ContainsFunc(o.Items, needsBinding) {
		return nil
	}
	return o.removalsMeeting(policy.Intercepts)
}

// newBindingsAfterRemoval adds the steps of the bindings that addWrites has left out.
func newBindingsAfterRemoval(o *orderer) {
	for _, item := range o.Items {
		for _, leaving := range o.removalsBeforeBinding(item) {
			id := o.addFor(item, "apply", plan.Create, model.Apply{Item: item}).ID
			o.Hard(id, "gate:ready", "all that stays is ready")
			o.Hard(id, stepID("remove", leaving.Ref), leaving.Ref.String()+", whose removal its policy might deny")
		}
	}
}
