package planner

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// webhookBeforeIntercepted makes each write wait until the admission webhooks that intercept it can answer.
// If a webhook's own backend needs the written object, the order turns round: the webhook is registered after that write.
func webhookBeforeIntercepted(o *orderer) {
	chain := o.webhooks
	if len(chain.Webhooks) == 0 {
		return
	}
	orderWebhooksAndPods(o, chain)
	reported := sets.New[*topology.Webhook]()
	var (
		last          topology.Request
		lastMet       []*topology.Webhook
		waits         waitList
		lastWasCustom bool
	)
	for i, w := range o.writes {
		// Writes are sorted, so most meet the same webhooks as the one before, and can use its list.
		request, custom := o.AdmissionRequest(w.item, w.form), meta.IsCustomResource(w.item.Ref)
		if i == 0 || !request.Equal(last) {
			last = request
			met := chain.Intercepting(request)
			sameWaits := i > 0 && custom == lastWasCustom && slices.Equal(met, lastMet)
			if !sameWaits {
				lastMet, lastWasCustom, waits = met, custom, o.webhookWaits(w, met, reported)
			}
		}
		o.softAll(w.id, waits, func(dropped prerequisite) {
			if job, ok := o.tasks[dropped.step].Job.(model.AwaitWebhook); ok {
				o.Soft(o.written(job.Webhook.Configuration), w.id, w.item.Ref.String()+", which its backend needs")
			}
		})
	}
}

// webhookWaits returns what a write waits for because of the webhooks that it meets. It reports once each that cannot answer.
func (o *orderer) webhookWaits(w write, met []*topology.Webhook, reported sets.Set[*topology.Webhook]) waitList {
	var waits []prerequisite
	for _, webhook := range met {
		configuration, reason := o.ByRef[webhook.Configuration], "webhook "+webhook.Name
		switch {
		case isDeleted(configuration) && !configuration.IsHook():
			if !o.Uninstalls {
				// An upgrade prunes the webhook first, since the new backend may no longer answer it.
				waits = append(waits, prerequisite{o.addRemoval(configuration), reason + " is removed"})
			}
		case o.isSureToBeDenied(w, webhook):
			if !reported.Has(webhook) {
				reported.Insert(webhook)
				summary := fmt.Sprintf("%s intercepts it, and the workload behind %s has no replicas", reason, webhook.Service)
				o.report(w.item.Finding(plan.Error, code.Denied, summary, "Give that workload a replica, or leave the webhook out"))
			}
		default:
			waits = append(waits, prerequisite{o.awaitWebhook(webhook), reason})
		}
	}
	return o.newWaitList("its webhooks", waits)
}

// isSureToBeDenied reports whether a custom resource is sure to meet a webhook that fails closed and is scaled to zero.
func (o *orderer) isSureToBeDenied(w write, webhook *topology.Webhook) bool {
	mustAnswer := meta.IsCustomResource(w.item.Ref) && !webhook.FailsOpen && !webhook.Conditional
	return mustAnswer && topology.AllScaledToZero(o.TopologyAfter.Backends(webhook.Service))
}

// orderWebhooksAndPods covers the requests that are not writes of the bundle: those for the Pods of its workloads, and for
// the release's record and lock. The graph cannot see all that a backend needs to turn ready, so these waits end if the run stalls.
func orderWebhooksAndPods(o *orderer, chain *topology.Chain) {
	workloads, interceptsNeededPods := o.webhooksForPods(chain)
	// A webhook that could block its own backend, the issue of that backend's certificate, or the record, is registered last.
	for _, webhook := range o.TopologyAfter.Webhooks {
		registration := o.written(webhook.Configuration)
		if registration == "" || webhook.FailsOpen {
			continue
		}
		lacksCertificate := o.ByRef[webhook.Configuration].Action == plan.Create && o.needsOf(webhook).awaitsProducer
		if lacksCertificate || interceptsNeededPods.Has(webhook) || interceptsSecretsOrLeases(o.Decisions, webhook) {
			o.registerAfterNeeds(registration, webhook)
		}
	}
	// Any other workload is written once the webhooks for its Pods answer.
	for _, workload := range workloads {
		barriers := make([]prerequisite, len(workload.webhooks))
		for i, webhook := range workload.webhooks {
			reason := "webhook " + webhook.Name + ", for its Pods"
			barriers[i] = prerequisite{step: o.unlessStalled(o.awaitWebhook(webhook), reason), reason: reason}
		}
		o.softAll(workload.step, o.newWaitList("the webhooks for its Pods", barriers), nil)
	}
}

// podWebhooks is the step that writes a workload, and the webhooks that intercept the workload's Pods and do not need it.
type podWebhooks struct {
	step     string
	webhooks []*topology.Webhook
}

func (o *orderer) webhooksForPods(chain *topology.Chain) (workloads []podWebhooks, interceptsNeededPods sets.Set[*topology.Webhook]) {
	interceptsNeededPods = sets.New[*topology.Webhook]()
	o.eachWorkload(func(w write, workload *topology.Workload) {
		request := o.AdmissionRequest(w.item, w.form)
		request.Resource, request.Creates, request.Labels = meta.Core("pods"), true, workload.Pod.Labels
		webhooks := chain.Intercepting(request)
		if workload.Ref.Kind == "Deployment" {
			request.Resource = appsv1.SchemeGroupVersion.WithResource("replicasets")
			webhooks = appendNew(webhooks, chain.Intercepting(request)...)
		}
		met := podWebhooks{step: w.id}
		for _, webhook := range webhooks {
			configuration := o.ByRef[webhook.Configuration]
			switch {
			case configuration != nil && configuration.Leaving():
				// A webhook that leaves is not worth waiting for.
			case slices.Contains(o.needsOf(webhook).workloads, workload):
				interceptsNeededPods.Insert(webhook)
			default:
				met.webhooks = append(met.webhooks, webhook)
			}
		}
		workloads = append(workloads, met)
	})
	return workloads, interceptsNeededPods
}

