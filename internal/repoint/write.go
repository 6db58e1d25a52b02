package repoint

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/fields"
	"dunnage.dev/dunnage/internal/work"
)

// manager is the field manager of the first of an object's two writes. The second takes its entry off again.
const manager = "dunnage-repoint"

// refusal is a reason of our own not to write an object.
type refusal string

func (r refusal) Error() string { return string(r) }

func ours(e metav1.ManagedFieldsEntry) bool { return e.Manager == manager }

// moved returns an object's references as they should be, and whether that is a change.
func (s *Survey) moved(object metav1.Object) (refs []metav1.OwnerReference, changed bool, _ error) {
	refs = slices.Clone(object.GetOwnerReferences())
	for i, ref := range refs {
		if o := s.stale(ref); o != nil && len(o.Kind.Versions) == 0 {
			return nil, false, refusal("no version stays served for it to name")
		} else if o != nil {
			refs[i].APIVersion, changed = o.Kind.Resource().GroupVersion().String(), true
		}
	}
	if err := s.unsafe[object.GetUID()]; changed && err != nil {
		return nil, false, err
	}
	return refs, changed, nil
}

// Try makes a dry run of the write to one of the objects.
func (s *Survey) Try(ctx context.Context, object work.Resident) error {
	refs, changed, err := s.moved(object)
	if !changed {
		return err
	}
	return cluster.Retry(ctx, func() error {
		_, err := s.c.PatchMetadata(ctx, object.Kind.Resource(), object, cluster.MetadataPatch{OwnerReferences: &refs}, cluster.Write{Manager: manager, DryRun: true})
		return err
	})
}

// Writer returns a function that moves the references of one of the objects, given that as it is now.
// After a failure it can be called again. It leaves each reference with the field manager that had it,
// or a controller that applies its objects could never take one off.
func (s *Survey) Writer(object work.Resident) func(context.Context, metav1.Object) error {
	var before []metav1.ManagedFieldsEntry
	return func(ctx context.Context, live metav1.Object) error {
		if !slices.ContainsFunc(live.GetManagedFields(), ours) {
			before = live.GetManagedFields()
		}
		refs, changed, err := s.moved(live)
		if changed {
			live, err = s.c.PatchMetadata(ctx, object.Kind.Resource(), live, cluster.MetadataPatch{OwnerReferences: &refs}, cluster.Write{Manager: manager})
		}
		if err != nil || !slices.ContainsFunc(live.GetManagedFields(), ours) {
			return err
		}
		entries := fields.ReturnReferences(live.GetManagedFields(), manager, before)
		if len(entries) == 0 {
			entries = []metav1.ManagedFieldsEntry{{}} // This is how the server is told "none".
		}
		_, err = s.c.PatchMetadata(ctx, object.Kind.Resource(), live, cluster.MetadataPatch{ManagedFields: &entries}, cluster.Write{Manager: manager})
		return err
	}
}
