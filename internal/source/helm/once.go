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

// keepMadeOnce puts back, as the last run had them, the objects that the chart renders only
// while "lookup" does not find them. Such a Secret would otherwise be pruned by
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
	without, err := r.render(ctx, pass{apis: out.apis, lenient: true, hidden: hidden, results: maps.Clone(r.next.Results)})
	if errors.As(err, new(*refusal.Error)) {
		return nil // The chart fails without these objects, so it is not the one that creates them.
	} else if err != nil {
		return err
	}
	for _, o := range without.objects {
		// A hook need not be kept, since it is never pruned. If the release has changed, keeping it would run it again.
		hints, _ := meta.HintsOf(o)
		wouldRunAgain := hints.Hook != nil && r.next.Input != r.last.Input
		if isLeaving(o.Ref()) && !wouldRunAgain {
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
