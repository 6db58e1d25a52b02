package planner

import (
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/labels"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/topology"
	"dunnage.dev/dunnage/internal/work"
	"dunnage.dev/dunnage/plan"
)

// Webhooks returns the admission webhooks that a run's writes can meet: the
// bundle's, and the cluster's that the bundle does not replace.
func Webhooks(s *work.State) []*topology.Webhook {
	webhooks := append([]*topology.Webhook{}, s.Wanted.Webhooks...)
	for _, caller := range s.Callers {
		if !s.Wanted.Has(bundle.Object{Unstructured: caller}.Ref()) {
			webhooks = append(webhooks, topology.WebhooksOf(caller)...)
		}
	}
	return webhooks
}

// RequestOf describes the write of an item's want, as a webhook's rules see it.
func RequestOf(s *work.State, item *work.Item, want *work.Want) topology.Request {
	r := topology.Request{Resource: item.Resource(), Namespace: item.Ref.Namespace, Labels: want.GetLabels(),
		Creates: item.Action != plan.Update && item.Action != plan.Adopt}
	name := item.Ref.Namespace
	if meta.IsNamespace(item.Ref) {
		name = item.Ref.Name
	}
	live, own := s.Namespaces[name], s.ByRef[meta.NamespaceRef(name)]
	if wanted := own != nil && own.Want != nil && !own.Borrowed; wanted || live != nil {
		r.NamespaceLabels = labels.Set{"kubernetes.io/metadata.name": name}
		if live != nil {
			maps.Copy(r.NamespaceLabels, live.GetLabels())
		}
		if wanted {
			maps.Copy(r.NamespaceLabels, own.Want.GetLabels())
		}
	}
	return r
}

func webhookBeforeIntercepted(o *orderer) {
	webhooks := Webhooks(o.State)
	if len(webhooks) == 0 {
		return
	}
	refused := map[*topology.Webhook]bool{}
	for _, w := range o.writes {
		request := RequestOf(o.State, w.item, w.want)
		for _, webhook := range webhooks {
			own, reason := o.ByRef[webhook.Configuration], "webhook "+webhook.Name
			switch {
			case !webhook.Intercepts(request):
			case own != nil && own.Action == plan.Delete && !own.IsHook():
				if o.Operation != plan.OpDelete {
					// Its backend may stop answering as soon as it is replaced.
					o.Soft(w.id, o.addRemoval(own), reason+" is removed")
				}
			case o.nothingAnswers(w, webhook):
				if !refused[webhook] {
					refused[webhook] = true
					o.Report(w.item.Finding(plan.Error, code.Denied, fmt.Sprintf("%s intercepts it, and the workload behind %s has no replicas", reason, webhook.Service),
						"Give that workload a replica, or leave the webhook out"))
				}
			default:
				o.SoftOr(w.id, o.awaitWebhook(webhook), reason, func() {
					o.Soft(o.written(webhook.Configuration), w.id, w.item.Ref.String()+", which its backend needs")
				})
			}
		}
	}
}

// nothingAnswers reports whether a custom resource is sure to meet a webhook that is scaled to zero.
func (o *orderer) nothingAnswers(w write, webhook *topology.Webhook) bool {
	return meta.IsInstance(w.item.Ref) && !webhook.Lenient && !webhook.Conditional && topology.AllOff(o.Wanted.Backends(webhook.Service))
}

func (o *orderer) awaitWebhook(webhook *topology.Webhook) string {
	id := stepID("webhook", webhook.Configuration) + "/" + webhook.Name
	if o.Has(id) {
		return id
	}
	job := work.AwaitWebhook{Webhook: webhook}
	if o.Wanted.Has(webhook.Configuration) {
		job.Item = o.ByRef[webhook.Configuration]
	}
	o.add(plan.Step{ID: id, Action: plan.Wait, Title: "webhook " + webhook.Name}, job)
	o.Hard(id, o.written(webhook.Configuration), "it is registered")
	o.afterBackend(id, webhook.Service)
	return id
}

func (o *orderer) afterBackend(id string, service bundle.Ref) {
	o.Hard(id, o.written(service), service.String())
	for _, backend := range o.Wanted.Backends(service) {
		o.Hard(id, o.ready(backend.Ref), backend.Ref.String()+" is ready")
	}
}

func converterBeforeInstances(o *orderer) {
	for _, item := range o.Items {
		// A route that migrates early asks the converter that runs now.
		if item.Route != nil && !item.Route.Early {
			for _, stage := range item.Route.Stages {
				if stage.Action != plan.Widen && (stage.Action != plan.Narrow || item.Route.Objects > 0) {
					o.Hard(stepID(string(stage.Action), item.Ref), o.awaitConverter(item.Target), "its conversion webhook")
				}
			}
		}
	}
	for _, w := range o.writes {
		if meta.IsInstance(w.item.Ref) {
			o.Soft(w.id, o.awaitConverter(o.Definition(w.item)), "its conversion webhook")
		}
	}
}

// awaitConverter returns "" unless a Service converts the CRD, with a workload of the release or of the CRD's own installer.
func (o *orderer) awaitConverter(crd *meta.CRD) string {
	service, ok := meta.ConverterService(crd)
	if backends := o.Wanted.Backends(service); !ok || len(crd.Spec.Versions) < 2 || len(backends) == 0 && !o.Foreign() || topology.AllOff(backends) {
		return ""
	}
	ref := meta.CRDRef(crd.Name)
	id := stepID("converter", ref)
	if !o.Has(id) {
		o.add(plan.Step{ID: id, Action: plan.Wait, Title: "conversion webhook of " + crd.Name}, work.AwaitConverter{CRD: crd.Name, Service: service})
		o.Hard(id, o.ready(ref), "its CRD")
		o.afterBackend(id, service)
	}
	return id
}
