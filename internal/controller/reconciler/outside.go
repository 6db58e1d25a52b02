package reconciler

import (
	"cmp"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// maxOutside limits each of Outside's lists.
const maxOutside = 200

// Outside lists the release's objects that are cluster-scoped or in other namespaces, and so would outlive the release's namespace.
// It is stored in the Release's status. Because of its finalizer, the Release is the only
// object in a terminating namespace that is sure to survive a restart of the controller.
type Outside struct {
	Refs []bundle.Ref
	// Omitted counts the objects that did not fit in Refs.
	Omitted int
	// Services are the release's Services in its own namespace. A webhook that the release's
	// operator registers at run time can be recognized only by the Service that it calls.
	Services []bundle.Ref
}

// newOutside picks the objects outside a namespace from refs, which it sorts. Those that do most harm if they remain come first.
func newOutside(refs []bundle.Ref, namespace string) Outside {
	slices.SortFunc(refs, func(a, b bundle.Ref) int { return cmp.Or(harmIfLeft(b)-harmIfLeft(a), a.Compare(b)) })
	var outside Outside
	for _, ref := range slices.Compact(refs) {
		isOutside := meta.IsOutside(ref, namespace)
		switch {
		case ref.Name == "":
		case isOutside && len(outside.Refs) < maxOutside:
			outside.Refs = append(outside.Refs, ref)
		case isOutside:
			outside.Omitted++
		case meta.Is(ref, "", "Service") && len(outside.Services) < maxOutside:
			outside.Services = append(outside.Services, ref)
		}
	}
	if len(outside.Refs) == 0 {
		return Outside{} // Without cluster-scoped RBAC, no operator of the release can register a webhook, so the Services do not matter.
	}
	return outside
}

func harmIfLeft(ref bundle.Ref) int {
	switch {
	case meta.IsWebhookConfiguration(ref), meta.IsAPIService(ref):
		return 2
	case ref.Group == meta.RBAC:
		return 1
	}
	return 0
}

// trackRecordedObjects updates Spec.Outside from the record.
// A missing or damaged record changes nothing, because the deletion of the namespace may be the cause.
func (r *reconciliation) trackRecordedObjects() {
	switch {
	case r.record == nil, r.record.InventoryLost:
	case r.controlsRelease():
		refs := make([]bundle.Ref, len(r.record.Inventory))
		for i, entry := range r.record.Inventory {
			refs[i] = entry.Ref
		}
		r.spec.Outside = newOutside(refs, r.spec.Release.Namespace)
	case !r.record.HistoryLost:
		r.spec.Outside = Outside{}
	}
}

// trackPlannedObjects adds the objects that a run is about to write to Spec.Outside, so that the status lists them before they exist.
func (r *reconciliation) trackPlannedObjects(planned *plan.Plan) {
	known := r.spec.Outside
	refs := slices.Concat(known.Refs, known.Services)
	for _, step := range planned.Steps {
		if step.Action.Writes() {
			refs = append(refs, step.Ref)
		}
	}
	r.spec.Outside = newOutside(refs, r.spec.Release.Namespace)
	r.spec.Outside.Omitted = max(r.spec.Outside.Omitted, known.Omitted)
}
