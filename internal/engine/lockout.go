package engine

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/topology"
	"dunnage.dev/dunnage/plan"
)

// pastOwnWebhooks makes a write of the record or the lock. A webhook of the
// release's own that guards Secrets or Leases, and is down, would keep out the very
// run that repairs or removes it. So it is set to be skipped until a run applies it again.
func (n *run) pastOwnWebhooks(ctx context.Context, write func() error) error {
	const tries = 20
	err := write()
	for try := 0; try < tries && cluster.WebhookDown(err); try++ {
		if own, openErr := n.openWebhook(ctx, err); openErr != nil || !own {
			return err
		}
		// The server takes a moment to learn of it.
		if cluster.Sleep(ctx, 250*time.Millisecond) != nil {
			return err
		}
		err = write()
	}
	return err
}

// openWebhook reports whether the webhook that an error names is the release's.
func (n *run) openWebhook(ctx context.Context, cause error) (own bool, err error) {
	for _, plural := range []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations"} {
		resource := schema.GroupVersionResource{Group: meta.Admission, Version: "v1", Resource: plural}
		err = n.c.List(ctx, cluster.Selection{Resource: resource, Labels: meta.Selector(n.name, bundle.Ref{})}, func(object *unstructured.Unstructured) error {
			for i, webhook := range topology.WebhooksOf(object) {
				if !strings.Contains(cause.Error(), `"`+webhook.Name+`"`) {
					continue
				}
				if own = true; webhook.Lenient {
					return nil
				}
				object.Object["webhooks"].([]any)[i].(map[string]any)["failurePolicy"] = "Ignore"
				if _, err := n.c.Replace(ctx, resource, object, cluster.Write{Manager: meta.Manager}); err != nil {
					return err
				}
				f := plan.Finding{Severity: plan.Warning, Code: code.WebhookSkipped, Ref: webhook.Configuration,
					Summary: fmt.Sprintf("webhook %s is down, and kept the release's record from being written; its failure policy is Ignore until a run applies it again", webhook.Name)}
				n.result.Findings, n.opened = append(n.result.Findings, f), true
				n.emit(plan.Event{Type: plan.EventNoted, Ref: f.Ref, Finding: &f})
				return nil
			}
			return nil
		})
		if err != nil {
			return false, err
		}
	}
	return own, nil
}
