package helm

import (
	"context"
	"errors"
	"maps"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/provenance"
)

// keepMadeOnce puts back, as the last run had it, what the chart ships only
// while "lookup" does not find it. Such a Secret would otherwise be pruned by
// the second run, and made with another password by the third.
func (r *Release) keepMadeOnce(ctx context.Context, out *rendering) error {
	previous := r.target.Previous.Bundle
	if previous == nil || len(out.found) == 0 {
		return nil
	}
	before, now := r.byName(previous.Objects), r.byName(out.objects)
	isLeaving := func(ref bundle.Ref) bool {
		name := r.nameOf(ref)
		return before[name].Unstructured != nil && now[name].Unstructured == nil && slices.Contains(r.last.Made, name)
	}
	hidden := slices.DeleteFunc(slices.Clone(out.found), func(ref bundle.Ref) bool { return !isLeaving(ref) })
	if len(hidden) == 0 {
		return nil
	}
	without, err := r.render(ctx, pass{apis: out.apis, lenient: true, hidden: hidden, draws: maps.Clone(r.next.Draws)})
	if errors.As(err, new(*refusal.Error)) {
		return nil // The chart cannot do without them, so it does not make them.
	} else if err != nil {
		return err
	}
	for _, o := range without.objects {
		// A hook is never pruned, and in a changed release it would run again.
		if hints, _ := meta.HintsOf(o); isLeaving(o.Ref()) && (hints.Hook == nil || r.next.Input == r.last.Input) {
			o.Unstructured = before[r.nameOf(o.Ref())].DeepCopy()
			out.objects = append(out.objects, o)
		}
	}
	return nil
}

func (r *Release) nameOf(ref bundle.Ref) string {
	return provenance.ObjectName(ref, r.target.Namespace)
}

func (r *Release) byName(objects []bundle.Object) map[string]bundle.Object {
	named := make(map[string]bundle.Object, len(objects))
	for _, o := range objects {
		named[r.nameOf(o.Ref())] = o
	}
	return named
}
