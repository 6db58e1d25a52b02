package rollout

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/topology"
)

// removeServiceCalls takes the webhooks that call one of the job's Services out of a configuration that the release does
// not manage. A configuration that has no other webhook is deleted, and so is an APIService.
func (st *step) removeServiceCalls(ctx context.Context, job model.RemoveServiceCalls) error {
	item := trackUnmanaged(job.Caller)
	return kube.RetryOnConflict(ctx, func() error {
		live, err := st.get(ctx, item)
		if live == nil {
			return err
		}
		otherWebhooks, callsService := withoutCallsTo(live, job.Services)
		if !callsService {
			return nil
		}
		if live.GetUID() != job.Caller.GetUID() {
			// The controller has registered the object again in its last moments. The one that the plan found is in a backup.
			st.gate.Admit(impact.Target{Object: impact.ObjectOf(item.Kind, live), Action: impact.DeleteAlone, Backup: impact.Never})
		}
		if len(otherWebhooks) == 0 {
			return st.deleteAsRead(ctx, item, live)
		}
		if _, err := st.clearAsRead(ctx, live); err != nil {
			return err
		}
		live.Object["webhooks"] = otherWebhooks
		_, err = st.sendUpdate(ctx, item, live)
		return err
	})
}

// withoutCallsTo returns the webhooks of a configuration that call none of the Services, and reports whether the configuration
// or APIService calls any. The webhooks stay untyped, so that a field which is newer than this program is kept.
func withoutCallsTo(caller *unstructured.Unstructured, services sets.Set[bundle.Ref]) (otherWebhooks []any, callsService bool) {
	service, _ := topology.ServiceOf(caller) // Only an APIService has one.
	callsService = services.Has(service)
	untyped, _ := caller.Object["webhooks"].([]any)
	for i, webhook := range topology.WebhooksOf(caller) {
		if services.Has(webhook.Service) {
			callsService = true
		} else {
			otherWebhooks = append(otherWebhooks, untyped[i])
		}
	}
	return otherWebhooks, callsService
}
