package ownerrefs

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// tolerance is what the dependents of a kind may lose. Where the run narrows their own
// CRD, it has judged them already, and has backed them up before any loss.
func (s *Survey) tolerance(kind catalog.Kind) writer.Tolerance {
	narrowing, narrowed := s.move.Narrowed[kind.CRDName()]
	if !narrowed {
		return writer.LoseNothing
	}
	if narrowing.Converts && !permit.Covers(s.move.Allow, code.RewriteLoses, meta.CRDRef(kind.CRDName())) {
		return writer.LoseStatus
	}
	return writer.LoseAnything
}

// moved is the Change that has each stale reference name a version which stays served.
func (s *Survey) moved(refs []metav1.OwnerReference) []metav1.OwnerReference {
	for i, ref := range refs {
		if owning := s.stale(ref); owning != nil {
			refs[i].APIVersion = owning.Kind.Resource().GroupVersion().String()
		}
	}
	return refs
}

func (s *Survey) hasNowhereToMove(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		owning := s.stale(ref)
		return owning != nil && len(owning.Kind.Versions) == 0
	})
}

// Try makes a dry run of the write to one of the objects.
func (s *Survey) Try(ctx context.Context, object catalog.Object) error {
	if s.hasNowhereToMove(object) {
		return errNoVersion
	}
	return s.editor.DryRun(ctx, object.Kind, object.Object, s.moved)
}

// Move moves the references of one of the objects, which the caller has just read.
// After a failure it can be called again.
func (s *Survey) Move(ctx context.Context, kind catalog.Kind, live metav1.Object) error {
	if s.hasNowhereToMove(live) {
		return errNoVersion
	}
	return s.editor.Edit(ctx, kind, live, s.moved)
}
