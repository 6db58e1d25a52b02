package planner

import (
	"fmt"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

func webhookBeforeIntercepted(o *orderer) {
	webhooks := o.Webhooks()
	if len(webhooks.Webhooks) == 0 {
		return
	}
	webhooksAroundPods(o, webhooks)
	refused := map[*topology.Webhook]bool{}
	var last []*topology.Webhook
	var waits waitList
	for i, w := range o.writes {
		// Writes are sorted, so most meet the same webhooks as the one before.
		met := webhooks.Intercepting(o.AdmissionRequest(w.item, w.want))
		if i == 0 || !slices.Equal(met, last) || w.item.Ref.GroupKind() != o.writes[i-1].item.Ref.GroupKind() {
			last, waits = met, o.webhookWaits(w, met, refused)
		}
		o.softAll(w.id, waits, func(p prerequisite) {
			if job, ok := o.tasks[p.step].Job.(model.AwaitWebhook); ok {
				o.Soft(o.written(job.Webhook.Configuration), w.id, w.item.Ref.String()+", which its backend needs")
			}
		})
	}
}

func (o *orderer) webhookWaits(w write, met []*topology.Webhook, refused map[*topology.Webhook]bool) waitList {
	var waits []prerequisite
	for _, webhook := range met {
		own, reason := o.ByRef[webhook.Configuration], "webhook "+webhook.Name
		switch {
		case own != nil && own.Action == plan.Delete && !own.IsHook():
			if !o.Uninstalls {
				// Its backend may stop answering as soon as it is replaced.
				waits = append(waits, prerequisite{o.addRemoval(own), reason + " is removed"})
			}
		case o.nothingAnswers(w, webhook):
			if !refused[webhook] {
				refused[webhook] = true
				o.report(w.item.Finding(plan.Error, code.Denied, fmt.Sprintf("%s intercepts it, and the workload behind %s has no replicas", reason, webhook.Service),
					"Give that workload a replica, or leave the webhook out"))
			}
		default:
			waits = append(waits, prerequisite{o.awaitWebhook(webhook), reason})
		}
	}
	return o.list("its webhooks", waits)
}

// webhooksAroundPods orders what no write of the bundle shows: the Pods of its
// workloads, and the release's own record and lock. The graph cannot see all that
// a backend needs to turn ready, so these waits end if the run stalls.
func webhooksAroundPods(o *orderer, webhooks *topology.Chain) {
	guarded := map[*topology.Webhook]bool{}
	type wait struct {
		step     string
		webhooks []*topology.Webhook
	}
	var waits []wait
	o.eachWorkload(func(w write, workload *topology.Workload) {
		request := o.AdmissionRequest(w.item, w.want)
		request.Resource, request.Creates, request.Labels = meta.Core("pods"), true, workload.Pod.Labels
		awaited := wait{step: w.id}
		for _, webhook := range webhooks.Intercepting(request) {
			own := o.ByRef[webhook.Configuration]
			switch {
			case own != nil && own.Leaving():
			case slices.Contains(o.After.Backends(webhook.Service), workload):
				guarded[webhook] = true
			default:
				awaited.webhooks = append(awaited.webhooks, webhook)
			}
		}
		waits = append(waits, awaited)
	})
	for _, webhook := range o.After.Webhooks {
		if id := o.written(webhook.Configuration); id != "" && !webhook.Lenient && (guarded[webhook] || guardsRecord(o.Decisions, webhook)) {
			for _, backend := range o.After.Backends(webhook.Service) {
				o.Soft(id, o.unlessStalled(o.ready(backend.Ref), backend.Ref.String()+" is ready"), backend.Ref.String()+" is ready")
			}
		}
	}
	for _, w := range waits {
		gates := make([]prerequisite, len(w.webhooks))
		for i, webhook := range w.webhooks {
			reason := "webhook " + webhook.Name + ", for its Pods"
			gates[i] = prerequisite{step: o.unlessStalled(o.awaitWebhook(webhook), reason), reason: reason}
		}
		o.softAll(w.step, o.list("the webhooks for its Pods", gates), nil)
	}
}

func guardsRecord(d *model.Decisions, webhook *topology.Webhook) bool {
	request := topology.Request{Namespace: d.Release.Namespace, NamespaceLabels: d.NamespaceLabels(d.Release.Namespace)}
	for _, request.Resource = range []schema.GroupVersionResource{meta.Core("secrets"), coordinationv1.SchemeGroupVersion.WithResource("leases")} {
		for _, request.Creates = range []bool{true, false} {
			if webhook.Intercepts(request) {
				return true
			}
		}
	}
	return false
}

// unlessStalled returns a gate that opens after a step, or once the run has stalled.
func (o *orderer) unlessStalled(step, title string) string {
	if step == "" {
		return ""
	}
	id := o.add(plan.Step{ID: "gate:" + step, Action: plan.Gate, Title: title}, model.SoftBarrier{})
	o.Soft(id, step, title)
	return id
}

// nothingAnswers reports whether a custom resource is sure to meet a webhook that is scaled to zero.
func (o *orderer) nothingAnswers(w write, webhook *topology.Webhook) bool {
	return meta.IsInstance(w.item.Ref) && !webhook.Lenient && !webhook.Conditional && topology.AllOff(o.After.Backends(webhook.Service))
}

func (o *orderer) awaitWebhook(webhook *topology.Webhook) string {
	id := stepID("webhook", webhook.Configuration) + "/" + webhook.Name
	if o.Has(id) {
		return id
	}
	job := model.AwaitWebhook{Webhook: webhook}
	if o.After.Has(webhook.Configuration) {
		job.Item = o.ByRef[webhook.Configuration]
	}
	o.add(plan.Step{ID: id, Action: plan.Wait, Title: "webhook " + webhook.Name}, job)
	o.Hard(id, o.written(webhook.Configuration), "it is registered")
	o.afterBackend(id, webhook.Service)
	return id
}

func (o *orderer) afterBackend(id string, service bundle.Ref) {
	o.Hard(id, o.written(service), service.String())
	o.hardAll(id, o.list("its backends are ready", o.allReady(o.After.Backends(service))))
}

func converterBeforeInstances(o *orderer) {
	for _, item := range o.Items {
		// A route that migrates early asks the converter that runs now.
		if item.Upgrade != nil && !item.Upgrade.Early {
			o.checkConverter(item)
			for _, stage := range item.Upgrade.Stages {
				if stage.Action != plan.Widen && (stage.Action != plan.Narrow || item.Upgrade.Objects > 0) {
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

// checkConverter refuses to move stored objects behind a new converter that the run does not start.
func (o *orderer) checkConverter(item *model.Item) {
	service, ok := meta.ConverterService(item.Target)
	backends := o.After.Backends(service)
	unstarted := o.OnlyCRDs && o.OwnsCRDs && len(backends) == 0 && meta.Converter(item.Upgrade.Live) == nil || topology.AllOff(backends)
	if ok && unstarted && item.Upgrade.Objects > 0 && o.Has(stepID(string(plan.MoveStorage), item.Ref)) {
		o.report(item.Finding(plan.Error, code.ControllerDown,
			fmt.Sprintf("its stored objects would need a conversion by %s, and this run starts nothing behind that", service),
			"Apply the CRD together with its controller, with a replica"))
	}
}

// awaitConverter returns "" unless a Service converts the CRD, with a workload of the release or of the CRD's own installer.
func (o *orderer) awaitConverter(crd *meta.CRD) string {
	service, ok := meta.ConverterService(crd)
	if backends := o.After.Backends(service); !ok || len(crd.Spec.Versions) < 2 || len(backends) == 0 && o.OwnsCRDs || topology.AllOff(backends) {
		return ""
	}
	ref := meta.CRDRef(crd.Name)
	id := stepID("converter", ref)
	if !o.Has(id) {
		o.add(plan.Step{ID: id, Action: plan.Wait, Title: "conversion webhook of " + crd.Name}, model.AwaitConversionWebhook{CRD: crd.Name, Service: service})
		o.Hard(id, o.ready(ref), "its CRD")
		o.afterBackend(id, service)
	}
	return id
}
