package reconciler

import (
	"cmp"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// maxOutside bounds each list in an object's status.
const maxOutside = 200

// Outside lists a release's objects that would outlive its namespace. It is kept in the object that stands for the release,
// because that object's finalizer makes it the only thing in a deleted namespace that is sure to outlast a restart of the controller.
type Outside struct {
	Refs    []bundle.Ref
	Omitted int
	// Services are the release's in its namespace. A webhook that its controller has registered is known only by calling one.
	Services []bundle.Ref
}

// newOutside puts first what harms others if it stays.
func newOutside(refs []bundle.Ref, namespace string) Outside {
	slices.SortFunc(refs, func(a, b bundle.Ref) int { return cmp.Or(urgencyOf(b)-urgencyOf(a), a.Compare(b)) })
	var o Outside
	for _, ref := range slices.Compact(refs) {
		switch outside := meta.IsOutside(ref, namespace); {
		case ref.Name == "":
		case outside && len(o.Refs) < maxOutside:
			o.Refs = append(o.Refs, ref)
		case outside:
			o.Omitted++
		case meta.Is(ref, "", "Service") && len(o.Services) < maxOutside:
			o.Services = append(o.Services, ref)
		}
	}
	if len(o.Refs) == 0 {
		return Outside{} // With no cluster-scoped role, it has no controller that could register a webhook.
	}
	return o
}

func urgencyOf(ref bundle.Ref) int {
	switch {
	case meta.IsWebhookConfiguration(ref), meta.IsAPIService(ref):
		return 2
	case ref.Group == meta.RBAC:
		return 1
	}
	return 0
}

// noteRecorded follows the record. One that is missing or damaged changes nothing, since the namespace may be taking it away.
func (p *pass) noteRecorded() {
	switch {
	case p.rec == nil, p.rec.InventoryLost:
	case p.ours():
		refs := make([]bundle.Ref, len(p.rec.Inventory))
		for i, entry := range p.rec.Inventory {
			refs[i] = entry.Ref
		}
		p.Outside = newOutside(refs, p.Release.Namespace)
	case !p.rec.HistoryLost:
		p.Outside = Outside{}
	}
}

// notePlanned adds what a run is about to write, so that the status has it before it exists.
func (p *pass) notePlanned(planned *plan.Plan) {
	refs := slices.Concat(p.Outside.Refs, p.Outside.Services)
	for _, step := range planned.Steps {
		if step.Action.Writes() {
			refs = append(refs, step.Ref)
		}
	}
	omitted := p.Outside.Omitted
	p.Outside = newOutside(refs, p.Release.Namespace)
	p.Outside.Omitted = max(p.Outside.Omitted, omitted)
}
