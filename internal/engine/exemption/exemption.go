// Package exemption lets one user's writes of Dunnage's own Secrets and Leases past an admission webhook or a
// validating admission policy, by a match condition. For every other request the webhook or policy stays as it is.
package exemption

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

const (
	// Manager is the field manager of an exemption. It writes by update: an apply would make
	// it a field manager of the whole webhook, which a bundle could then not remove.
	Manager    = "dunnage-exempt"
	namePrefix = "dunnage.dev/exempt-"
	// expression is false for a request that skips the webhook or policy. The names and the type are those of docs/reference/formats.md.
	// A deletion has only an old object. Each field is tested with has(), since an error would fail the request.
	expression = `!(has(request.userInfo.username) && request.userInfo.username == %[1]s && has(request.name) && ` +
		`(request.resource.resource == "leases" ? request.name == %[2]s && request.namespace == %[3]s : ` +
		`request.resource.resource == "secrets" && request.name.startsWith("dunnage.") && request.name.contains(%[4]s) && ` +
		`[object, oldObject].all(o, o == null || has(o.type) && o.type.startsWith("dunnage.dev/"))))`
	// crdLockExpression is false for an update of a CRD that locks or unlocks it, and changes nothing else.
	crdLockExpression = `!(has(request.userInfo.username) && request.userInfo.username == %[1]s && ` +
		`request.resource.resource == "customresourcedefinitions" && request.operation == "UPDATE" && ` +
		`object.metadata.?annotations[?%[2]s] != oldObject.metadata.?annotations[?%[2]s] && object.spec == oldObject.spec && ` +
		`["labels", "finalizers", "ownerReferences"].all(f, object.metadata[?f] == oldObject.metadata[?f]) && ` +
		`[object, oldObject].all(o, !has(o.metadata.annotations) || o.metadata.annotations.all(key, key == %[2]s || ` +
		`object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])))`
)

// Add exempts the caller's writes of a release's record, lock and backups from a webhook or a policy of that release.
// It reports whether it has changed anything.
func Add(ctx context.Context, c *kube.Cluster, release plan.Release, from model.Admitter) (bool, error) {
	review, err := kube.Fetch(ctx, func() (*authenticationv1.SelfSubjectReview, error) {
		return c.Core.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	})
	if err != nil {
		return false, fmt.Errorf("ask the server for your user name: %w", err)
	}
	user := review.Status.UserInfo.Username
	condition := admissionv1.MatchCondition{
		Name: fmt.Sprintf("%s%.4x", namePrefix, sha256.Sum256([]byte(user))),
		Expression: fmt.Sprintf(expression,
			strconv.Quote(user), strconv.Quote("dunnage.lock."+release.Name), strconv.Quote(release.Namespace), strconv.Quote("."+release.Name)),
	}
	condition.Expression += " && " + fmt.Sprintf(crdLockExpression, strconv.Quote(user), strconv.Quote(meta.LockKey))
	return edit(ctx, c, from.Object, func(live metav1.Object, name string, conditions []any) []any {
		labelledFor, _ := meta.ReleaseOf(live)
		exempt := slices.ContainsFunc(conditions, func(other any) bool { return nameOf(other) == condition.Name })
		if exempt || name != from.Name || labelledFor != release {
			return conditions
		}
		return append(conditions, map[string]any{"name": condition.Name, "expression": condition.Expression})
	})
}

// Remove takes every user's exemption off a policy, or off the webhooks of a configuration.
func Remove(ctx context.Context, c *kube.Cluster, object bundle.Ref) error {
	_, err := edit(ctx, c, object, func(_ metav1.Object, _ string, conditions []any) []any {
		return slices.DeleteFunc(conditions, func(condition any) bool { return strings.HasPrefix(nameOf(condition), namePrefix) })
	})
	return err
}

// conditionsChange returns the match conditions that the policy or webhook of a name should have. It either adds some or removes some.
type conditionsChange func(live metav1.Object, name string, conditions []any) []any

// edit changes the match conditions of a policy, or of a configuration's webhooks. It does nothing if the object has gone.
// It works on the untyped object, so that a field which is newer than this program stays.
func edit(ctx context.Context, c *kube.Cluster, object bundle.Ref, change conditionsChange) (changed bool, _ error) {
	resource, _ := apimeta.UnsafeGuessKindToResource(object.GroupKind().WithVersion("v1"))
	err := kube.RetryOnConflict(ctx, func() error {
		changed = false
		live, err := c.Get(ctx, resource, "", object.Name)
		if live == nil {
			return err
		}
		for name, holder := range conditionHolders(live) {
			before, _, _ := unstructured.NestedSlice(holder, "matchConditions")
			if after := change(live, name, slices.Clone(before)); len(after) != len(before) {
				holder["matchConditions"] = after
				changed = true
			}
		}
		if !changed {
			return nil
		}
		return kube.Retry(ctx, func() error {
			_, err := c.Replace(ctx, resource, live, kube.Write{Manager: Manager})
			return err
		})
	})
	return changed && err == nil, err
}

// conditionHolders returns the parts of an object that can have match conditions, by name: a policy's spec, or each webhook.
func conditionHolders(live *unstructured.Unstructured) map[string]map[string]any {
	holders := map[string]map[string]any{}
	if spec, isPolicy := live.Object["spec"].(map[string]any); isPolicy {
		holders[live.GetName()] = spec
	}
	webhooks, _ := live.Object["webhooks"].([]any)
	for _, item := range webhooks {
		holders[nameOf(item)], _ = item.(map[string]any)
	}
	return holders
}

// nameOf returns the name of an untyped webhook or match condition.
func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}
