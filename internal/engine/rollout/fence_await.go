package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/internal/crd/fence"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

const (
	// fenceLooks is how many answers in a row must show a fence where there may be several API servers: five seconds' worth.
	fenceLooks     = 20
	fenceLookEvery = 250 * time.Millisecond
	// drainTime is how long a write that began before the fence is given to be stored. The API server gives its own
	// requests as long to turn up, when it retires the handler of a CRD that has changed.
	drainTime = time.Second
	// maxAdmissionTime bounds what admission webhooks add to that. It is also a webhook's timeout by default.
	maxAdmissionTime = 10 * time.Second
)

// awaitFence waits until every API server seems to validate with a fence, and then for the writes that were under way.
func (st *step) awaitFence(ctx context.Context, item *tracked, crd *meta.CRD, sign string) error {
	needed := fenceLooks
	if hasOneServer(ctx, st.c) {
		needed = 1
	}
	for seen := 0; seen < needed; {
		var shown bool
		err := st.persist(ctx, nil, func() (err error) {
			shown, err = showsFence(ctx, st.c, crd, sign)
			return err
		})
		// A server that lags may not serve the version yet.
		if err != nil && !kube.Unserved(err) {
			return fmt.Errorf("confirm the write fence: %w", err)
		}
		if shown {
			seen++
		} else {
			seen = 0
			if err := st.checkFenceStands(ctx, item, sign); err != nil {
				return err
			}
			st.waiting("an API server to take up the write fence", "fence")
		}
		if seen < needed {
			if err := st.pause(ctx, fenceLookEvery); err != nil {
				return err
			}
		}
	}
	return st.drain(ctx, crd)
}

// drain waits for the writes that a server took on before the fence. The wait has an end of its own, so it does not count
// against the timeout.
func (st *step) drain(ctx context.Context, crd *meta.CRD) error {
	draining, done := context.WithCancel(ctx)
	defer done()
	st.advance()
	go st.keepAlive(draining)
	admission := st.admissionTime(crd)
	if admission > 0 {
		st.waiting("writes that may still be in an admission webhook", "drain")
	}
	return st.pause(ctx, drainTime+admission)
}

func (st *step) checkFenceStands(ctx context.Context, item *tracked, sign string) error {
	live, err := st.get(ctx, item)
	if err == nil && fence.SignOf(live) != sign {
		return errFenceLifted
	}
	return err
}

// showsFence asks for an empty table of custom resources. Its columns come from the very handler that validates writes.
func showsFence(ctx context.Context, c *kube.Cluster, crd *meta.CRD, sign string) (bool, error) {
	location := path.Join("/apis", crd.Spec.Group, servedVersions(crd)[0])
	if crd.Spec.Scope == apiextensionsv1.NamespaceScoped {
		location = path.Join(location, "namespaces", metav1.NamespaceDefault)
	}
	data, err := c.Core.Discovery().RESTClient().Get().AbsPath(location, crd.Spec.Names.Plural).
		Param("fieldSelector", "metadata.name=dunnage-write-fence").
		SetHeader("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1").Do(ctx).Raw()
	if err != nil {
		return false, err
	}
	var table metav1.Table
	if err := json.Unmarshal(data, &table); err != nil {
		return false, err
	}
	return slices.ContainsFunc(table.ColumnDefinitions, func(c metav1.TableColumnDefinition) bool { return c.Description == sign }), nil
}

// hasOneServer reports whether there is known to be one API server. Each keeps a Lease.
func hasOneServer(ctx context.Context, c *kube.Cluster) bool {
	servers := 0
	leases := kube.Selection{Namespace: metav1.NamespaceSystem, Labels: "apiserver.kubernetes.io/identity=kube-apiserver"}
	leases.Resource = coordinationv1.SchemeGroupVersion.WithResource("leases")
	err := c.List(ctx, leases, func(*unstructured.Unstructured) error { servers++; return nil })
	return err == nil && servers == 1
}

// admissionTime is how long webhooks can hold up a write to a CRD's custom resources, whatever their selectors say.
func (st *step) admissionTime(crd *meta.CRD) time.Duration {
	var total time.Duration
	for _, caller := range st.WebhookConfigurations {
		// A mutating configuration agrees in all that is read here, and an APIService has no webhooks.
		var configuration admissionv1.ValidatingWebhookConfiguration
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(caller.Object, &configuration) // The server has validated it.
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

// lacksRatcheting reports whether the server is older than Kubernetes 1.30.
func lacksRatcheting(ctx context.Context, c *kube.Cluster) (bool, error) {
	data, err := c.Core.Discovery().RESTClient().Get().AbsPath("/version").Do(ctx).Raw()
	if err != nil {
		return false, err
	}
	var info version.Info
	if err := json.Unmarshal(data, &info); err != nil {
		return false, fmt.Errorf("read the server's version: %w", err)
	}
	have, _ := utilversion.ParseGeneric(info.GitVersion) // A version that cannot be read is taken for a recent one.
	return have != nil && have.Major() == 1 && have.Minor() < 30, nil
}
