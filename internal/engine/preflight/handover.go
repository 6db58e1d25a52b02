package preflight

import (
	"context"
	"slices"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// noteHandovers remembers which values each item takes from another of the release's objects.
func (v *validator) noteHandovers() {
	for _, h := range v.Handovers() {
		// An object that is updated in place keeps its cluster IP, whatever the bundle says.
		isImmutable := h.Value.Kind == topology.ClusterIP && h.Successor.Action != plan.Create
		if !isImmutable {
			v.taken[h.Successor] = append(v.taken[h.Successor], h.Value)
		}
		if name := h.Holder.Ref.Name; !slices.Contains(v.named[name], h.Holder) {
			v.named[name] = append(v.named[name], h.Holder)
		}
	}
}

// validateSuccessor checks an object that takes values which another still has. If the
// server refuses it, the dry run of a copy without those values tells whether anything else is wrong with it.
func (v *validator) validateSuccessor(ctx context.Context, item *model.Item, values []topology.UniqueValue) (model.Verdict, error) {
	verdict, err := v.validateWrite(ctx, item, item.Desired, item.Body)
	refused := verdict.Findings.Refused() || len(verdict.Immutable) > 0
	if err != nil || !refused {
		return verdict, err
	}
	probe := *item.Desired
	probe.Unstructured = topology.WithoutValues(item.Desired.Unstructured, values)
	verdict, err = v.validateWrite(ctx, item, &probe, topology.WithoutValues(item.Body, values))
	verdict.Exact, verdict.NoOp, verdict.Changes = false, false, nil
	if !verdict.Findings.Refused() {
		v.note(v.unchecked, "they are checked without a value that another object of the release gives up first", item, values[0].String())
	}
	return verdict, err
}
