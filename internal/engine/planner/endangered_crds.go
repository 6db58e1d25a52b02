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
func (f operatorFinder) endangeredBy(item *model.Item) (endangered []impact.Endangered) {
	if !meta.IsCustomResource(item.Ref) || len(f.Removal.ClusterCRDs) == 0 {
		return nil
	}
	registered := f.registeredFor(item)
	// An operator that registers all its kinds at start-up has no reason to delete one when a custom resource of another goes.
	// It could do so only in a clean-up, which takes a finalizer.
	isSibling := slices.ContainsFunc(registered, func(crd impact.Endangered) bool { return crd.CRD == item.Kind.CRDName() })
	cleansUp := hasControllerFinalizer(item.Meta)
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
	// workloads are those of the release that control the custom resource, and are allowed to delete CRDs.
	workloads []*topology.Workload
	// declared are the CRDs that the release says its workloads register at run time.
	declared []string
	// managers are the custom resource's field managers. They reveal an operator that another release has installed.
	managers []string
}

// operatorFinder finds the CRDs that each operator has registered, once for all the custom resources that it controls.
type operatorFinder struct {
	*model.Decisions
	cache map[operatorKey][]impact.Endangered
}

type operatorKey struct {
	resource            schema.GroupResource
	namespace, managers string
}

func (f operatorFinder) registeredFor(item *model.Item) []impact.Endangered {
	var managers []string
	for _, e := range item.Meta.GetManagedFields() {
		if !meta.IsInstaller(e.Manager) {
			managers = append(managers, e.Manager)
		}
	}
	key := operatorKey{item.Resource().GroupResource(), item.Ref.Namespace, strings.Join(managers, "\n")}
	crds, known := f.cache[key]
	if known {
		return crds
	}
	o := f.find(key, managers)
	for _, crd := range f.Removal.ClusterCRDs {
		if maybe, surely := o.registered(crd); maybe {
			crds = append(crds, impact.Endangered{CRD: crd.GetName(), Likely: surely})
		}
	}
	f.cache[key] = crds
	return crds
}

func (f operatorFinder) find(key operatorKey, managers []string) operator {
	controllers := f.TopologyBefore.Controllers(key.resource, key.namespace)
	if len(controllers) == 0 {
		return operator{managers: managers}
	}
	o := operator{workloads: slices.DeleteFunc(slices.Clone(controllers), func(w *topology.Workload) bool { return !w.MayDeleteCRDs() })}
	if len(o.workloads) == 0 {
		return operator{}
	}
	o.managers = managers
	for _, kind := range f.RuntimeKinds() {
		o.declared = append(o.declared, f.Catalog.Kinds[kind].CRDName())
	}
	return o
}

// registered reports whether the operator has registered a CRD. A field manager is named after its program,
// so a match is no proof if the name is one that scaffolding gives to every operator, such as "manager".
func (o operator) registered(crd metav1.Object) (maybe, surely bool) {
	if meta.Managed(crd) {
		return false, false
	}
	byWorkload := slices.ContainsFunc(o.workloads, func(w *topology.Workload) bool { return seemsToHaveRegistered(w, crd, nil) })
	if byWorkload || slices.Contains(o.declared, crd.GetName()) {
		return true, true
	}
	i := slices.IndexFunc(o.managers, func(manager string) bool { return fields.CreatedBy(crd, manager) })
	if i < 0 {
		return false, false
	}
	return true, !slices.Contains([]string{"manager", "main", "operator", "controller", "Go-http-client"}, o.managers[i])
}
