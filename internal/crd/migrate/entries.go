package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
)

// entry is a managedFields entry with its fields decoded.
type entry struct {
	metav1.ManagedFieldsEntry
	set *fieldpath.Set
}

// moves reports whether a managedFields entry has to move from its version to the target version.
func (m *migration) moves(e metav1.ManagedFieldsEntry) bool {
	version := strings.TrimPrefix(e.APIVersion, m.crd.Spec.Group+"/")
	if m.retiring != nil {
		return slices.Contains(m.retiring, version)
	}
	return version != m.target && version != m.storage
}

// hasStaleEntries reports whether an object has a managedFields entry to move, or one of the migration's own to drop.
func (m *migration) hasStaleEntries(obj metav1.Object) bool {
	return slices.ContainsFunc(obj.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == manager || m.moves(e)
	})
}

// movedEntries returns the managedFields that an object should have.
func (m *migration) movedEntries(ctx context.Context, obj *unstructured.Unstructured) ([]metav1.ManagedFieldsEntry, error) {
	var staying []metav1.ManagedFieldsEntry
	var moving []entry
	for _, e := range obj.GetManagedFields() {
		set := &fieldpath.Set{}
		if e.FieldsV1 != nil {
			if err := set.FromJSON(e.FieldsV1.GetRawReader()); err != nil {
				return nil, fmt.Errorf("read the managedFields of %q: %w", e.Manager, err)
			}
		}
		switch {
		case e.Manager == manager:
		case m.moves(e):
			moving = append(moving, entry{e, set})
		default:
			staying = fields.AddToEntry(staying, e, set)
		}
	}
	// Without a webhook, a field has the same path in every version.
	if len(moving) > 0 && meta.ConversionWebhook(m.crd) != nil && m.target == m.resource.Version {
		sets, err := m.translate(ctx, obj, moving)
		if err != nil {
			return nil, err
		}
		for i := range moving {
			moving[i].set = sets[i]
		}
	}
	for _, e := range moving {
		e.APIVersion = m.crd.Spec.Group + "/" + m.target
		staying = fields.AddToEntry(staying, e.ManagedFieldsEntry, e.set)
	}
	return staying, nil
}
