package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/internal/crd/change"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

const (
	// fenceProbes is how many answers in a row must show a fence where there may be several API servers.
	// With fenceProbeInterval, that takes five seconds.
	fenceProbes        = 20
	fenceProbeInterval = 250 * time.Millisecond
	// drainTime is how long a write that began before the fence is given to be stored. The API server gives
	// its own requests as long to turn up, when it retires the handler of a CRD that has changed.
	drainTime = time.Second
	// maxAdmissionTime bounds what admission webhooks add to drainTime. It is also a webhook's timeout by default.
	maxAdmissionTime = 10 * time.Second
	// maxWriteTime is how long the API server lets a request run, by default.
	maxWriteTime = time.Minute
)

// awaitFence waits until every API server seems to enforce a fence, and then for the writes that were under way.
func (st *step) awaitFence(ctx context.Context, item *tracked, crd *meta.CRD, sign string) error {
	needed, oneServer := fenceProbes, change.HasOneServer(ctx, st.cluster)
	if oneServer {
		needed = 1
	}
	inARow := 0
	for {
		enforced, err := st.probeFence(ctx, item, crd, sign)
		if err != nil {
			return err
		}
		if enforced {
			inARow++
		} else {
			inARow = 0
			st.reportWaiting("an API server does not enforce the write fence yet", "fence")
		}
		if inARow == needed {
			return st.drainWrites(ctx, crd, oneServer)
		}
		if err := st.pause(ctx, fenceProbeInterval); err != nil {
			return err
		}
	}
}

// probeFence reports whether the API server that answers enforces a fence. It fails if the CRD has lost the fence.
func (st *step) probeFence(ctx context.Context, item *tracked, crd *meta.CRD, sign string) (bool, error) {
	enforced, err := fetch(ctx, st, func() (bool, error) { return tableShowsFence(ctx, st.cluster, crd, sign) })
	// A server that lags may not serve the version yet.
	if err := kube.IgnoreNotServed(err); err != nil {
		return false, fmt.Errorf("confirm the write fence: %w", err)
	}
	if enforced {
		return true, nil
	}
	live, err := st.editorOf(item).Get(ctx)
	if err != nil {
		return false, err
	}
	return false, checkFenceSign(live, sign)
}

// tableShowsFence asks for a table of custom resources. A fence adds a printer column,
// and the columns come from the very handler that validates writes.
func tableShowsFence(ctx context.Context, c *kube.Cluster, crd *meta.CRD, sign string) (bool, error) {
	const unused = "dunnage-write-fence"
	request := c.Core.Discovery().RESTClient().Get().AbsPath("/apis", crd.Spec.Group, servedVersions(crd)[0]).
		Resource(crd.Spec.Names.Plural).Param("limit", "1").SetHeader("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1")
	// While a new handler fills its cache, it answers a list that has a selector with "retry in a second".
	// So only a conversion webhook, which may be down, is a reason for one.
	switch {
	case crd.Spec.Scope == apiextensionsv1.NamespaceScoped:
		request.Namespace(unused)
	case meta.ConversionWebhook(crd) != nil:
		request.Param("fieldSelector", "metadata.name="+unused)
	}
	data, err := request.Do(ctx).Raw()
	if err != nil {
		return false, err
	}
	var table metav1.Table
	if err := json.Unmarshal(data, &table); err != nil {
		return false, err
	}
	isFence := func(column metav1.TableColumnDefinition) bool { return column.Description == sign }
	return slices.ContainsFunc(table.ColumnDefinitions, isFence), nil
}

// drainWrites waits for the writes that a server accepted before it enforced the fence.
// The wait is bounded, so it does not count against the timeout.
func (st *step) drainWrites(ctx context.Context, crd *meta.CRD, oneServer bool) error {
	st.markProgress()
	resume := st.suspendTimeout(ctx)
	defer resume()
	if oneServer {
		drained, err := st.awaitWritesInFlight(ctx, crd)
		if drained || err != nil {
			return err
		}
	}
	admission := st.admissionTime(crd)
	if admission > 0 {
		st.reportWaiting("earlier writes may still be in an admission webhook", "drain")
	}
	return st.pause(ctx, drainTime+admission)
}

// awaitWritesInFlight waits for the very writes that the API server has under way now. It reports false if the server does not tell.
func (st *step) awaitWritesInFlight(ctx context.Context, crd *meta.CRD) (drained bool, _ error) {
	resource := kube.Resource(crd, "").GroupResource()
	earlier, known := st.cluster.WritesInFlight(ctx, resource)
	for deadline := time.Now().Add(maxWriteTime); known && earlier.Len() > 0 && time.Now().Before(deadline); {
		st.reportWaiting("earlier writes are still under way", "drain")
		if err := st.pause(ctx, fenceProbeInterval); err != nil {
			return false, err
		}
		var current sets.Set[string]
		current, known = st.cluster.WritesInFlight(ctx, resource)
		earlier = earlier.Intersection(current)
	}
	return known, nil
}

// admissionTime is how long webhooks can delay a write to a CRD's custom resources, whatever their selectors say.
func (st *step) admissionTime(crd *meta.CRD) time.Duration {
	var total time.Duration
	for _, live := range st.WebhookConfigurations {
		// A mutating configuration agrees in all that is read here, and an APIService has no webhooks.
		var configuration admissionv1.ValidatingWebhookConfiguration
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &configuration) // The server has validated it.
		for _, webhook := range configuration.Webhooks {
			if slices.ContainsFunc(webhook.Rules, func(rule admissionv1.RuleWithOperations) bool { return coversWrites(rule, crd) }) {
				total += time.Duration(ptr.Deref(webhook.TimeoutSeconds, 0)) * time.Second
			}
		}
	}
	return min(total, maxAdmissionTime)
}

func coversWrites(rule admissionv1.RuleWithOperations, crd *meta.CRD) bool {
	return sets.New(rule.Operations...).HasAny(admissionv1.OperationAll, admissionv1.Create, admissionv1.Update) &&
		sets.New(rule.APIGroups...).HasAny("*", crd.Spec.Group) &&
		sets.New(rule.Resources...).HasAny("*", "*/*", crd.Spec.Names.Plural, crd.Spec.Names.Plural+"/*")
}
