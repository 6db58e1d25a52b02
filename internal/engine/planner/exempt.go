package planner

import (
	"fmt"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/labels"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/plan"
)

// guardsOfRecord returns the release's own webhooks that fail closed, and that the server calls for a write of its
// record or lock. While one of them is down, it keeps out the very run that would repair or remove it.
func guardsOfRecord(d *model.Decisions) (guards []*topology.Webhook) {
	var own []*topology.Webhook
	for _, live := range d.ServiceCallers {
		if owner, _ := meta.Owner(live); owner == d.Release {
			own = append(own, topology.WebhooksOf(live)...)
		}
	}
	for _, item := range d.Items {
		if item.Desired != nil && item.Action.Writes() {
			own = append(own, topology.WebhooksOf(item.Desired.Unstructured)...)
		}
	}
	for _, webhook := range own {
		known := slices.ContainsFunc(guards, func(w *topology.Webhook) bool {
			return w.Configuration == webhook.Configuration && w.Name == webhook.Name
		})
		if !known && !webhook.Lenient && interceptsRecord(d, webhook) {
			guards = append(guards, webhook)
		}
	}
	return guards
}

func interceptsRecord(d *model.Decisions, webhook *topology.Webhook) bool {
	// Encryption keys and some backups are in other namespaces, so for Secrets no namespace selector rules a webhook out.
	record := topology.Request{Resource: meta.Core("secrets"), Labels: labels.Set{blob.StoreLabel: string(blob.Record)}}
	lock := topology.Request{
		Resource: coordinationv1.SchemeGroupVersion.WithResource("leases"), Labels: labels.Set{blob.StoreLabel: string(blob.Lock)},
	}
	if namespace, _ := d.NamespaceAtStart(d.Release.Namespace); namespace != nil {
		lock.NamespaceLabels = namespace.GetLabels()
	}
	return slices.ContainsFunc([]topology.Request{record, lock}, func(update topology.Request) bool {
		update.Namespace = d.Release.Namespace
		create := update
		create.Creates = true
		return webhook.Intercepts(create) || webhook.Intercepts(update)
	})
}

// exemption is the step that lets the run exempt its record and lock from these webhooks.
func exemption(guards []*topology.Webhook) model.Task {
	step := plan.Step{ID: string(plan.Exempt), Action: plan.Exempt, Title: "Dunnage's own record, lock and backups"}
	for _, w := range guards {
		step.Notes = append(step.Notes, fmt.Sprintf("from the webhook %s of %s if that is down, for you and this run alone", w.Name, w.Configuration))
	}
	slices.Sort(step.Notes)
	return model.Task{Step: &step, Job: model.Exempt{Webhooks: guards}}
}
