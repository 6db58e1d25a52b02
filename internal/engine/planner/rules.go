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

func namespaceFirst(o *orderer) {
	for _, w := range o.writes {
		o.Hard(w.id, o.written(meta.NamespaceRef(w.item.Ref.Namespace)), "its namespace")
	}
}

func kindBeforeInstances(o *orderer) {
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
	declared := provider != nil || slices.Contains(o.Bundle.RuntimeKinds, gvk.GroupKind())
	id := o.add(plan.Step{ID: fmt.Sprintf("kind:%s/%s", gvk.GroupVersion(), gvk.Kind), Action: plan.Wait, Title: fmt.Sprintf("kind %s in %s", gvk.Kind, gvk.GroupVersion())},
		model.AwaitKind{Kind: gvk, Items: items, Declared: declared})
	if provider != nil {
		o.Hard(id, o.ready(provider.Ref), provider.Ref.String())
		return id
	}
	// The wait does not give up while a registrar is on its way to being ready.
	for _, registrar := range o.After.Registrars() {
		o.ready(registrar.Ref)
	}
	return id
}

// roleBeforeBinding serves a user who may not bind what they do not hold: the server then looks the role up.
func roleBeforeBinding(o *orderer) {
	for _, w := range o.writes {
		if meta.Is(w.item.Ref, meta.RBAC, "RoleBinding", "ClusterRoleBinding") && o.After.Has(w.item.Ref) {
			o.Hard(w.id, o.written(o.After.RoleOf(w.item.Ref)), "its role")
		}
	}
}

func needsBeforeWorkload(o *orderer) {
	o.eachWorkload(func(w write, workload *topology.Workload) {
		after := func(refs []bundle.Ref, reason string) {
			var needs []prerequisite
			for _, ref := range refs {
				if needs = append(needs, prerequisite{step: o.written(ref), reason: reason}); w.phase != "" {
					needs = append(needs, prerequisite{step: stepID(w.phase, ref), reason: reason})
				}
			}
			o.hardAll(w.id, o.list(reason, needs))
		}
		after([]bundle.Ref{workload.Account()}, "its ServiceAccount")
		after(workload.Rights(), "its rights")
		after(workload.Mounts(), "what it mounts")
		after(workload.Classes(), "its class")
	})
	for _, w := range o.writes {
		// Kubernetes deletes a token whose account does not exist.
		if account := w.want.GetAnnotations()["kubernetes.io/service-account.name"]; meta.IsSecret(w.item.Ref) {
			o.Hard(w.id, o.written(bundle.Ref{Kind: "ServiceAccount", Namespace: w.item.Ref.Namespace, Name: account}), "its ServiceAccount")
		}
	}
}

func (o *orderer) eachWorkload(fn func(write, *topology.Workload)) {
	workloads := map[bundle.Ref]*topology.Workload{}
	for _, workload := range o.After.Workloads {
		workloads[workload.Ref] = workload
	}
	for _, w := range o.writes {
		if workload := workloads[w.item.Ref]; workload != nil {
			fn(w, workload)
		}
	}
}

func explicitDependencies(o *orderer) {
	for _, w := range o.writes {
		for _, ref := range w.want.DependsOn {
			if item := o.ByRef[ref]; !o.Scoped() && (item == nil || item.Desired == nil) {
				o.report(w.item.Finding(plan.Warning, code.InvalidHint, fmt.Sprintf("depends on %s, which is not in the bundle, so the run does not wait for it", ref), ""))
			}
			o.Hard(w.id, o.ready(ref), ref.String())
		}
	}
}

// waves puts each of Argo CD's sync waves after the one before is ready.
func waves(o *orderer) {
	byWave := map[int][]write{}
	for _, w := range o.writes {
		if w.phase == "" {
			byWave[w.want.Wave] = append(byWave[w.want.Wave], w)
		}
	}
	numbers := slices.Sorted(maps.Keys(byWave))
	for i, previous := 1, ""; i < len(numbers); i++ {
		title := fmt.Sprintf("sync wave %d", numbers[i-1])
		steps := []string{previous}
		for _, w := range byWave[numbers[i-1]] {
			steps = append(steps, o.ready(w.item.Ref))
		}
		previous = o.gate(title, title, steps)
		for _, w := range byWave[numbers[i]] {
			o.Soft(w.id, previous, title)
		}
	}
}

// oldControllerFirst keeps the running controllers as they are until they have
// done what only they can: convert a version that goes, and clean up after a kind that goes.
func oldControllerFirst(o *orderer) {
	for _, item := range o.Items {
		if o.goesEarly(item) {
			o.early = append(o.early, o.addRemoval(item))
		}
	}
	if len(o.writes) == 0 {
		return
	}
	gate := o.gate("early", "what needs the old controller", o.early)
	for _, w := range o.writes {
		if !meta.IsCRD(w.item.Ref) && !meta.IsNamespace(w.item.Ref) && w.phase == "" {
			o.Soft(w.id, gate, "what needs the old controller")
		}
	}
}

func (o *orderer) goesEarly(item *model.Item) bool {
	if o.Uninstalls || item.Action != plan.Delete || item.Meta == nil || !meta.IsInstance(item.Ref) || len(meta.ControllerFinalizers(item.Meta)) == 0 {
		return false
	}
	crd, resource := o.ByRef[meta.CRDRef(item.Kind.CRDName())], item.Resource().GroupResource()
	replaced := slices.ContainsFunc(o.Before.Controllers(resource, item.Ref.Namespace), func(w *topology.Workload) bool { return o.written(w.Ref) != "" })
	return replaced && crd != nil && crd.Leaving() || len(o.writes) > 0 && losesController(o.Decisions, resource, item.Ref.Namespace)
}

// crdsBeforeWorkloads spares a controller the crash that a missing kind gives it.
func crdsBeforeWorkloads(o *orderer) {
	if len(o.After.Workloads) == 0 {
		return
	}
	var steps []string
	for _, w := range o.writes {
		switch converter := meta.Converter(w.item.Target); {
		case w.item.Target == nil:
		case converter != nil && len(converter.CABundle) > 0 && !meta.UsableCA(converter.CABundle):
			steps = append(steps, w.id) // It is not served until a workload has injected its CA.
		default:
			steps = append(steps, o.ready(w.item.Ref))
		}
	}
	gate := o.gate("crds", "the CRDs", steps)
	o.eachWorkload(func(w write, _ *topology.Workload) { o.Soft(w.id, gate, "the CRDs") })
}

// producersBeforeWorkload awaits a workload only once the instance that yields its Secret exists.
func producersBeforeWorkload(o *orderer) {
	o.eachWorkload(func(w write, workload *topology.Workload) {
		for _, producer := range o.After.Producers(workload) {
			if id := o.written(producer); id != "" && w.phase == "" {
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
			o.Soft(w.id, stepID(string(plan.MoveStorage), provider.Ref), "its CRD stores the new version")
		}
	}
	for _, item := range o.Items {
		id := stepID(string(plan.MoveStorage), item.Ref)
		if !o.Has(id) || item.Upgrade.Early {
			continue
		}
		o.softAll(id, o.list("its controllers are ready", o.allReady(o.After.Controllers(meta.Instances(item.Target), topology.AnyNamespace))), nil)
	}
}
