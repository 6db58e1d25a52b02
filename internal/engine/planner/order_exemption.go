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

// blockingRecord returns the release's own webhooks and policies from which the run may exempt its record and locks,
// and those from which it may once it has failed and is about to roll back.
//
// A webhook that is down, and fails closed, keeps out the very run that would repair it. One that denies is at work, and is obeyed,
// unless the run rolls back or takes that webhook off these writes: a webhook must not keep its own revision in place.
func blockingRecord(d *model.Decisions, locksCRDs bool) (now, toRollBack []model.Admitter) {
	requests := ownWrites(d, locksCRDs)
	intercepts := func(webhook *topology.Webhook) bool { return slices.ContainsFunc(requests, webhook.Intercepts) }
	for _, webhook := range ownWebhooks(d) {
		if !intercepts(webhook) {
			continue
		}
		from := model.Admitter{Object: webhook.Configuration, Name: webhook.Name, IfDenies: true}
		toRollBack = appendNew(toRollBack, from)
		from.IfDenies = d.RollsBack || retires(d.ByRef[webhook.Configuration], webhook.Name, intercepts)
		if from.IfDenies || !webhook.FailsOpen {
			now = appendNew(now, from)
		}
	}
	for _, policy := range d.ValidatingPolicies() {
		if slices.ContainsFunc(requests, policy.Intercepts) {
			now = appendNew(now, model.Admitter{Object: policy.Ref, Name: policy.Ref.Name, IfDenies: true})
		}
	}
	return now, toRollBack
}

// ownWebhooks returns the release's admission webhooks, both as they are now and as the run writes them.
func ownWebhooks(d *model.Decisions) (own []*topology.Webhook) {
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
	return own
}

// retires reports whether the run leaves a configuration, which may be nil, without a webhook of this name that intercepts.
func retires(configuration *model.Item, name string, intercepts func(*topology.Webhook) bool) bool {
	switch {
	case configuration == nil:
		return false
	case configuration.Desired == nil || !configuration.Action.Writes():
		return configuration.Action == plan.Delete
	}
	return !slices.ContainsFunc(topology.WebhooksOf(configuration.Desired.Unstructured), func(next *topology.Webhook) bool {
		return next.Name == name && intercepts(next)
	})
}

// ownWrites returns the requests that a run makes for itself: those for its record and Lease, and the locks of its CRDs.
func ownWrites(d *model.Decisions, locksCRDs bool) []topology.Request {
	requests := recordAndLockWrites(d)
	for _, item := range d.Items {
		if locksCRDs && meta.IsCRD(item.Ref) && item.Meta != nil {
			requests = append(requests, topology.Request{Resource: meta.CRDs(), Labels: item.Meta.GetLabels()})
		}
	}
	return requests
}

// recordAndLockWrites returns the requests that create, update and delete the release's record and Lease.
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
	oldSecret, oldLease := secret, lease
	oldSecret.Deletes, oldLease.Deletes = true, true
	return []topology.Request{secret, lease, newSecret, newLease, oldSecret, oldLease}
}

// exemptionTask is the step that lets the run exempt its record and lock from these webhooks and policies.
func exemptionTask(blocking []model.Admitter) model.Task {
	step := plan.Step{ID: string(plan.Exempt), Action: plan.Exempt, Title: "Dunnage's own record, lock and backups"}
	for _, from := range blocking {
		note := fmt.Sprintf("from the webhook %s of %s if that is down", from.Name, from.Object)
		if from.IsPolicy() {
			note = fmt.Sprintf("from %s if that denies them", from.Object)
		} else if from.IfDenies {
			note += " or denies them"
		}
		step.Notes = append(step.Notes, note+", for you and this run alone")
	}
	slices.Sort(step.Notes)
	return model.Task{Step: &step, Job: model.Exempt{From: blocking}}
}
