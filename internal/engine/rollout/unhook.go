package rollout

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/topology"
)

// unhook takes the webhooks that call a leaving Service out of a configuration
// that is not the release's. One with no others, and an APIService, is deleted.
func (st *step) unhook(ctx context.Context, job model.RemoveServiceCalls) error {
	stray := job.Caller
	item := unmanaged(stray.Ref(), stray.Kind)
	return onConflict(ctx, func() error {
		live, err := st.get(ctx, item)
		if err != nil || live == nil {
			return err
		}
		service, _ := topology.ServiceOf(live)
		leaves := job.Services.Has(service)
		var kept []any
		contents, _ := live.Object["webhooks"].([]any)
		for i, webhook := range topology.WebhooksOf(live) {
			if job.Services.Has(webhook.Service) {
				leaves = true
			} else {
				kept = append(kept, contents[i])
			}
		}
		if !leaves {
			return nil
		}
		if live.GetUID() != stray.GetUID() {
			// The controller has registered it again in its last moments, and the first is in a backup.
			st.gate.Admit(impact.Target{Object: impact.ObjectOf(stray.Kind, live), Action: impact.DeleteAlone, Backup: impact.Never})
		}
		if len(kept) == 0 {
			return st.deleteAsRead(ctx, item, item.Resource(), live, metav1.DeletePropagationBackground)
		}
		if _, err := st.clearedAsRead(ctx, live); err != nil {
			return err
		}
		live.Object["webhooks"] = kept
		_, err = st.replace(ctx, item, live)
		return err
	})
}
