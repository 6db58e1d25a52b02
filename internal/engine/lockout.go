package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/topology"
	"dunnage.dev/dunnage/internal/work"
	"dunnage.dev/dunnage/plan"
)

// ownWebhook is a webhook of the release.
type ownWebhook struct {
	*topology.Webhook
	resource schema.GroupVersionResource
}

// pastOwnWebhooks makes a write of the record or the lock. A webhook of the
// release's own that guards Secrets or Leases, and is down, would keep out the very
// run that repairs or removes it. So it is set to be skipped, at most until the run ends.
func (n *run) pastOwnWebhooks(ctx context.Context, write func() error) error {
	const (
		// patience covers the moment in which the server does not know a backend that has just turned ready.
		patience = 3 * time.Second
		// tries are made after that, since the server also takes a moment to learn of a new policy.
		tries = 20
	)
	began := time.Now() // One call to a webhook that hangs may take half of the time that there is.
	err := write()
	for try := 0; try < tries && cluster.WebhookDown(err); err = write() {
		if time.Since(began) > patience {
			if own, openErr := n.openWebhook(ctx, err); openErr != nil {
				return fmt.Errorf("%w; and it could not be skipped: %s", err, openErr.Error())
			} else if !own {
				return err
			}
			try++
		}
		if cluster.Sleep(ctx, 250*time.Millisecond) != nil {
			return err
		}
	}
	return err
}

// openWebhook reports whether the webhook that an error names is the release's.
func (n *run) openWebhook(ctx context.Context, cause error) (own bool, err error) {
	var named []ownWebhook
	for _, plural := range []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations"} {
		resource := schema.GroupVersionResource{Group: meta.Admission, Version: "v1", Resource: plural}
		err = n.c.List(ctx, cluster.Selection{Resource: resource, Labels: meta.Selector(n.name, bundle.Ref{})}, func(object *unstructured.Unstructured) error {
			for _, webhook := range topology.WebhooksOf(object) {
				if strings.Contains(cause.Error(), `"`+webhook.Name+`"`) {
					named = append(named, ownWebhook{webhook, resource})
				}
			}
			return nil
		})
		if err != nil {
			return false, err
		}
	}
	for _, w := range named {
		if w.Lenient {
			continue
		}
		n.skipped = append(n.skipped, w) // First, since a write may fail after it has taken effect.
		if err := n.setPolicy(ctx, w, admissionv1.Ignore); err != nil {
			return false, err
		}
		n.opened = true
		n.warnOf(w, "is down, and kept the release's record from being written; its failure policy was set to Ignore for this run", "")
	}
	return len(named) > 0, nil
}

// leaveWebhooksOpen forgets the skipped webhooks that a walk has meant to leave so.
func (n *run) leaveWebhooksOpen(items []*work.Item) {
	n.skipped = slices.DeleteFunc(n.skipped, func(w ownWebhook) bool {
		i := slices.IndexFunc(items, func(item *work.Item) bool { return item.Ref == w.Configuration })
		if i < 0 {
			return false
		}
		var meant *unstructured.Unstructured
		switch item := items[i]; {
		case item.Action == plan.Restore && item.Result.Gone:
			meant = item.Original
		case item.Want != nil && (item.Action == plan.None || item.Result.Done):
			meant = item.Want.Unstructured
		}
		return meant != nil && slices.ContainsFunc(topology.WebhooksOf(meant), func(m *topology.Webhook) bool { return m.Name == w.Name && m.Lenient })
	})
}

// closeWebhooks lets no webhook stay skipped without a word, however the run has ended.
func (n *run) closeWebhooks(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTime)
	defer cancel()
	for _, w := range n.skipped {
		if err := n.setPolicy(ctx, w, admissionv1.Fail); err != nil {
			n.warnOf(w, fmt.Sprintf("may still have the failure policy Ignore: %v", err), "Apply the release again, or set it to Fail")
		}
	}
}

// setPolicy does nothing to a webhook that has that failure policy, or is gone.
func (n *run) setPolicy(ctx context.Context, w ownWebhook, policy admissionv1.FailurePolicyType) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object, err := n.c.Get(ctx, w.resource, "", w.Configuration.Name)
		if object == nil {
			return err
		}
		webhooks := topology.WebhooksOf(object)
		i := slices.IndexFunc(webhooks, func(live *topology.Webhook) bool { return live.Name == w.Name })
		if i < 0 || webhooks[i].Lenient == (policy == admissionv1.Ignore) {
			return nil
		}
		object.Object["webhooks"].([]any)[i].(map[string]any)["failurePolicy"] = string(policy)
		return cluster.Retry(ctx, func() error {
			_, err := n.c.Replace(ctx, w.resource, object, cluster.Write{Manager: meta.Manager})
			return err
		})
	})
}

func (n *run) warnOf(w ownWebhook, summary, hint string) {
	f := plan.Finding{Severity: plan.Warning, Code: code.WebhookSkipped, Ref: w.Configuration, Summary: "webhook " + w.Name + " " + summary, Hint: hint}
	n.result.Findings = append(n.result.Findings, f)
	n.emit(plan.Event{Type: plan.EventNoted, Ref: f.Ref, Finding: &f})
}
