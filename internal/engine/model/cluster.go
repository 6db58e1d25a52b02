package model

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Cluster is what the planner must know before it looks at any of the release's objects.
type Cluster struct {
	// Catalog has the kinds that are served now.
	Catalog *catalog.Catalog
	// Namespace is the release's namespace, or nil if it does not exist. It is read only for a release with no record.
	Namespace metav1.Object
	// NamespaceRead is set if that read was made and succeeded, so that nil means absent.
	NamespaceRead bool
	// HelmNamesake, if set, is a Helm release of the same name, which the run may take over.
	HelmNamesake *HelmRelease
	// Expected is what plans that run before this one will have changed.
	Expected Expected
}

// HelmRelease is Helm's record of a release, and the objects of its latest revision.
type HelmRelease struct {
	Secrets []catalog.Object
	Objects []bundle.Ref
}

// Expected is what some plans that have not run yet will change, as far as that bears on planning another release.
// The zero value expects nothing. In each map, nil means that the object will be deleted.
type Expected struct {
	// CRDs are by the kind that they define.
	CRDs map[schema.GroupKind]*meta.CRD
	// Namespaces are by name.
	Namespaces map[string]metav1.Object
	// Webhooks are the admission webhook configurations.
	Webhooks map[bundle.Ref]*unstructured.Unstructured
}

// Then returns what to expect once a plan has run too.
func (e Expected) Then(p *Plan) Expected {
	next := Expected{
		CRDs:       map[schema.GroupKind]*meta.CRD{},
		Namespaces: map[string]metav1.Object{},
		Webhooks:   map[bundle.Ref]*unstructured.Unstructured{},
	}
	maps.Copy(next.CRDs, e.CRDs)
	maps.Copy(next.Namespaces, e.Namespaces)
	maps.Copy(next.Webhooks, e.Webhooks)
	for _, task := range p.Tasks {
		switch job := task.Job.(type) {
		case Apply:
			next.expectWrite(job.Item)
		case UpgradeCRD:
			next.CRDs[catalog.OfCRD(job.Stage.CRD).GroupKind] = job.Stage.CRD // The stages are in order, so the last one stays.
		case Delete:
			next.expectDeletion(job.Item)
		case DeleteNamespace:
			next.expectDeletion(job.Item)
		}
	}
	return next
}

func (e Expected) expectWrite(item *Item) {
	switch {
	case item.Target != nil:
		e.CRDs[catalog.OfCRD(item.Target).GroupKind] = item.Target
	case meta.IsNamespace(item.Ref):
		e.Namespaces[item.Ref.Name] = item.Body
	case meta.IsWebhookConfiguration(item.Ref):
		e.Webhooks[item.Ref] = item.Body
	}
}

func (e Expected) expectDeletion(item *Item) {
	switch {
	case meta.IsCRD(item.Ref) && item.Live != nil:
		group, _, _ := unstructured.NestedString(item.Live.Object, "spec", "group")
		kind, _, _ := unstructured.NestedString(item.Live.Object, "spec", "names", "kind")
		e.CRDs[schema.GroupKind{Group: group, Kind: kind}] = nil
	case meta.IsNamespace(item.Ref):
		e.Namespaces[item.Ref.Name] = nil
	case meta.IsWebhookConfiguration(item.Ref):
		e.Webhooks[item.Ref] = nil
	}
}
