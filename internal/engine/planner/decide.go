package planner

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// Decide gives each desired item its action, from the live objects. An update is provisional: the dry run may show
// that it changes nothing. The items that leave the release get their actions from DecideRemoval, unless the run hands them over.
func Decide(desired *model.Desired, observed *model.Observed) *model.Decisions {
	d := undecided(desired, desired.Expected.Over(observed))
	decideDesired(d)
	switch {
	case d.HandsOver:
		decideForget(d)
	case d.Uninstalls && !d.Recorded:
		treatSourceAsRecorded(d)
	default:
		decideTakeover(d)
	}
	warnOfDroppedPatches(d)
	return d
}

// decideDesired starts with the CRDs, since the decision about a custom resource depends on the schema that it will have.
func decideDesired(d *model.Decisions) {
	decideCRDs(d)
	for _, item := range d.Items {
		omitNulls(d, item)
		switch {
		case item.IsHook():
			decideHook(d, item)
		case item.Desired != nil && !meta.IsCRD(item.Ref):
			decideObject(d, item)
		}
	}
	if !d.OwnsCRDs {
		inheritInstaller(d)
	}
	d.TopologyAfter = topologyAfter(d)
	checkPendingKinds(d)
}

// topologyAfter relates the objects that the release has after the run.
// A workload whose replica count is left to another field manager, such as an autoscaler, counts with its live replicas.
func topologyAfter(d *model.Decisions) *topology.Index {
	var objects []*unstructured.Unstructured
	for _, item := range d.Items {
		isIdleHook := item.IsHook() && item.Action != plan.RunHook
		switch {
		case item.Desired != nil && !isIdleHook:
			objects = append(objects, item.Desired.Unstructured)
		case item.LeftAlone && item.Live != nil:
			objects = append(objects, item.Live)
		}
	}
	index := topology.New(objects)
	for _, workload := range index.Workloads {
		item := d.ByRef[workload.Ref]
		if item.Live != nil && item.Body != nil && fields.Replicas(item.Body, ".spec.replicas") == nil {
			workload.ScaledToZero = topology.WorkloadOf(item.Live).ScaledToZero
		}
	}
	return index
}

// AcceptSurroundings adds what the writes will meet, and refuses the objects whose namespace neither exists nor is in the bundle.
func AcceptSurroundings(before *model.Decisions, surroundings model.Surroundings) *model.Decisions {
	d := amend(before)
	d.Surroundings = surroundings
	checkNamespaces(d)
	return d
}

// checkNamespaces reports each missing or terminating namespace once, on the first object that needs it.
func checkNamespaces(d *model.Decisions) {
	reported := sets.New[string]()
	for _, item := range d.Items {
		name := item.Ref.Namespace
		live, known := d.NamespaceAtStart(name)
		namespace := d.ByRef[meta.NamespaceRef(name)]
		inBundle := namespace != nil && namespace.Desired != nil
		if !known || inBundle || item.Desired == nil || reported.Has(name) {
			continue
		}
		var f plan.Finding
		switch {
		case live == nil:
			f = item.Finding(plan.Error, code.NoNamespace, fmt.Sprintf("its namespace %s neither exists nor is in the bundle", name),
				"Add the Namespace to the bundle, or create it")
		case live.GetDeletionTimestamp() != nil:
			f = item.Finding(plan.Error, code.Terminating, fmt.Sprintf("its namespace %s is being deleted", name), "Run again once it has gone")
		default:
			continue
		}
		f.Origin = item.Desired.OriginOf("metadata.namespace")
		report(d, f)
		reported.Insert(name)
	}
}
