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

// settling is how long the server and the network get to learn of a new webhook,
// CA or endpoint. Nothing shows when they have, and until then a request may slip past.
const settling = time.Second

// awaitWebhook waits until a webhook can be called. It gives up on one that may
// be skipped, and on another's: the write itself then tells whether it was needed.
func (st *step) awaitWebhook(ctx context.Context, job model.AwaitWebhook) error {
	webhook := job.Webhook
	var since time.Time
	for _, edge := range st.After {
		// A call that fails closed is tried again, so only its registration has to settle.
		if before := st.steps[edge.Step]; (webhook.Lenient || before.Ref == webhook.Configuration) && before.ended.After(since) {
			since = before.ended
		}
	}
	limited, cancel := ctx, func() {}
	if webhook.Lenient || job.Item == nil {
		limited, cancel = context.WithTimeout(ctx, st.patience())
	}
	defer cancel()

	waited, err := st.awaitEndpoints(limited, webhook.Service)
	if err == nil && job.Item != nil && webhook.Service != (bundle.Ref{}) && !meta.UsableCA(webhook.CABundle) {
		err = st.until(limited, st.targetOf(st.objectOf(job.Item)), func(object *unstructured.Unstructured) (bool, error) {
			ok := object != nil && slices.ContainsFunc(topology.WebhooksOf(object), func(w *topology.Webhook) bool { return w.Name == webhook.Name && meta.UsableCA(w.CABundle) })
			if !ok {
				waited = true
				st.waiting("a controller to inject its CA", "ca")
			}
			return ok, nil
		})
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		if webhook.Lenient {
			st.note(plan.Finding{Severity: plan.Warning, Code: code.WebhookSkipped, Ref: webhook.Configuration,
				Summary: fmt.Sprintf("webhook %s cannot be called, and its failure policy lets objects pass without it", webhook.Name),
				Hint:    "Repair the webhook; the objects pass through it at their next change"})
		}
		return nil
	case err != nil:
		return err
	case waited && webhook.Lenient:
		since = time.Now()
	}
	st.release()
	return kube.Sleep(ctx, settling-time.Since(since))
}

// awaitEndpoints waits until a Service has a ready endpoint, where that can be
// told: an ExternalName Service has none, and the user may not be allowed to look.
func (st *step) awaitEndpoints(ctx context.Context, service bundle.Ref) (waited bool, err error) {
	if service == (bundle.Ref{}) {
		return false, nil
	}
	st.release()
	selection := kube.Selection{Resource: discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), Namespace: service.Namespace,
		Labels: discoveryv1.LabelServiceName + "=" + service.Name}
	err = st.untilAll(ctx, selection, func(objects []*unstructured.Unstructured) (bool, error) {
		if slices.ContainsFunc(objects, hasReadyEndpoint) {
			return true, nil
		}
		if !waited {
			live, err := st.c.Get(ctx, meta.Core("services"), service.Namespace, service.Name)
			if _, selects, _ := unstructured.NestedMap(orEmpty(live).Object, "spec", "selector"); err != nil || live != nil && !selects {
				return true, nil //nolint:nilerr // It cannot be told.
			}
		}
		waited = true
		st.waiting("a ready endpoint of "+service.String(), "endpoints")
		return false, nil
	})
	if apierrors.IsForbidden(err) {
		err = nil
	}
	return waited, err
}

func hasReadyEndpoint(object *unstructured.Unstructured) bool {
	var slice discoveryv1.EndpointSlice
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &slice) // The server wrote it.
	return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) })
}

// awaitConverter waits until a CRD's conversion webhook has an endpoint and a CA.
func (st *step) awaitConverter(ctx context.Context, job model.AwaitConversionWebhook) error {
	if _, err := st.awaitEndpoints(ctx, job.Service); err != nil {
		return err
	}
	t := target{Selection: kube.Selection{Resource: meta.CRDs(), Fields: "metadata.name=" + job.CRD}, name: job.CRD}
	err := st.until(ctx, t, func(object *unstructured.Unstructured) (bool, error) {
		if object == nil {
			return false, errors.New("its CRD was deleted while this run was under way")
		}
		crd, err := crdschema.Parse(object)
		if converter := meta.Converter(crd); err != nil || converter == nil || meta.UsableCA(converter.CABundle) {
			return true, err
		}
		st.waiting("a controller to inject its CA", "ca")
		return false, nil
	})
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