// interceptsSecretsOrLeases reports whether a webhook intercepts those kinds in the release's namespace, as the run will leave it.
func interceptsSecretsOrLeases(d *model.Decisions, webhook *topology.Webhook) bool {
	secret := topology.Request{
		Resource: meta.Core("secrets"), Namespace: d.Release.Namespace, NamespaceLabels: d.NamespaceLabels(d.Release.Namespace),
	}
	lease := secret
	lease.Resource = coordinationv1.SchemeGroupVersion.WithResource("leases")
	return interceptsCreateOrUpdate(webhook, secret) || interceptsCreateOrUpdate(webhook, lease)
}

func interceptsCreateOrUpdate(webhook *topology.Webhook, request topology.Request) bool {
	create, update := request, request
	create.Creates, update.Creates = true, false
	return webhook.Intercepts(create) || webhook.Intercepts(update)
}

// unlessStalled returns a barrier that opens after a step, or once the run has stalled.
func (o *orderer) unlessStalled(step, title string) string {
	if step == "" {
		return ""
	}
	id := o.add(plan.Step{ID: "gate:" + step, Action: plan.Gate, Title: title}, model.SoftBarrier{})
	o.Soft(id, step, title)
	return id
}

// awaitWebhook returns the step that waits until an admission webhook can be called, and adds that step if need be.
func (o *orderer) awaitWebhook(webhook *topology.Webhook) string {
	id := stepID("webhook", webhook.Configuration) + "/" + webhook.Name
	if o.Has(id) {
		return id
	}
	job := model.AwaitWebhook{Webhook: webhook}
	if o.TopologyAfter.Has(webhook.Configuration) {
		job.Item = o.ByRef[webhook.Configuration]
	}
	o.add(plan.Step{ID: id, Action: plan.Wait, Title: "webhook " + webhook.Name}, job)
	o.Hard(id, o.written(webhook.Configuration), "it is registered")
	o.afterBackends(id, webhook.Service)
	o.afterNeeds(id, webhook)
	return id
}

// afterBackends makes a step wait until a Service is written, and the workloads behind it are ready.
func (o *orderer) afterBackends(id string, service bundle.Ref) {
	o.Hard(id, o.written(service), service.String())
	o.hardAll(id, o.newWaitList("its backends are ready", o.allReady(o.TopologyAfter.Backends(service))))
}

// conversionWebhookBeforeCustomResources makes whatever reads or writes custom resources wait for their conversion webhook.
func conversionWebhookBeforeCustomResources(o *orderer) {
	const reason = "its conversion webhook"
	for _, item := range o.Items {
		// An upgrade that migrates early uses the conversion webhook that runs now, and has nothing to wait for.
		if item.Upgrade == nil || item.Upgrade.Early {
			continue
		}
		o.checkConversionWebhookStarts(item)
		for _, stage := range item.Upgrade.Stages {
			narrowsUnusedCRD := stage.Action == plan.Narrow && item.Upgrade.Objects == 0
			if stage.Action != plan.Widen && !narrowsUnusedCRD {
				o.Hard(stageID(stage.Action, item.Ref), o.awaitConversionWebhook(item.FinalCRD), reason)
			}
		}
	}
	for _, w := range o.writes {
		if meta.IsCustomResource(w.item.Ref) {
			o.Soft(w.id, o.awaitConversionWebhook(o.Definition(w.item)), reason)
		}
	}
}

// checkConversionWebhookStarts refuses to move a CRD's storage version if its stored objects
// would then need a conversion webhook that the run does not start.
func (o *orderer) checkConversionWebhookStarts(crd *model.Item) {
	service, converts := meta.ConversionService(crd.FinalCRD)
	movesObjects := crd.Upgrade.Objects > 0 && o.Has(stageID(plan.MoveStorage, crd.Ref))
	if !converts || !movesObjects {
		return
	}
	backends := o.TopologyAfter.Backends(service)
	webhookIsNew := meta.ConversionWebhook(crd.Upgrade.Live) == nil
	backendIsOutOfScope := o.OnlyCRDs && o.OwnsCRDs && len(backends) == 0 && webhookIsNew
	if backendIsOutOfScope || topology.AllScaledToZero(backends) {
		o.report(crd.Finding(plan.Error, code.ControllerDown,
			fmt.Sprintf("its stored objects would need a conversion by %s, and this run starts nothing behind that", service),
			"Apply the CRD together with its controller, with a replica"))
	}
}

// awaitConversionWebhook returns the step that waits until a CRD's conversion webhook can be called, and adds that step if
// need be. It returns "" unless the webhook is a Service with a running workload of the release, or of the CRD's own installer.
func (o *orderer) awaitConversionWebhook(crd *meta.CRD) string {
	service, converts := meta.ConversionService(crd)
	if !converts || len(crd.Spec.Versions) < 2 {
		return ""
	}
	backends := o.TopologyAfter.Backends(service)
	backendIsUnknown := len(backends) == 0 && o.OwnsCRDs
	if backendIsUnknown || topology.AllScaledToZero(backends) {
		return ""
	}
	ref := meta.CRDRef(crd.Name)
	id := stepID("converter", ref)
	if !o.Has(id) {
		step := plan.Step{ID: id, Action: plan.Wait, Title: "conversion webhook of " + crd.Name}
		o.add(step, model.AwaitConversionWebhook{CRD: crd.Name, Service: service})
		o.Hard(id, o.ready(ref), "its CRD")
		o.afterBackends(id, service)
	}
	return id
}
