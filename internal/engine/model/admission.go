package model

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// AdmissionChange is an admission policy or webhook of the release that is in force now, and that the run changes or removes.
// A new revision often brings one that refuses the objects of the revision before, so a rollback has to make that change first.
type AdmissionChange struct {
	// Item is what the run writes: a policy, its binding or its parameters; a webhook's configuration; a quota or a limit range.
	Item *Item
	// Name is that of the policy or the webhook, as the API server gives it in a denial.
	Name     string
	Mutating bool

	now topology.Matcher
	// successor is the bundle's webhook of the same name, if it has one.
	successor *topology.Webhook
}

// Affects reports whether a request may fare otherwise once the change is made.
// That leaves out a request that a webhook goes on intercepting, since such a request waits for the webhook anyway.
func (c AdmissionChange) Affects(request topology.Request) bool {
	if topology.IsLimit(c.Item.Ref) && request.Namespace != c.Item.Ref.Namespace {
		return false
	}
	stillIntercepted := c.successor != nil && c.successor.Intercepts(request)
	return c.now.Intercepts(request) && !stillIntercepted
}

// AffectsWrite is Affects for the write of an item. A selector matches an update by the object's old labels too.
func (c AdmissionChange) AffectsWrite(request topology.Request, item *Item) bool {
	if c.Affects(request) {
		return true
	}
	if item.Meta == nil {
		return false
	}
	request.Labels = item.Meta.GetLabels()
	return c.Affects(request)
}

// AwaitAdmission waits until the API server has learnt of a change to an admission policy or webhook.
type AwaitAdmission struct {
	noPermissions
	// Policy is set for a policy, which the server takes longer to load.
	Policy bool
}

// Admitter is an admission webhook or a validating admission policy.
type Admitter struct {
	// Object is the webhook's configuration, or the policy.
	Object bundle.Ref
	// Name is that of the webhook or the policy.
	Name string
	// IfDenies is set if a denial is a reason for an exemption. Otherwise the webhook has to be down.
	IfDenies bool
}

// IsPolicy tells a policy from a webhook.
func (a Admitter) IsPolicy() bool { return topology.IsPolicy(a.Object) }

// ValidatingPolicies returns the release's validating admission policies, both as they are now and as the run writes them.
func (d *Decisions) ValidatingPolicies() (policies []topology.Policy) {
	for _, item := range d.Items {
		if !meta.Is(item.Ref, meta.Admission, "ValidatingAdmissionPolicy") {
			continue
		}
		if now := d.formNow(item.Ref); now != nil {
			policies = append(policies, topology.PolicyOf(now))
		}
		if item.SendsDesired() {
			policies = append(policies, topology.PolicyOf(item.Desired.Unstructured))
		}
	}
	return policies
}

// PolicyChanges returns the changes to the release's admission policies, and its leaving quotas and limit ranges.
// A delete has none: its policies guard it as they were meant to.
func (d *Decisions) PolicyChanges() (changes []AdmissionChange) {
	if d.Uninstalls {
		return nil
	}
	add := func(item *Item, policy topology.Policy) {
		if changesInForce(item) {
			changes = append(changes, AdmissionChange{Item: item, Name: policy.Ref.Name, Mutating: policy.Mutating(), now: policy.Matcher})
		}
	}
	for _, item := range d.Items {
		switch {
		case topology.IsLimit(item.Ref) && item.Action == plan.Delete:
			add(item, topology.Policy{Ref: item.Ref, Matcher: topology.LimitedRequests()})
		case topology.IsPolicy(item.Ref) && d.formNow(item.Ref) != nil:
			add(item, topology.PolicyOf(d.formNow(item.Ref)))
		case topology.IsPolicyBinding(item.Ref) && d.formNow(item.Ref) != nil:
			binding := topology.BindingOf(d.formNow(item.Ref), d.formNow)
			add(item, binding.Policy)
			if item.Action == plan.Delete {
				continue // Its parameters do not matter any more, and it may deny every request if they went first.
			}
			for _, other := range d.Items {
				if other.Meta != nil && binding.TakesParameters(other.Ref, other.Meta.GetLabels()) {
					add(other, binding.Policy)
				}
			}
		}
	}
	return changes
}

// WebhookChanges returns the changes to the release's admission webhooks. A delete has none, as it has an order of its own for those.
func (d *Decisions) WebhookChanges() (changes []AdmissionChange) {
	for _, item := range d.Items {
		if d.Uninstalls || !meta.IsWebhookConfiguration(item.Ref) || item.Live == nil || !changesInForce(item) {
			continue
		}
		for _, webhook := range topology.WebhooksOf(item.Live) {
			change := AdmissionChange{Item: item, Name: webhook.Name, Mutating: webhook.Mutating, now: webhook.Matcher}
			for _, after := range d.TopologyAfter.Webhooks {
				if after.Configuration == item.Ref && after.Name == webhook.Name {
					change.successor = after
				}
			}
			changes = append(changes, change)
		}
	}
	return changes
}

// formNow returns an object of the release as it is in the cluster, or nil if there is none.
func (d *Decisions) formNow(ref bundle.Ref) *unstructured.Unstructured {
	item := d.ByRef[ref]
	switch {
	case item == nil || item.Meta == nil:
		return nil
	case item.Live == nil && item.Desired != nil:
		return item.Desired.Unstructured // Only its metadata was read, because that has shown it to be unchanged.
	}
	return item.Live
}

// changesInForce reports whether the run removes a live object, or changes more than its metadata.
func changesInForce(item *Item) bool {
	switch {
	case item.Meta == nil || item.IsHook():
		return false
	case item.Action == plan.Delete:
		return true
	}
	return item.Action.Writes() && slices.ContainsFunc(item.Changes, func(c fields.Change) bool {
		return !strings.HasPrefix(c.Field, "metadata.")
	})
}
