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
func webhooksBlockingRecord(d *model.Decisions) (blocking []model.Admitter) {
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
		if !webhook.FailsOpen && slices.ContainsFunc(recordAndLockWrites(d), webhook.Intercepts) {
			blocking = appendNew(blocking, model.Admitter{Object: webhook.Configuration, Name: webhook.Name})
		}
	}
	return blocking
}

// policiesBlockingRecord returns the release's own policies that judge the writes of its record or locks. One that demands
// a label on every Secret would otherwise deny the very run that rolls it back.
func policiesBlockingRecord(d *model.Decisions, locksCRDs bool) (blocking []model.Admitter) {
	requests := recordAndLockWrites(d)
	for _, deletion := range slices.Clone(requests) {
		deletion.Deletes = true
		requests = append(requests, deletion)
	}
	for _, item := range d.Items {
		if locksCRDs && meta.IsCRD(item.Ref) && item.Meta != nil {
			requests = append(requests, topology.Request{Resource: meta.CRDs(), Labels: item.Meta.GetLabels()})
		}
	}
	for _, policy := range d.ValidatingPolicies() {
		if slices.ContainsFunc(requests, policy.Intercepts) {
			blocking = appendNew(blocking, model.Admitter{Object: policy.Ref, Name: policy.Ref.Name})
		}
	}
	return blocking
}

// recordAndLockWrites returns the requests that create and update the release's record and Lease.
func recordAndLockWrites(d *model.Decisions) []topology.Request {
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
	newSecret, newLease := secret, lease
	newSecret.Creates, newLease.Creates = true, true
	return []topology.Request{secret, lease, newSecret, newLease}
}

// exemptionTask is the step that lets the run exempt its record and lock from these webhooks and policies.
func exemptionTask(blocking []model.Admitter) model.Task {
	step := plan.Step{ID: string(plan.Exempt), Action: plan.Exempt, Title: "Dunnage's own record, lock and backups"}
	for _, from := range blocking {
		note := fmt.Sprintf("from the webhook %s of %s if that is down", from.Name, from.Object)
		if from.IsPolicy() {
			note = fmt.Sprintf("from %s if that denies them", from.Object)
		}
		step.Notes = append(step.Notes, note+", for you and this run alone")
	}
	slices.Sort(step.Notes)
	return model.Task{Step: &step, Job: model.Exempt{From: blocking}}
}
