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

// TakesAway reports whether the run removes an object, or may take a permission from a controller.
func TakesAway(d *model.Decisions) bool {
	return slices.ContainsFunc(d.Items, func(item *model.Item) bool {
		changesRBAC := item.Ref.Group == meta.RBAC && item.Meta != nil && len(item.Changes) > 0
		return item.Leaving() || changesRBAC
	})
}

// BeginRemoval relates the objects that the release has now, and finds the Services that the run leaves with nothing behind them.
func BeginRemoval(before *model.Decisions) *model.Decisions {
	d := amend(before)
	d.TopologyBefore = topologyBefore(d)
	d.Removal.Services = sets.New(d.LostServices...)
	for _, item := range d.Items {
		if meta.Is(item.Ref, "", "Service") && !item.LeftAlone && stopsAnswering(d, item) {
			d.Removal.Services.Insert(item.Ref)
		}
	}
	return d
}

// topologyBefore relates the objects that the release has now, hooks apart.
func topologyBefore(d *model.Decisions) *topology.Index {
	index := topology.New(objectsBefore(d))
	for _, workload := range index.Workloads {
		workload.ScaledToZero = workload.ScaledToZero || isGoneOrTerminating(d.ByRef[workload.Ref].Meta)
	}
	return index
}

// objectsBefore returns the objects that the release has now, without its hooks.
func objectsBefore(d *model.Decisions) []*unstructured.Unstructured {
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
		if item.Entry == nil || item.Entry.Hook {
			continue
		}
		switch {
		case item.Live != nil:
			objects = append(objects, item.Live)
		case item.Meta != nil && item.Desired != nil:
			objects = append(objects, item.Desired.Unstructured) // Only its metadata was read, since it is up to date.
		case stored[item.Ref] != nil:
			objects = append(objects, stored[item.Ref]) // The stored form tells which kinds a controller that is gone looked after.
		}
	}
	return objects
}

// stopsAnswering reports whether the run deletes a Service, or all the workloads behind it.
func stopsAnswering(d *model.Decisions, service *model.Item) bool {
	if service.Leaving() && !outlivesRelease(d, service) {
		return true
	}
	backends := d.TopologyBefore.Backends(service.Ref)
	return len(backends) > 0 && len(d.TopologyAfter.Backends(service.Ref)) == 0 && !anyOutlivesRelease(d, backends)
}

// CRDsAtStake picks the CRDs whose custom resources the removal may affect, from the release's own and those of the cluster.
// It maps each one's name to whether the kind is certainly the release's. The rest are picked on evidence: a workload of
// the release has permissions on the kind, or its field manager is on the CRD.
func CRDsAtStake(d *model.Decisions, clusterCRDs []metav1.Object) map[string]bool {
	provided := map[string]bool{}
	// A release with no workload only uses a kind, which another release's controller has registered.
	// A source that is deleted without a record may lack its controller, so there the declaration alone counts.
	mayRegister := len(d.TopologyBefore.Workloads) > 0 || !d.Recorded
	for _, kind := range d.RuntimeKinds() {
		if served, ok := d.Catalog.Kinds[kind]; ok && mayRegister {
			provided[served.CRDName()] = true
		}
	}
	leaving := sets.New[string]() // It has the name of each CRD that leaves, or that has a custom resource which does.
	for _, item := range d.Items {
		mayExist := item.Meta != nil || item.LeftAlone
		if meta.IsCRD(item.Ref) && mayExist {
			provided[item.Ref.Name] = true
		}
		if item.Leaving() {
			leaving.Insert(item.Kind.CRDName(), item.Ref.Name)
		}
	}
	for _, crd := range clusterCRDs {
		if !provided[crd.GetName()] && seemsToServe(d, crd) {
			provided[crd.GetName()] = false
		}
	}
	mayLoseConversionWebhook := d.Removal.Services.Len() > 0
	for name := range provided {
		atStake := leaving.Has(name) || mayLoseConversionWebhook || losesController(d, schema.ParseGroupResource(name), topology.AnyNamespace)
		if !atStake {
			delete(provided, name)
		}
	}
	return provided
}

