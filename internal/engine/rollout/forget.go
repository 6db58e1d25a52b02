package rollout

import (
	"context"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
)

// forget takes the release's marks off an object, and gives its fields to the next
// installer. Left with no owner, they would be in conflict with that one's first change.
func (st *step) forget(ctx context.Context, item *tracked, shared bool) error {
	if meta.IsCRD(item.Ref) {
		// No later run of the release would lift a fence that a killed one has left.
		if err := st.liftOwnFence(ctx, item); err != nil {
			return err
		}
	}
	err := onConflict(ctx, func() error {
		live, err := st.get(ctx, item)
		if err != nil || live == nil || live.GetUID() != item.Meta.GetUID() {
			return err
		}
		patch := kube.MetadataPatch{Labels: map[string]*string{}, Annotations: map[string]*string{meta.ClaimKey(st.Release): nil}}
		if !shared && !st.newClaims(item, live) {
			for _, gone := range meta.Claims(live) {
				patch.Annotations[meta.ClaimKey(gone)] = nil
			}
			for key := range meta.Labels(st.Release, item.Ref) {
				patch.Labels[key] = nil
			}
			if entries, changed := fields.HandOver(live, st.Successor); changed {
				patch.ManagedFields = &entries
			}
			if st.Successor == meta.HelmManager && item.Entry.Content.Digest != "" && !item.Entry.Hook {
				labels, annotations := meta.HelmMarks(st.Release)
				set(patch.Labels, labels)
				set(patch.Annotations, annotations)
			}
		}
		_, err = st.patch(ctx, item, live, patch, st.Successor)
		return err
	})
	item.Result.Gone = err == nil
	return err
}

func set(patch map[string]*string, values map[string]string) {
	for key, value := range values {
		patch[key] = &value
	}
}
