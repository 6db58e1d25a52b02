package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// propagationTime is how long the server and the network get to learn of a new webhook, CA or endpoint.
// Nothing shows when they have, and until then a request may slip past the webhook.
const propagationTime = time.Second

// awaitWebhook waits until an admission webhook can be called. After the grace period it gives up on one that has
// failurePolicy: Ignore, and on one that is not the bundle's: the write itself then tells whether the webhook was needed.
func (st *step) awaitWebhook(ctx context.Context, job model.AwaitWebhook) error {
	webhook := job.Webhook
	waitCtx := ctx
	if webhook.FailsOpen || job.Item == nil {
		var cancel context.CancelFunc
		waitCtx, cancel = context.WithTimeout(ctx, st.grace())
		defer cancel()
	}
	waitedForEndpoint, err := st.awaitEndpoint(waitCtx, webhook.Service)
	waitedForCA := false
	needsInjectedCA := job.Item != nil && webhook.Service != (bundle.Ref{}) && !meta.UsableCA(webhook.CABundle)
	if err == nil && needsInjectedCA {
		waitedForCA, err = st.awaitInjectedCA(waitCtx, st.objectOf(job.Item), webhook.Name)
	}
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		if webhook.FailsOpen {
			st.note(webhookSkipped(webhook))
		}
		return nil
	}
	if err != nil {
		return err
	}
	changedAt := st.lastChangeToPropagate(webhook)
	waited := waitedForEndpoint || waitedForCA
	if waited && webhook.FailsOpen {
		changedAt = time.Now()
	}
	st.freeSlot()
	return kube.Sleep(ctx, propagationTime-time.Since(changedAt))
}

// lastChangeToPropagate returns when the last of the prerequisites finished that the server must know of before a write.
// If a webhook fails closed, a write that cannot reach it is retried. So only its registration has to propagate.
func (st *step) lastChangeToPropagate(webhook *topology.Webhook) (last time.Time) {
	for _, edge := range st.After {
		prerequisite := st.steps[edge.Step]
		mustPropagate := webhook.FailsOpen || prerequisite.Ref == webhook.Configuration
		if mustPropagate && prerequisite.finishedAt.After(last) {
			last = prerequisite.finishedAt
		}
	}
	return last
}

func webhookSkipped(webhook *topology.Webhook) plan.Finding {
	return plan.Finding{
		Severity: plan.Warning,
		Code:     code.WebhookSkipped,
		Ref:      webhook.Configuration,
		Summary:  fmt.Sprintf("webhook %s cannot be called, and its failure policy lets objects pass without it", webhook.Name),
		Hint:     "Repair the webhook; the objects pass through it at their next change",
	}
}

// awaitInjectedCA waits until the named webhook of a configuration has a CA bundle.
func (st *step) awaitInjectedCA(ctx context.Context, configuration *tracked, name string) (waited bool, _ error) {
	hasCA := func(webhook *topology.Webhook) bool { return webhook.Name == name && meta.UsableCA(webhook.CABundle) }
	err := st.watchUntil(ctx, st.watchTargetOf(configuration), func(live *unstructured.Unstructured) (bool, error) {
		if live != nil && slices.ContainsFunc(topology.WebhooksOf(live), hasCA) {
			return true, nil
		}
		waited = true
		st.reportNoCA()
		return false, nil
	})
	return waited, err
}

func (st *step) reportNoCA() { st.reportWaiting("no controller has injected its CA bundle yet", "ca") }

// awaitEndpoint waits until a Service has a ready endpoint. It returns at once where that cannot be told: a webhook
// with a URL has no Service, an ExternalName Service has no endpoints, and the user may lack the permission to look.
func (st *step) awaitEndpoint(ctx context.Context, service bundle.Ref) (waited bool, _ error) {
	if service == (bundle.Ref{}) {
		return false, nil
	}
	st.freeSlot()
	selection := kube.Selection{
		Resource:  discoveryv1.SchemeGroupVersion.WithResource("endpointslices"),
		Namespace: service.Namespace,
		Labels:    discoveryv1.LabelServiceName + "=" + service.Name,
	}
	err := st.watchAllUntil(ctx, selection, func(endpointSlices []*unstructured.Unstructured) (bool, error) {
		if slices.ContainsFunc(endpointSlices, hasReadyEndpoint) {
			return true, nil
		}
		if !waited && !st.expectsEndpoints(ctx, service) {
			return true, nil
		}
		waited = true
		st.reportWaiting(service.String()+" has no ready endpoint yet", "endpoints")
		return false, nil
	})
	if apierrors.IsForbidden(err) {
		return waited, nil
	}
	return waited, err
}

// expectsEndpoints is false for a Service that has no selector, or that cannot be read. One that does not exist yet may get some.
func (st *step) expectsEndpoints(ctx context.Context, service bundle.Ref) bool {
	live, err := st.cluster.Get(ctx, meta.Core("services"), service.Namespace, service.Name)
	if live == nil {
		return err == nil
	}
	_, hasSelector, _ := unstructured.NestedMap(live.Object, "spec", "selector")
	return hasSelector
}

func hasReadyEndpoint(object *unstructured.Unstructured) bool {
	var slice discoveryv1.EndpointSlice
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &slice) // The server has validated it.
	return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) })
}

// awaitConversionWebhook waits until a CRD's conversion webhook has an endpoint and a CA bundle, as far as the user may look.
func (st *step) awaitConversionWebhook(ctx context.Context, job model.AwaitConversionWebhook) error {
	if _, err := st.awaitEndpoint(ctx, job.Service); err != nil {
		return err
	}
	target := watchTarget{Selection: kube.Selection{Resource: meta.CRDs(), Fields: "metadata.name=" + job.CRD}, name: job.CRD}
	err := st.watchUntil(ctx, target, func(live *unstructured.Unstructured) (bool, error) {
		if live == nil {
			return false, errors.New("its CRD was deleted while this run was under way")
		}
		crd, err := crdschema.Parse(live)
		if err != nil {
			return false, err
		}
		if webhook := meta.ConversionWebhook(crd); webhook == nil || meta.UsableCA(webhook.CABundle) {
			return true, nil
		}
		st.reportNoCA()
		return false, nil
	})
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
