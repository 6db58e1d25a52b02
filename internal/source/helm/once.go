package helm

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/provenance"
)

// keepMadeOnce puts back, as the last run had them, the objects that the chart renders only while "lookup" does not find them,
// or only at install. Such a Secret would otherwise be pruned by the second run, and made with another password by the third.
func (r *Release) keepMadeOnce(ctx context.Context, out *rendering) error {
	leaving := r.leaving(out)
	hidden := slices.DeleteFunc(slices.Clone(out.found), func(ref bundle.Ref) bool { return leaving[r.nameOf(ref)] == nil })
	if len(hidden) > 0 {
		// A hook need not be kept, since it is never pruned. If the release has changed, keeping it would run it again.
		staysAsItIs := func(o bundle.Object) bool { return hookOf(o) == nil || r.next.Input == r.last.Input }
		if err := r.putBack(ctx, out, pass{hidden: hidden}, staysAsItIs); err != nil {
			return err
		}
	}
	if r.next.Revision == 1 || !r.asksForEvent {
		return nil
	}
	return r.putBack(ctx, out, pass{hidden: hidden, event: asInstall}, r.outlastsInstall)
}

// outlastsInstall reports whether an object that the chart makes only at install stays in an upgrade.
// Once the chart or its values change, it is pruned as under Helm, unless it may contain data.
func (r *Release) outlastsInstall(o bundle.Object) bool {
	_, expires, _ := unstructured.NestedInt64(o.Object, "spec", "ttlSecondsAfterFinished")
	if hookOf(o) != nil || expires {
		return false // It would run again.
	}
	mayContainData := meta.ContainsValues(o.Ref()) || meta.ContainsData(o.Ref()) || meta.IsStatefulSet(o.Ref())
	return mayContainData || r.next.Input == r.last.Input
}

// putBack adds to a rendering those of the leaving objects that another pass gives, and that are to be kept.
func (r *Release) putBack(ctx context.Context, out *rendering, p pass, keep func(bundle.Object) bool) error {
	leaving := r.leaving(out)
	if len(leaving) == 0 {
		return nil
	}
	p.apis, p.lenient = out.apis, true
	other, err := r.renderIfAccepted(ctx, p)
	if other == nil {
		return err // If the chart refuses this pass, it does not create the objects in that way.
	}
	for _, o := range other.objects {
		if last := leaving[r.nameOf(o.Ref())]; last != nil && keep(o) {
			o.Unstructured = last.DeepCopy()
			out.objects = append(out.objects, o)
		}
	}
	return nil
}

// leaving returns, by name, the objects that the chart gave in the last run and that a rendering lacks.
func (r *Release) leaving(out *rendering) map[string]*unstructured.Unstructured {
	before, now := r.byName(r.lastObjects), r.byName(out.objects)
	leaving := map[string]*unstructured.Unstructured{}
	for _, name := range r.last.Made {
		if before[name].Unstructured != nil && now[name].Unstructured == nil {
			leaving[name] = before[name].Unstructured
		}
	}
	return leaving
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
