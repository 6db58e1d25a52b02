package planner

import (
	"fmt"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/labels"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// webhooksBlockingRecord returns the release's own webhooks that fail closed, and that the server calls for a write of
// the release's record or lock. While one of them is down, it keeps out the very run that would repair or remove it.
func webhooksBlockingRecord(d *model.Decisions) (blocking []*topology.Webhook) {
	var own []*topology.Webhook
	for _, live := range d.ServiceCallers {
		if release, _ := meta.ReleaseOf(live); release == d.Release {
			own = append(own, topology.WebhooksOf(live)...)
		}
	}
	for _, item := range d.Items {
		if item.Desired != nil && item.Action.Writes() {
			own = append(own, topology.WebhooksOf(item.Desired.Unstructured)...)
		}
	}
	for _, webhook := range own {
		listed := slices.ContainsFunc(blocking, func(other *topology.Webhook) bool {
			return other.Configuration == webhook.Configuration && other.Name == webhook.Name
		})
		if !listed && !webhook.FailsOpen && interceptsRecordOrLock(d, webhook) {
			blocking = append(blocking, webhook)
		}
	}
	return blocking
}

func interceptsRecordOrLock(d *model.Decisions, webhook *topology.Webhook) bool {
	// Encryption keys and some backups are in other namespaces, so for Secrets no namespace selector rules a webhook out.
	secret := topology.Request{
		Resource: meta.Core("secrets"), Namespace: d.Release.Namespace, Labels: labels.Set{meta.StoreLabel: string(meta.StoreRecord)},
	}
	lease := topology.Request{
		Resource:  coordinationv1.SchemeGroupVersion.WithResource("leases"),
		Namespace: d.Release.Namespace, Labels: labels.Set{meta.StoreLabel: string(meta.StoreLock)},
	}
	if namespace, _ := d.NamespaceAtStart(d.Release.Namespace); namespace != nil {
		lease.NamespaceLabels = namespace.GetLabels()
	}
	return interceptsCreateOrUpdate(webhook, secret) || interceptsCreateOrUpdate(webhook, lease)
}

// exemptionTask is the step that lets the run exempt its record and lock from these webhooks.
func exemptionTask(webhooks []*topology.Webhook) model.Task {
	step := plan.Step{ID: string(plan.Exempt), Action: plan.Exempt, Title: "Dunnage's own record, lock and backups"}
	for _, webhook := range webhooks {
		note := fmt.Sprintf("from the webhook %s of %s if that is down, for you and this run alone", webhook.Name, webhook.Configuration)
		step.Notes = append(step.Notes, note)
	}
	slices.Sort(step.Notes)
	return model.Task{Step: &step, Job: model.Exempt{Webhooks: webhooks}}
}
