package migrate

import (
	"context"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
)

// admission is what judges the updates of one resource, besides its schema.
type admission struct {
	// known is set if the user may patch every object, and has read all the cluster's webhooks and admission policies.
	known    bool
	resource schema.GroupVersionResource
	matchers []topology.Matcher
}

// readAdmission returns no error: whatever cannot be read is left to dry runs.
func readAdmission(ctx context.Context, c *kube.Cluster, resource schema.GroupVersionResource) admission {
	mayPatch := kube.Prefetch(true, func() (bool, error) { return mayPatchAll(ctx, c, resource) })
	configurations := []string{
		"mutatingwebhookconfigurations", "validatingwebhookconfigurations", "mutatingadmissionpolicies", "validatingadmissionpolicies",
	}
	matchers, listErr := kube.Map(ctx, configurations, func(plural string) ([]topology.Matcher, error) { return listMatchers(ctx, c, plural) })
	allowed, err := mayPatch()
	return admission{known: allowed && err == nil && listErr == nil, resource: resource, matchers: slices.Concat(matchers...)}
}

// mayIntercept reports whether anything but the schema may refuse or change an update of an object.
// Namespace selectors, match conditions and bindings are all taken to select it.
func (a admission) mayIntercept(obj metav1.Object) bool {
	request := topology.Request{Resource: a.resource, Namespace: obj.GetNamespace(), Labels: obj.GetLabels()}
	return !a.known || slices.ContainsFunc(a.matchers, func(m topology.Matcher) bool { return m.Intercepts(request) })
}

// listMatchers reads one kind of webhook configuration or policy, through the newest version that the cluster serves.
// A cluster that serves none does not enforce that kind.
func listMatchers(ctx context.Context, c *kube.Cluster, plural string) (matchers []topology.Matcher, _ error) {
	for _, version := range []string{"v1", "v1beta1", "v1alpha1"} {
		resource := schema.GroupVersionResource{Group: meta.Admission, Version: version, Resource: plural}
		err := c.Each(ctx, resource, "", func(object *unstructured.Unstructured) error {
			if topology.IsPolicy(bundle.Object{Unstructured: object}.Ref()) {
				matchers = append(matchers, topology.PolicyOf(object).Matcher)
			}
			for _, webhook := range topology.WebhooksOf(object) {
				matchers = append(matchers, webhook.Matcher)
			}
			return nil
		})
		if !kube.NotServed(err) {
			return matchers, err
		}
	}
	return nil, nil
}

// mayPatchAll reports whether the user's permission to patch a resource is limited to no namespace and no names.
func mayPatchAll(ctx context.Context, c *kube.Cluster, resource schema.GroupVersionResource) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Verb: "patch", Group: resource.Group, Resource: resource.Resource}
	return kube.Fetch(ctx, func() (bool, error) {
		answer, err := c.Core.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		return err == nil && answer.Status.Allowed, err
	})
}
