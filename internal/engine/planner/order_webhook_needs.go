package planner

import (
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
)

// webhookNeeds is what has to work before a webhook can answer. For an operator with a Certificate, that is all of cert-manager:
// the controller that issues the certificate, the webhook that admits it, and the injector of its CA.
type webhookNeeds struct {
	// workloads has the backends, and every workload that those or the other needs depend on.
	workloads []*topology.Workload
	// issuers are the controllers of the custom resources that produce what a backend mounts.
	issuers []*topology.Workload
	// injectors may supply the webhook's own CA.
	injectors []*topology.Workload
	// webhooks intercept the writes of those custom resources.
	webhooks []*topology.Webhook
	// awaitsProducer is set if a backend cannot start before another controller has made something, be that outside the release.
	awaitsProducer bool
}

// needsOf returns a webhook's needs.
func (o *orderer) needsOf(webhook *topology.Webhook) *webhookNeeds {
	if needs := o.webhookNeeds[webhook]; needs != nil {
		return needs
	}
	backends := o.TopologyAfter.Backends(webhook.Service)
	needs := &webhookNeeds{workloads: slices.Clone(backends)}
	o.webhookNeeds[webhook] = needs // Two webhooks may each intercept what the other needs.

	// The list grows as it is read, since an issuer may in turn mount what another controller makes.
	for i := 0; i < len(needs.workloads); i++ {
		for _, producer := range o.outsideProducers(needs.workloads[i]) {
			needs.awaitsProducer = true
			needs.issuers = appendNew(needs.issuers, o.controllersOf(producer)...)
			needs.workloads = appendNew(needs.workloads, o.controllersOf(producer)...)
			needs.webhooks = appendNew(needs.webhooks, o.webhooksForWriteOf(producer)...)
		}
	}
	needs.issuers = slices.DeleteFunc(needs.issuers, func(issuer *topology.Workload) bool { return slices.Contains(backends, issuer) })
	needs.webhooks = slices.DeleteFunc(needs.webhooks, func(other *topology.Webhook) bool { return other.Service == webhook.Service })

	if len(backends) > 0 && !meta.UsableCA(webhook.CABundle) {
		injectors := o.TopologyAfter.Injectors(webhook)
		mayInjectItself := slices.ContainsFunc(backends, func(backend *topology.Workload) bool { return slices.Contains(injectors, backend) })
		if needs.awaitsProducer || !mayInjectItself {
			needs.injectors = injectors
			needs.workloads = appendNew(needs.workloads, injectors...)
		}
	}
	for _, other := range needs.webhooks {
		needs.workloads = appendNew(needs.workloads, o.needsOf(other).workloads...)
	}
	return needs
}

// outsideProducers returns the custom resources that produce what a workload mounts, unless it is their controller itself.
func (o *orderer) outsideProducers(workload *topology.Workload) []bundle.Ref {
	return slices.DeleteFunc(o.TopologyAfter.Producers(workload), func(producer bundle.Ref) bool {
		controllers := o.controllersOf(producer)
		return len(controllers) == 1 && controllers[0] == workload
	})
}

// controllersOf returns the controllers that a custom resource of the release has after the run.
func (o *orderer) controllersOf(ref bundle.Ref) []*topology.Workload {
	item := o.ByRef[ref]
	if item.KindPending {
		return o.TopologyAfter.Registrars()
	}
	return o.TopologyAfter.Controllers(item.Resource().GroupResource(), ref.Namespace)
}

// webhooksForWriteOf returns the webhooks that the run's write of an object waits for.
func (o *orderer) webhooksForWriteOf(ref bundle.Ref) []*topology.Webhook {
	if o.written(ref) == "" {
		return nil
	}
	item := o.ByRef[ref]
	return slices.DeleteFunc(o.webhooks.Intercepting(o.AdmissionRequest(item, item.Desired)), func(webhook *topology.Webhook) bool {
		return isDeleted(o.ByRef[webhook.Configuration])
	})
}

// afterNeeds makes the wait for a webhook follow the needs that the waits for its backends do not cover.
// A write that one of those needs then closes a cycle, and so comes before the webhook is registered.
func (o *orderer) afterNeeds(wait string, webhook *topology.Webhook) {
	needs := o.needsOf(webhook)
	for _, issuer := range needs.issuers {
		if o.written(issuer.Ref) != "" {
			o.Soft(wait, o.ready(issuer.Ref), issuer.Ref.String()+", which makes what its backend mounts")
		}
	}
	for _, injector := range needs.injectors {
		o.Soft(wait, o.written(injector.Ref), injector.Ref.String()+", which may inject its CA")
	}
	for _, other := range needs.webhooks {
		o.Soft(wait, o.awaitWebhook(other), "webhook "+other.Name+", which its backend needs")
	}
}

// registerAfterNeeds registers a webhook only once the workloads that it needs are ready. One that may need the registration
// in order to turn ready is waited for until the run stalls. Any other is waited for however long its image takes to pull.
func (o *orderer) registerAfterNeeds(registration string, webhook *topology.Webhook) {
	needs := o.needsOf(webhook)
	for _, workload := range needs.workloads {
		reason := workload.Ref.String() + " is ready"
		if o.startsUnregistered(workload, webhook) {
			o.Soft(registration, o.ready(workload.Ref), reason)
			continue
		}
		barrier := o.readyUnlessStalled(workload)
		o.Soft(registration, barrier, reason)
		// A stall before the workload's certificate can be issued says nothing about the workload.
		for _, producer := range o.outsideProducers(workload) {
			o.Hard(barrier, o.written(producer), producer.String())
			for _, issuer := range o.controllersOf(producer) {
				if issuer != workload && o.startsUnregistered(issuer, webhook) {
					o.Hard(barrier, o.ready(issuer.Ref), issuer.Ref.String()+" is ready")
				}
			}
		}
	}
}

// startsUnregistered reports whether a workload that a webhook needs is sure to turn ready without the webhook's configuration.
// That holds for an issuer, and for a backend that gets its certificate from one and leaves the injection of the CA to others.
func (o *orderer) startsUnregistered(workload *topology.Workload, webhook *topology.Webhook) bool {
	if !o.answersConfiguration(workload, webhook.Configuration) {
		return slices.Contains(o.needsOf(webhook).issuers, workload)
	}
	othersInjectCA := !meta.UsableCA(webhook.CABundle) && !slices.Contains(o.TopologyAfter.Injectors(webhook), workload)
	return othersInjectCA && len(o.outsideProducers(workload)) > 0
}

func (o *orderer) answersConfiguration(workload *topology.Workload, configuration bundle.Ref) bool {
	return slices.ContainsFunc(o.TopologyAfter.Webhooks, func(webhook *topology.Webhook) bool {
		return webhook.Configuration == configuration && slices.Contains(o.TopologyAfter.Backends(webhook.Service), workload)
	})
}

// readyUnlessStalled returns a barrier that opens once a workload is ready, or once it is written and the run has stalled.
func (o *orderer) readyUnlessStalled(workload *topology.Workload) string {
	id := o.unlessStalled(o.ready(workload.Ref), workload.Ref.String()+" is ready")
	o.Hard(id, o.written(workload.Ref), "it is written")
	return id
}
