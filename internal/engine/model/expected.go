package model

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Expected is what the plans of other releases, which have not run yet, will change. A plan can start from it.
// The zero value expects nothing. In each map, nil means that the object will be deleted.
type Expected struct {
	// Objects has each object that those plans write, as they will leave it. Hooks are left out.
	Objects map[bundle.Ref]*unstructured.Unstructured
	// CRDs has the CRDs among them, parsed, by the kind that they define.
	CRDs map[schema.GroupKind]*meta.CRD
	// Ended are the releases whose records those plans delete.
	Ended []plan.Release
	// RuntimeKinds are kinds that the controllers of those releases register.
	RuntimeKinds []schema.GroupKind
	// Rewritten has custom resources of the release's CRDs, as their own releases will write them before such a CRD narrows.
	Rewritten map[bundle.Ref]*unstructured.Unstructured
}

// InTurn returns the objects and CRDs to expect once several plans have run, in this order.
func InTurn(plans ...Expected) Expected {
	all := Expected{Objects: map[bundle.Ref]*unstructured.Unstructured{}, CRDs: map[schema.GroupKind]*meta.CRD{}}
	for _, next := range plans {
		maps.Copy(all.Objects, next.Objects)
		maps.Copy(all.CRDs, next.CRDs)
		all.Ended = append(all.Ended, next.Ended...)
	}
	return all
}

// Without returns what to expect of all but some objects.
func (e Expected) Without(dropped func(bundle.Ref) bool) Expected {
	e.Objects, e.CRDs = maps.Clone(e.Objects), maps.Clone(e.CRDs)
	maps.DeleteFunc(e.Objects, func(ref bundle.Ref, _ *unstructured.Unstructured) bool { return dropped(ref) })
	maps.DeleteFunc(e.CRDs, func(_ schema.GroupKind, crd *meta.CRD) bool { return crd != nil && dropped(meta.CRDRef(crd.Name)) })
	return e
}

// Deletes reports whether an object will be gone.
func (e Expected) Deletes(ref bundle.Ref) bool {
	object, changes := e.Objects[ref]
	return changes && object == nil
}

// DeletesRecord reports whether an object is a part of a record that will be gone.
func (e Expected) DeletesRecord(object catalog.Object) bool {
	return slices.ContainsFunc(e.Ended, func(release plan.Release) bool { return isPartOfRecord(object, release) })
}

// Leaves returns what to expect once the plan has run.
func (p *Plan) Leaves() Expected {
	e := InTurn()
	for _, task := range p.Tasks {
		switch job := task.Job.(type) {
		case Apply:
			e.expectWrite(p, job.Item, job.Item.FinalCRD)
		case UpgradeCRD:
			e.expectWrite(p, job.Item, job.Stage.CRD) // The stages are in order, so the last one stays.
		case Delete:
			if job.Item.Leaving() { // Otherwise it is a hook that is cleared away.
				e.expectDeletion(job.Item)
			}
		case DeleteNamespace:
			e.expectDeletion(job.Item)
		case DeleteUnmanaged:
			e.expectDeletions(job.Objects)
		case Orphan:
			e.expectDeletions(job.Objects)
			for _, item := range job.Items {
				e.expectDeletion(item)
			}
		}
	}
	for _, dependent := range p.Impact.Dependents {
		if _, isWritten := e.Objects[dependent.Ref()]; !isWritten && !dependent.AtRisk {
			e.Objects[dependent.Ref()] = nil
		}
	}
	return e
}

func (e Expected) expectDeletions(objects []catalog.Object) {
	for _, object := range objects {
		e.Objects[object.Ref()] = nil
	}
}

// expectWrite notes an object that a plan writes. For a CRD it is given the form that the write leaves.
func (e Expected) expectWrite(p *Plan, item *Item, crd *meta.CRD) {
	e.Objects[item.Ref] = item.Body
	if crd == nil {
		return
	}
	e.CRDs[catalog.OfCRD(crd).GroupKind] = crd
	if p.OwnsCRDs {
		e.Objects[item.Ref] = fields.WithAnnotations(item.Body, meta.ClaimsToApply(p.Release, nil))
	}
}

func (e Expected) expectDeletion(item *Item) {
	e.Objects[item.Ref] = nil
	if meta.IsCRD(item.Ref) && item.Live != nil {
		e.CRDs[catalog.Defined(item.Live).GroupKind] = nil
	}
}

// Namespace returns a namespace as it will be, or nil if it will be deleted. It reports whether a plan changes it at all.
func (e Expected) Namespace(name string) (namespace metav1.Object, changes bool) {
	object, changes := e.Objects[meta.NamespaceRef(name)]
	if object == nil {
		return nil, changes
	}
	return object, true
}

// Over returns an observation of the cluster as the expected changes will leave it.
func (e Expected) Over(observed *Observed) *Observed {
	if len(e.Objects) == 0 {
		return observed
	}
	later := *observed
	later.Objects, later.CRDs = map[bundle.Ref]Observation{}, map[string]*meta.CRD{}
	maps.Copy(later.Objects, observed.Objects)
	maps.Copy(later.CRDs, observed.CRDs)
	for ref, object := range e.Objects {
		delete(later.Objects, ref)
		if meta.IsCRD(ref) {
			delete(later.CRDs, ref.Name)
		}
		if object != nil {
			later.Objects[ref] = Observation{Meta: object, Live: object}
		}
	}
	for _, crd := range e.CRDs {
		if crd != nil {
			later.CRDs[crd.Name] = crd
		}
	}
	return &later
}
