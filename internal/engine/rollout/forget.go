package rollout

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
)

// forget takes the release's labels and claim off an object, and gives its fields to the next installer's field manager.
// Fields with no manager would conflict with that installer's first change. A shared CRD only loses the release's claim.
func (st *step) forget(ctx context.Context, item *tracked, shared bool) error {
	if meta.IsCRD(item.Ref) {
		// No later run of the release would lift a fence that a killed one has left.
		if err := st.liftOwnFence(ctx, item); err != nil {
			return err
		}
	}
	err := kube.RetryOnConflict(ctx, func() error {
		live, err := st.getSame(ctx, item, item.Meta.GetUID())
		if live == nil {
			return err
		}
		patch := kube.MetadataPatch{Labels: map[string]*string{}, Annotations: map[string]*string{meta.ClaimKey(st.Release): nil}}
		if !shared && !st.claimedSincePlan(item, live) {
			st.addHandOver(&patch, item, live)
		}
		_, err = st.patchMetadata(ctx, item, live, patch, st.Successor)
		return err
	})
	item.Result.Gone = err == nil
	return err
}

// addHandOver adds to a patch all that makes an object the next installer's.
func (st *step) addHandOver(patch *kube.MetadataPatch, item *tracked, live *unstructured.Unstructured) {
	for _, release := range meta.Claims(live) { // The CRD is not shared, so any other claim is that of a release which has gone.
		patch.Annotations[meta.ClaimKey(release)] = nil
	}
	for key := range meta.Labels(st.Release, item.Ref) {
		patch.Labels[key] = nil
	}
	if entries, changed := fields.TransferTo(live, st.Successor); changed {
		patch.ManagedFields = &entries
	}
	// Helm marks neither its hooks, nor a namespace that the chart lacks.
	if st.Successor == meta.HelmManager && item.Entry.Content.Digest != "" && !item.Entry.Hook {
		helmLabels, helmAnnotations := meta.HelmMarks(st.Release)
		setAll(patch.Labels, helmLabels)
		setAll(patch.Annotations, helmAnnotations)
	}
}

func setAll(patch map[string]*string, values map[string]string) {
	for key, value := range values {
		patch[key] = &value
	}
}
