// Package bundle defines what Dunnage installs: Kubernetes objects, each with
// the place that it came from. Package source loads a Bundle; a program may
// also build one itself.
package bundle

import (
	"context"
	"iter"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Bundle is a set of objects to install as one release. Their order carries no
// meaning. Identical duplicates are merged when the bundle is planned.
type Bundle struct {
	Objects []Object
	// Sources says where the objects came from. It is kept in the history.
	Sources []Source
	// RuntimeKinds are kinds that a controller of the bundle registers once it
	// runs. A custom resource of such a kind is applied once the kind is served.
	RuntimeKinds []schema.GroupKind
	// RequiredKinds are those of RuntimeKinds that a run waits for even if the bundle has no custom resource of them.
	RequiredKinds []schema.GroupKind
	// Notes is text for the user to read after a successful run.
	Notes string
	// Memo is the state that package source needs again at the next run, such as a chart's
	// values. It is stored with the revision, and never shown. Pass it on as it is, or leave it empty.
	Memo []byte
	// Details describes the charts among the sources: their versions, values and test hooks. It is stored with
	// the revision, and a change to it alone makes no new one. Pass it on as it is, or leave it empty.
	Details []byte
}

// Chart names a Helm chart, as its Chart.yaml does. A version that is not known is empty.
type Chart struct {
	Name       string `json:"name"`
	Version    string `json:"version,omitempty"`
	AppVersion string `json:"appVersion,omitempty"`
}

// Previous is what a release last applied. The client reads it, and package source takes it.
type Previous struct {
	// Revision is the latest revision, or zero while none has succeeded.
	Revision int
	// Bundle is the bundle of the latest revision that has one.
	Bundle *Bundle
	// Earlier, if set, is read only when a chart generates a value that Bundle lacks.
	Earlier History `json:"-"`
}

// History reads the revisions of a release that are older than Previous.Bundle.
type History interface {
	// Bundles yields as much of each bundle as can be read, newest first. Failed revisions are included.
	Bundles(ctx context.Context) iter.Seq2[*Bundle, error]
}

// Source is one location that a bundle was loaded from.
type Source struct {
	// Location is the path or URL, without credentials.
	Location string `json:"location"`
	// Resolved is the digest or commit that a remote location resolved to.
	Resolved string `json:"resolved,omitempty"`
	// Inputs is set on a bundle's first source. It describes all the sources and values files of the run, without
	// their values, so that the next run can tell that one is missing. Pass it on as it is, or leave it empty.
	Inputs string `json:"inputs,omitempty"`
}

// String identifies the source's content. It leaves Inputs out, since the controller derives names from this text.
func (s Source) String() string { return "{" + s.Location + " " + s.Resolved + "}" }

// Object is one Kubernetes object and its place in the source.
type Object struct {
	*unstructured.Unstructured
	Origin Origin
	// Locate, if set, returns the place of a field, given as the API server
	// writes it, such as "spec.ports[0].name". For a field that is absent it
	// returns the place of the nearest enclosing one.
	Locate func(field string) Origin
	// ChartFolder is set by package source for an object of a Helm chart or of one of its subcharts.
	// It is not stored with a revision, so it is empty in the bundles of Previous.
	ChartFolder ChartFolder
}

// ChartFolder is the folder of a Helm chart that an object comes from. Helm treats a CRD differently in each.
type ChartFolder string

// The folders of a chart that contain objects.
const (
	// ChartTemplates is rendered and applied at every install and upgrade.
	ChartTemplates ChartFolder = "templates"
	// ChartCRDs is not rendered. Helm creates its objects, and never upgrades or deletes them.
	ChartCRDs ChartFolder = "crds"
)

// Ref returns the object's identity.
func (o Object) Ref() Ref {
	gvk := o.GroupVersionKind()
	return Ref{Group: gvk.Group, Kind: gvk.Kind, Namespace: o.GetNamespace(), Name: o.GetName()}
}

// OriginOf returns the place of a field, or of the object where that is unknown.
func (o Object) OriginOf(field string) Origin {
	if o.Locate == nil || field == "" {
		return o.Origin
	}
	return o.Locate(field)
}
