package planner

import (
	"path"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/internal/release/record"
)

// TakesAway reports whether the run removes an object, or may take a right from a controller.
func TakesAway(d *model.Decisions) bool {
	return slices.ContainsFunc(d.Items, func(item *model.Item) bool {
		return item.Leaving() || item.Ref.Group == meta.RBAC && item.Meta != nil && len(item.Changes) > 0
	})
}

// BeginRemoval relates the objects that the release has now, and finds the Services that the run leaves with nothing behind them.
func BeginRemoval(before *model.Decisions) *model.Decisions {
	d := amend(before)
	stored := map[bundle.Ref]*unstructured.Unstructured{}
	if d.Previous != nil {
		for _, object := range d.Previous.Objects {
			ref, placed := d.Place(object.Ref()), fields.Clean(object.Unstructured)
			placed.SetNamespace(ref.Namespace)
			stored[ref] = placed
		}
	}
	var objects []*unstructured.Unstructured
	for _, item := range d.Items {
		switch {
		case item.Entry == nil || item.Entry.Hook:
		case item.Live != nil:
			objects = append(objects, item.Live)
		case item.Meta != nil && item.Desired != nil:
			objects = append(objects, item.Desired.Unstructured)
		case stored[item.Ref] != nil:
			objects = append(objects, stored[item.Ref]) // It tells what a controller that is gone did.
		}
	}
	d.Before = topology.New(objects)
	for _, w := range d.Before.Workloads {
		live := d.ByRef[w.Ref].Meta
		w.Off = w.Off || live == nil || live.GetDeletionTimestamp() != nil
	}

	d.Removal.Services = sets.New(d.LostServices...)
	for _, item := range d.Items {
		if !meta.Is(item.Ref, "", "Service") || item.LeftAlone {
			continue
		}
		backends := d.Before.Backends(item.Ref)
		served := len(backends) == 0 || len(d.After.Backends(item.Ref)) > 0 ||
			slices.ContainsFunc(backends, func(w *topology.Workload) bool { return outlives(d, d.ByRef[w.Ref]) })
		if item.Leaving() && !outlives(d, item) || !served {
			d.Removal.Services.Insert(item.Ref)
		}
	}
	return d
}

// CRDsAtStake picks the CRDs whose stored objects the removal may hurt. It maps
// each one's name to whether the kind is certainly the release's. Others are
// picked on evidence: the rights of a workload, or its name on the CRD.
func CRDsAtStake(d *model.Decisions, all []metav1.Object) map[string]bool {
	provided := map[string]bool{}
	for _, kind := range d.RuntimeKinds() {
		if served, ok := d.Catalog.Kinds[kind]; ok {
			provided[served.CRDName()] = true
		}
	}
	for _, item := range d.Items {
		if meta.IsCRD(item.Ref) && (item.Meta != nil || item.LeftAlone) {
			provided[item.Ref.Name] = true
		}
	}
	for _, crd := range all {
		resource := schema.ParseGroupResource(crd.GetName())
		if !provided[crd.GetName()] && slices.ContainsFunc(d.Before.Workloads, func(w *topology.Workload) bool {
			return w.Reconciles(resource) || registered(w, crd, d.Record.Find(1))
		}) {
			provided[crd.GetName()] = false
		}
	}

	leaving := sets.New[string]()
	for _, item := range d.Items {
		if item.Leaving() {
			leaving.Insert(item.Kind.CRDName(), item.Ref.Name)
		}
	}
	for name := range provided {
		resource := schema.ParseGroupResource(name)
		if !leaving.Has(name) && d.Removal.Services.Len() == 0 && !losesController(d, resource, topology.AnyNamespace) {
			delete(provided, name)
		}
	}
	return provided
}

// Registrar returns the workload that seems to have registered a CRD, or nil. It
// asks for more than Concerned does, since many programs are called "manager":
// the workload must also have rights on the kind's objects.
func Registrar(objects *topology.Index, crd metav1.Object, rec *record.Record) *topology.Workload {
	for _, w := range objects.Writers(schema.ParseGroupResource(crd.GetName()), topology.AnyNamespace) {
		if registered(w, crd, rec.Find(1)) {
			return w
		}
	}
	return nil
}

// registered reports whether a workload seems to have created a CRD.
func registered(w *topology.Workload, crd metav1.Object, first *record.Revision) bool {
	const clockSkew = time.Minute
	if !w.Registers() || meta.Managed(crd) || first != nil && crd.GetCreationTimestamp().Add(clockSkew).Before(first.Time) {
		return false
	}
	managers := likelyManagers(w)
	return slices.ContainsFunc(crd.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool {
		return e.Subresource == "" && slices.Contains(managers, e.Manager)
	})
}

// likelyManagers guesses a workload's field managers. A client's is the name of its program, unless it chooses another.
func likelyManagers(w *topology.Workload) []string {
	programs := []string{w.Ref.Name}
	for _, c := range w.Containers() {
		image, _, _ := strings.Cut(path.Base(c.Image), "@")
		image, _, _ = strings.Cut(image, ":")
		programs = append(programs, c.Name, image)
		if len(c.Command) > 0 {
			programs = append(programs, path.Base(c.Command[0]))
		}
	}
	return programs
}

// losesController reports whether the release has a controller for a resource
// in a namespace now, and none afterwards.
func losesController(d *model.Decisions, resource schema.GroupResource, namespace string) bool {
	before := d.Before.Controllers(resource, namespace)
	if len(before) == 0 || slices.ContainsFunc(before, func(w *topology.Workload) bool { return outlives(d, d.ByRef[w.Ref]) }) {
		return false
	}
	// A workload that could always write anything is no successor to the kind's own controller.
	bystanders := sets.New[bundle.Ref]()
	for _, w := range d.Before.Writers(resource, namespace) {
		bystanders.Insert(w.Ref)
	}
	for _, w := range before {
		bystanders.Delete(w.Ref)
	}
	return !slices.ContainsFunc(d.After.Writers(resource, namespace), func(after *topology.Workload) bool { return !bystanders.Has(after.Ref) })
}

// givesBack reports whether a leaving item returns to what it was before it was adopted.
func givesBack(d *model.Decisions, item *model.Item) bool {
	return item.Leaving() && d.Originals[item.Ref] != nil
}

// outlives reports whether an item leaves the release and stays in the cluster.
func outlives(d *model.Decisions, item *model.Item) bool {
	return givesBack(d, item) || item.Leaving() && item.Meta != nil && item.Entry != nil && (!removable(d, item) || meta.Keeps(item.Meta) && !d.CreatedByFailedRun(item))
}