// seemsToServe reports whether a workload of the release seems to reconcile a CRD's custom resources, or to have registered the CRD.
func seemsToServe(d *model.Decisions, crd metav1.Object) bool {
	resource := schema.ParseGroupResource(crd.GetName())
	return slices.ContainsFunc(d.TopologyBefore.Workloads, func(w *topology.Workload) bool {
		return w.Reconciles(resource) || seemsToHaveRegistered(w, crd, d.Record.Find(1))
	})
}

// Registrar returns the workload that seems to have registered a CRD, or nil. It asks for more evidence than
// CRDsAtStake does, since many programs are called "manager": the workload must also be allowed to write the kind's objects.
func Registrar(objects *topology.Index, crd metav1.Object, rec *record.Record) *topology.Workload {
	for _, workload := range objects.Writers(schema.ParseGroupResource(crd.GetName()), topology.AnyNamespace) {
		if seemsToHaveRegistered(workload, crd, rec.Find(1)) {
			return workload
		}
	}
	return nil
}

// seemsToHaveRegistered reports whether a workload seems to have created a CRD. The release's first revision may be nil.
func seemsToHaveRegistered(workload *topology.Workload, crd metav1.Object, first *record.Revision) bool {
	const clockSkew = time.Minute
	predatesRelease := first != nil && crd.GetCreationTimestamp().Add(clockSkew).Before(first.Time)
	if !workload.Registers() || meta.Managed(crd) || predatesRelease {
		return false
	}
	managers := likelyManagers(workload)
	return slices.ContainsFunc(crd.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == "" && slices.Contains(managers, entry.Manager)
	})
}

// likelyManagers guesses a workload's field managers. A client's field manager is the name of its program, unless it chooses another.
func likelyManagers(workload *topology.Workload) []string {
	programs := []string{workload.Ref.Name}
	for _, container := range workload.Containers() {
		image, _, _ := strings.Cut(path.Base(container.Image), "@")
		image, _, _ = strings.Cut(image, ":")
		programs = append(programs, container.Name, image)
		if len(container.Command) > 0 {
			programs = append(programs, path.Base(container.Command[0]))
		}
	}
	return programs
}

// losesController reports whether the release has a controller for a resource in a namespace now, and none afterwards.
func losesController(d *model.Decisions, resource schema.GroupResource, namespace string) bool {
	controllers := d.TopologyBefore.Controllers(resource, namespace)
	if len(controllers) == 0 || anyOutlivesRelease(d, controllers) {
		return false
	}
	// A workload that could always write the resource, as by a wildcard, is no successor to the kind's own controller.
	bystanders := sets.New[bundle.Ref]()
	for _, writer := range d.TopologyBefore.Writers(resource, namespace) {
		bystanders.Insert(writer.Ref)
	}
	for _, controller := range controllers {
		bystanders.Delete(controller.Ref)
	}
	isSuccessor := func(writer *topology.Workload) bool { return !bystanders.Has(writer.Ref) }
	return !slices.ContainsFunc(d.TopologyAfter.Writers(resource, namespace), isSuccessor)
}

// returnsToOriginal reports whether a leaving item returns to what it was before it was adopted.
func returnsToOriginal(d *model.Decisions, item *model.Item) bool {
	return item.Leaving() && d.Originals[item.Ref] != nil
}

// outlivesRelease reports whether an item leaves the release and stays in the cluster.
func outlivesRelease(d *model.Decisions, item *model.Item) bool {
	if returnsToOriginal(d, item) {
		return true
	}
	if !item.Leaving() || item.Meta == nil || item.Entry == nil {
		return false
	}
	isKeptByPolicy := meta.Keeps(item.Meta) && !d.CreatedByFailedRun(item)
	return isKeptByPolicy || !mayRemove(d, item)
}

func anyOutlivesRelease(d *model.Decisions, workloads []*topology.Workload) bool {
	return slices.ContainsFunc(workloads, func(w *topology.Workload) bool { return outlivesRelease(d, d.ByRef[w.Ref]) })
}
