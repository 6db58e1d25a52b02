package model

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// Webhooks returns the admission webhooks that a run's writes can meet: the
// bundle's, and those of the cluster and of earlier plans that the bundle does not replace.
func (d *Decisions) Webhooks() *topology.Chain {
	webhooks := slices.Clone(d.TopologyAfter.Webhooks)
	for _, live := range d.ServiceCallers {
		ref := bundle.Object{Unstructured: live}.Ref()
		if _, changes := d.Expected.Objects[ref]; !changes && !d.TopologyAfter.Has(ref) {
			webhooks = append(webhooks, topology.WebhooksOf(live)...)
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(d.Expected.Objects), bundle.Ref.Compare) {
		if expected := d.Expected.Objects[ref]; expected != nil && meta.IsWebhookConfiguration(ref) && !d.TopologyAfter.Has(ref) {
			webhooks = append(webhooks, topology.WebhooksOf(expected)...)
		}
	}
	return &topology.Chain{Webhooks: webhooks}
}

// WebhookMayChange reports whether a webhook may answer otherwise by the time that the run's writes reach it.
func (d *Decisions) WebhookMayChange(w *topology.Webhook) bool {
	if _, changes := d.Expected.Objects[w.Configuration]; changes {
		return true
	}
	configuration := d.ByRef[w.Configuration]
	leaves := configuration != nil && configuration.Leaving()
	return leaves || configuration.MayChange() || d.BackendMayChange(w.Service)
}

// BackendMayChange reports whether the run writes a workload that is behind a Service.
func (d *Decisions) BackendMayChange(service bundle.Ref) bool {
	return slices.ContainsFunc(d.TopologyAfter.Backends(service), func(w *topology.Workload) bool { return d.ByRef[w.Ref].MayChange() })
}

// AdmissionRequest describes the write of one form of an item, as a webhook's rules see it.
func (d *Decisions) AdmissionRequest(item *Item, form *DesiredObject) topology.Request {
	namespace := item.Ref.Namespace
	if meta.IsNamespace(item.Ref) {
		namespace = item.Ref.Name
	}
	return topology.Request{
		Resource:        item.Resource(),
		Namespace:       item.Ref.Namespace,
		Labels:          form.GetLabels(),
		NamespaceLabels: d.NamespaceLabels(namespace),
		Creates:         item.Action != plan.Update && item.Action != plan.Adopt,
	}
}

// NamespaceLabels returns a namespace's labels as they will be, or nil if they are not known.
func (d *Decisions) NamespaceLabels(name string) (all labels.Set) {
	if namespace, _ := d.NamespaceAtStart(name); namespace != nil {
		all = meta.Merged(namespace.GetLabels(), labels.Set{corev1.LabelMetadataName: name})
	}
	if own := d.ByRef[meta.NamespaceRef(name)]; own != nil && own.Desired != nil && !own.UsedAsIs {
		all = meta.Merged(meta.Merged(all, own.Desired.GetLabels()), labels.Set{corev1.LabelMetadataName: name})
	}
	return all
}
