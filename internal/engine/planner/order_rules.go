package planner

import (
	"fmt"
	"maps"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// Each function here that takes only an orderer is a rule of order. The list of rules is in orderTasks.

// namespaceFirst writes a Namespace before the objects in it.
func namespaceFirst(o *orderer) {
	for _, w := range o.writes {
		o.Hard(w.id, o.written(meta.NamespaceRef(w.item.Ref.Namespace)), "its namespace")
	}
}

// kindBeforeCustomResources writes an object once its kind is served: by a CRD of the bundle, or by whatever registers it later.
func kindBeforeCustomResources(o *orderer) {
	for _, w := range o.writes {
		if provider := w.item.Provider; provider != nil && meta.IsCRD(provider.Ref) {
			o.Hard(w.id, o.ready(provider.Ref), "its CRD")
		}
	}
	awaited := map[*model.Item]string{}
	for _, items := range pendingKinds(o.Decisions) {
		id := o.awaitKind(items)
		for _, item := range items {
			awaited[item] = id
		}
	}
	for _, w := range o.writes {
		o.Hard(w.id, awaited[w.item], "its kind is registered")
	}
}

func (o *orderer) awaitKind(items []*model.Item) string {
	gvk, provider := items[0].Desired.GroupVersionKind(), items[0].Provider
	declared := provider != nil || o.Declares(gvk.GroupKind())
	step := plan.Step{
		ID: fmt.Sprintf("kind:%s/%s", gvk.GroupVersion(), gvk.Kind), Action: plan.Wait,
		Title: fmt.Sprintf("kind %s in %s", gvk.Kind, gvk.GroupVersion()),
	}
	id := o.add(step, model.AwaitKind{Kind: gvk, Items: items, Declared: declared})
	if provider != nil {
		o.Hard(id, o.ready(provider.Ref), provider.Ref.String())
		return id
	}
	// These steps keep the wait for the kind from giving up while a workload that may register it is still starting.
	for _, registrar := range o.TopologyAfter.Registrars() {
		o.ready(registrar.Ref)
	}
	return id
}

// roleBeforeBinding writes a role before its bindings. For a user without the verb "bind", the
// server looks the role up, in order to check that the user has all the permissions which it grants.
func roleBeforeBinding(o *orderer) {
	for _, w := range o.writes {
		if meta.Is(w.item.Ref, meta.RBAC, "RoleBinding", "ClusterRoleBinding") && o.TopologyAfter.Has(w.item.Ref) {
			o.Hard(w.id, o.written(o.TopologyAfter.RoleOf(w.item.Ref)), "its role")
		}
	}
}

// prerequisitesBeforeWorkload writes what a Pod needs in order to start before its workload.
func prerequisitesBeforeWorkload(o *orderer) {
	// Workloads that share an account share its bindings and roles, of which there may be many.
	type user struct {
		account   bundle.Ref
		hookPhase string
	}
	permissions := map[user]waitList{}
	o.eachWorkload(func(w write, workload *topology.Workload) {
		writesOf := func(refs []bundle.Ref, reason string) waitList {
			var needs []prerequisite
			for _, ref := range refs {
				needs = append(needs, prerequisite{step: o.written(ref), reason: reason})
				if w.isHook() { // A hook may use an object that is a hook of the same phase.
					needs = append(needs, prerequisite{step: stepID(w.hookPhase, ref), reason: reason})
				}
			}
			return o.newWaitList(reason, needs)
		}
		as := user{workload.Account(), w.hookPhase}
		if _, known := permissions[as]; !known {
			permissions[as] = writesOf(workload.RBACObjects(), "its permissions")
		}
		o.hardAll(w.id, writesOf([]bundle.Ref{workload.Account()}, "its ServiceAccount"))
		o.hardAll(w.id, permissions[as])
		o.hardAll(w.id, writesOf(workload.Mounts(), "what it mounts"))
		o.hardAll(w.id, writesOf(workload.Classes(), "its class"))
	})
	for _, w := range o.writes {
		// Kubernetes deletes the Secret of a token whose ServiceAccount does not exist.
		if meta.IsSecret(w.item.Ref) {
			account := w.form.GetAnnotations()["kubernetes.io/service-account.name"]
			o.Hard(w.id, o.written(bundle.Ref{Kind: "ServiceAccount", Namespace: w.item.Ref.Namespace, Name: account}), "its ServiceAccount")
		}
	}
}

func (o *orderer) eachWorkload(fn func(write, *topology.Workload)) {
	workloads := map[bundle.Ref]*topology.Workload{}
	for _, workload := range o.TopologyAfter.Workloads {
		workloads[workload.Ref] = workload
	}
	for _, w := range o.writes {
		if workload := workloads[w.item.Ref]; workload != nil {
			fn(w, workload)
		}
	}
}

// explicitDependencies obeys the annotation config.kubernetes.io/depends-on.
func explicitDependencies(o *orderer) {
	for _, w := range o.writes {
		for _, ref := range w.form.DependsOn {
			dependency := o.ByRef[ref]
			inBundle := dependency != nil && dependency.Desired != nil
			if !inBundle && !o.Scoped() {
				summary := fmt.Sprintf("depends on %s, which is not in the bundle, so the run does not wait for it", ref)
				o.report(w.item.Finding(plan.Warning, code.InvalidHint, summary, ""))
			}
			o.Hard(w.id, o.ready(ref), ref.String())
		}
	}
}

// waves puts each of Argo CD's sync waves after the one before is ready.
func waves(o *orderer) {
	byWave := map[int][]write{}
	for _, w := range o.writes {
		if !w.isHook() {
			byWave[w.form.Wave] = append(byWave[w.form.Wave], w)
		}
	}
	numbers := slices.Sorted(maps.Keys(byWave))
	previous := ""
	for i := 1; i < len(numbers); i++ {
		title := fmt.Sprintf("sync wave %d", numbers[i-1])
		steps := []string{previous}
		for _, w := range byWave[numbers[i-1]] {
			steps = append(steps, o.ready(w.item.Ref))
		}
		previous = o.barrier(title, title, steps)
		for _, w := range byWave[numbers[i]] {
			o.Soft(w.id, previous, title)
		}
	}
}

// oldControllerFirst keeps the running controllers as they are until they have
// done what only they can: convert a version that goes, and clean up after a kind that goes.
func oldControllerFirst(o *orderer) {
	for _, item := range o.Items {
		if o.needsOldController(item) {
			o.early = append(o.early, o.addRemoval(item))
		}
	}
	if len(o.writes) == 0 {
		return
	}
	barrier := o.barrier("early", "what needs the old controller", o.early)
	for _, w := range o.writes {
		if !w.isFoundation() && !w.isHook() {
			o.Soft(w.id, barrier, "what needs the old controller")
		}
	}
}

// needsOldController reports whether an upgrade prunes a custom resource whose finalizer only the controller that runs now can clear.
func (o *orderer) needsOldController(item *model.Item) bool {
	isPruned := !o.Uninstalls && item.Action == plan.Delete && item.Meta != nil
	if !isPruned || !meta.IsCustomResource(item.Ref) || !hasControllerFinalizer(item.Meta) {
		return false
	}
	crd, resource := o.CRDItem(item.Kind), item.Resource().GroupResource()
	isWritten := func(controller *topology.Workload) bool { return o.written(controller.Ref) != "" }
	controllerIsReplaced := slices.ContainsFunc(o.TopologyBefore.Controllers(resource, item.Ref.Namespace), isWritten)
	if controllerIsReplaced && crd != nil && crd.Leaving() {
		return true // The new controller no longer knows the kind.
	}
	// One of the writes may be what takes the controller's permissions away.
	return len(o.writes) > 0 && losesController(o.Decisions, resource, item.Ref.Namespace)
}

// crdsBeforeWorkloads starts workloads once the CRDs are served, since a controller often crashes if one of its kinds is missing.
func crdsBeforeWorkloads(o *orderer) {
	if len(o.TopologyAfter.Workloads) == 0 {
		return
	}
	var steps []string
	for _, w := range o.writes {
		if w.item.FinalCRD == nil {
			continue
		}
		webhook := meta.ConversionWebhook(w.item.FinalCRD)
		hasPlaceholderCA := webhook != nil && len(webhook.CABundle) > 0 && !meta.UsableCA(webhook.CABundle)
		if hasPlaceholderCA {
			steps = append(steps, w.id) // Such a CRD is not served until a workload has injected its CA.
		} else {
			steps = append(steps, o.ready(w.item.Ref))
		}
	}
	barrier := o.barrier("crds", "the CRDs", steps)
	o.eachWorkload(func(w write, _ *topology.Workload) { o.Soft(w.id, barrier, "the CRDs") })
}

// producersBeforeWorkload waits for a workload only once the custom resource that produces its Secret, such as a Certificate, exists.
func producersBeforeWorkload(o *orderer) {
	o.eachWorkload(func(w write, workload *topology.Workload) {
		for _, producer := range o.TopologyAfter.Producers(workload) {
			if id := o.written(producer); id != "" && !w.isHook() {
				o.Soft(o.ready(workload.Ref), id, producer.String()+", which yields what it mounts")
			}
		}
	})
}

// storageAfterController moves a CRD's storage version once the new controller
// runs, so that a rollout that fails has nothing to migrate back.
func storageAfterController(o *orderer) {
	for _, w := range o.writes {
		if provider := w.item.Provider; provider != nil {
			o.Soft(w.id, stageID(plan.MoveStorage, provider.Ref), "its CRD stores the new version")
		}
	}
	for _, item := range o.Items {
		id := stageID(plan.MoveStorage, item.Ref)
		if !o.Has(id) || item.Upgrade.Early {
			continue
		}
		controllers := o.TopologyAfter.Controllers(meta.ResourceOf(item.FinalCRD), topology.AnyNamespace)
		o.softAll(id, o.newWaitList(controllersAreReady, o.allReady(controllers)), nil)
	}
}
