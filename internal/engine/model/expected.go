package model

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Expected is what some plans that have not run yet will change. The plan of another release can start from it.
// The zero value expects nothing. In each map, nil means that the object will be deleted.
type Expected struct {
	// Objects has each object that those plans write, as they will leave it. Hooks are left out.
	Objects map[bundle.Ref]*unstructured.Unstructured
	// CRDs has the CRDs among them, parsed, by the kind that they define.
	CRDs map[schema.GroupKind]*meta.CRD
}

// Then returns what to expect once a plan has run too.
func (e Expected) Then(p *Plan) Expected {
	next := Expected{Objects: map[bundle.Ref]*unstructured.Unstructured{}, CRDs: map[schema.GroupKind]*meta.CRD{}}
	maps.Copy(next.Objects, e.Objects)
	maps.Copy(next.CRDs, e.CRDs)
	for _, task := range p.Tasks {
		switch job := task.Job.(type) {
		case Apply:
			next.expectWrite(p, job.Item, job.Item.FinalCRD)
		case UpgradeCRD:
			next.expectWrite(p, job.Item, job.Stage.CRD) // The stages are in order, so the last one stays.
		case Delete:
			next.expectDeletion(job.Item)
		case DeleteNamespace:
			next.expectDeletion(job.Item)
		}
	}
	return next
}

// expectWrite notes an object that a plan writes. For a CRD it is given the form that the write leaves.
func (e Expected) expectWrite(p *Plan, item *Item, crd *meta.CRD) {
	e.Objects[item.Ref] = item.Body
	if crd == nil {
		return
	}
	e.CRDs[catalog.OfCRD(crd).GroupKind] = crd
	if p.OwnsCRDs {
		claimed := fields.ShallowCopy(item.Body)
		claimed.SetAnnotations(meta.Merged(claimed.GetAnnotations(), map[string]string{meta.ClaimKey(p.Release): p.Release.String()}))
		e.Objects[item.Ref] = claimed
	}
}

func (e Expected) expectDeletion(item *Item) {
	e.Objects[item.Ref] = nil
	if meta.IsCRD(item.Ref) && item.Live != nil {
		group, _, _ := unstructured.NestedString(item.Live.Object, "spec", "group")
		kind, _, _ := unstructured.NestedString(item.Live.Object, "spec", "names", "kind")
		e.CRDs[schema.GroupKind{Group: group, Kind: kind}] = nil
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
