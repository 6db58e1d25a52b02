package planner

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// findDanglingCallers finds the webhook configurations and APIServices that call a leaving Service, and that the release does
// not manage. A controller usually registered them. Left alone, they would fail every request that they intercept.
func findDanglingCallers(d *model.Decisions) {
	for _, caller := range d.ServiceCallers {
		ref := bundle.Object{Unstructured: caller}.Ref()
		item := d.ByRef[ref]
		isManaged := item != nil && !item.LeavesRecord
		goesEarlier := d.Expected.Deletes(ref)
		services := topology.ServicesCalledBy(caller)
		i := slices.IndexFunc(services, d.Removal.Services.Has)
		if isManaged || goesEarlier || i < 0 {
			continue
		}
		f, isRemoved := danglingCallerFinding(d, caller, services[i])
		report(d, f)
		if isRemoved {
			d.Removal.DanglingCallers = append(d.Removal.DanglingCallers, catalog.Object{Object: caller, Kind: d.Catalog.Kinds[ref.GroupKind()]})
		}
	}
}

// danglingCallerFinding decides whether the run removes the calls to a leaving Service.
// It does that to another release's object only with a permit, since that release's next run would put them back.
func danglingCallerFinding(d *model.Decisions, caller *unstructured.Unstructured, service bundle.Ref) (f plan.Finding, isRemoved bool) {
	const removed = "; that part of it is removed, after a backup"
	f = plan.Finding{Severity: plan.Warning, Code: code.StrayWebhook, Ref: bundle.Object{Unstructured: caller}.Ref()}
	release, labelled := meta.ReleaseOf(caller)
	if !labelled || d.Is(release) {
		f.Summary = fmt.Sprintf("is not in the bundle, and calls %s, which is leaving", service) + removed
		return f, true
	}
	f.Summary = fmt.Sprintf("belongs to the release %s, and calls %s, which is leaving", release, service)
	switch {
	case d.Allows(code.StrayWebhook, bundle.Ref{Kind: "Release", Namespace: release.Namespace, Name: release.Name}):
		f.Summary += removed
		return remedy.Accepted(f), true
	case failsOpenWithout(d, caller):
		f.Summary += "; it stays, and its failure policy lets requests pass"
		return remedy.Advise(f, "Remove it from that release"), false
	}
	f.Severity = plan.Error
	return remedy.Offer(f, remedy.Do("Remove it from that release first"),
		remedy.PermitNamed("Or remove that part of it now, after a backup", code.StrayWebhook, release.String())), true
}

// failsOpenWithout reports whether all the calls to the leaving Services are those of webhooks with failurePolicy: Ignore.
func failsOpenWithout(d *model.Decisions, caller *unstructured.Unstructured) bool {
	webhooks := topology.WebhooksOf(caller)
	blocks := func(webhook *topology.Webhook) bool {
		return !webhook.FailsOpen && d.Removal.Services.Has(webhook.Service)
	}
	return len(webhooks) > 0 && !slices.ContainsFunc(webhooks, blocks)
}
