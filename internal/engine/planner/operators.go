package planner

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
)

// endangeredBy returns the CRDs that a custom resource's operator has registered, and may delete when it goes.
// Flux's operator does so when its FluxInstance is deleted, and every team's Kustomizations go with their CRD.
func (all operators) endangeredBy(item *model.Item) (endangered []impact.Endangered) {
	if !meta.IsInstance(item.Ref) || len(all.Removal.ClusterCRDs) == 0 {
		return nil
	}
	registered := all.registeredFor(item)
	// An operator that registers all its kinds at start-up has no reason to delete one when a custom resource of another goes.
	// It could do so only in a clean-up, which takes a finalizer.
	isSibling := slices.ContainsFunc(registered, func(crd impact.Endangered) bool { return crd.CRD == item.Kind.CRDName() })
	cleansUp := len(meta.ControllerFinalizers(item.Meta)) > 0
	for _, crd := range registered {
		crd.Likely = crd.Likely && !isSibling
		mayGo := cleansUp || crd.Likely
		if mayGo && crd.CRD != item.Kind.CRDName() {
			endangered = append(endangered, impact.Endangered{CRD: crd.CRD, Likely: crd.Likely && cleansUp})
		}
	}
	return endangered
}

// operator is what is known of the controller of a custom resource.
type operator struct {
	// workloads are the release's own that control it, and may delete CRDs.
	workloads []*topology.Workload
	// declared are the CRDs that the release says those register at run time.
	declared []string
	// managers are the field managers that have written to it. They tell of an operator that another release has installed.
	managers []string
}

// operators finds the CRDs that each operator has registered, once for all the custom resources that it controls.
type operators struct {
	*model.Decisions
	registered map[operatorKey][]impact.Endangered
}

type operatorKey struct {
	resource            schema.GroupResource
	namespace, managers string
}

func (all operators) registeredFor(item *model.Item) []impact.Endangered {
	var managers []string
	for _, e := range item.Meta.GetManagedFields() {
		if !meta.IsInstaller(e.Manager) {
			managers = append(managers, e.Manager)
		}
	}
	key := operatorKey{item.Resource().GroupResource(), item.Ref.Namespace, strings.Join(managers, "\n")}
	crds, known := all.registered[key]
	if known {
		return crds
	}
	o := all.find(key, managers)
	for _, crd := range all.Removal.ClusterCRDs {
		if maybe, surely := o.registered(crd); maybe {
			crds = append(crds, impact.Endangered{CRD: crd.GetName(), Likely: surely})
		}
	}
	all.registered[key] = crds
	return crds
}

func (all operators) find(key operatorKey, managers []string) operator {
	controllers := all.Before.Controllers(key.resource, key.namespace)
	if len(controllers) == 0 {
		return operator{managers: managers}
	}
	o := operator{workloads: slices.DeleteFunc(slices.Clone(controllers), func(w *topology.Workload) bool { return !w.MayDeleteCRDs() })}
	if len(o.workloads) == 0 {
		return operator{}
	}
	o.managers = managers
	for _, kind := range all.RuntimeKinds() {
		o.declared = append(o.declared, all.Catalog.Kinds[kind].CRDName())
	}
	return o
}

// registered reports whether the operator has registered a CRD. A field manager's name is the name of its program,
// and so it is no proof if that is one which scaffolding gives to every operator.
func (o operator) registered(crd metav1.Object) (maybe, surely bool) {
	if meta.Managed(crd) {
		return false, false
	}
	byWorkload := slices.ContainsFunc(o.workloads, func(w *topology.Workload) bool { return registered(w, crd, nil) })
	if byWorkload || slices.Contains(o.declared, crd.GetName()) {
		return true, true
	}
	i := slices.IndexFunc(o.managers, func(manager string) bool { return fields.CreatedBy(crd, manager) })
	if i < 0 {
		return false, false
	}
	return true, !slices.Contains([]string{"manager", "main", "operator", "controller", "Go-http-client"}, o.managers[i])
}
