// Package exemption lets one user's writes of Dunnage's own Secrets and Leases past an admission webhook,
// by a match condition. For every other request the webhook stays as it is.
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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

const (
	// Manager is the field manager of an exemption. It writes by update: an apply would make
	// it a field manager of the whole webhook, which a bundle could then not remove.
	Manager    = "dunnage-exempt"
	namePrefix = "dunnage.dev/exempt-"
	// expression is false for a request that skips the webhook. The names and the type are those of docs/formats.md.
	// A deletion has only an old object. Each field is tested with has(), since an error would fail the request.
	expression = `!(has(request.userInfo.username) && request.userInfo.username == %[1]s && has(request.name) && ` +
		`(request.resource.resource == "leases" ? request.name == %[2]s && request.namespace == %[3]s : ` +
		`request.resource.resource == "secrets" && request.name.startsWith("dunnage.") && request.name.contains(%[4]s) && ` +
		`[object, oldObject].all(o, o == null || has(o.type) && o.type.startsWith("dunnage.dev/"))))`
)

// Add exempts the caller's writes of a release's record, lock and backups from a webhook of that release.
// It reports whether it has changed anything.
func Add(ctx context.Context, c *kube.Cluster, release plan.Release, configuration bundle.Ref, webhook string) (bool, error) {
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
	return edit(ctx, c, configuration, func(live metav1.Object, name string, conditions []any) []any {
		labelledFor, _ := meta.ReleaseOf(live)
		exempt := slices.ContainsFunc(conditions, func(other any) bool { return nameOf(other) == condition.Name })
		if exempt || name != webhook || labelledFor != release {
			return conditions
		}
		return append(conditions, map[string]any{"name": condition.Name, "expression": condition.Expression})
	})
}

// Remove takes every user's exemption off the webhooks of a configuration.
func Remove(ctx context.Context, c *kube.Cluster, configuration bundle.Ref) error {
	_, err := edit(ctx, c, configuration, func(_ metav1.Object, _ string, conditions []any) []any {
		return slices.DeleteFunc(conditions, func(condition any) bool { return strings.HasPrefix(nameOf(condition), namePrefix) })
	})
	return err
}

// conditionsChange returns the match conditions that one webhook of a live configuration should have. It either adds some or removes some.
type conditionsChange func(live metav1.Object, webhook string, conditions []any) []any

// edit changes the match conditions of a configuration's webhooks, and does nothing if the configuration has gone.
// It works on the untyped object, so that a field which is newer than this program stays.
func edit(ctx context.Context, c *kube.Cluster, configuration bundle.Ref, change conditionsChange) (changed bool, _ error) {
	resource := schema.GroupVersionResource{Group: meta.Admission, Version: "v1", Resource: strings.ToLower(configuration.Kind) + "s"}
	err := kube.RetryOnConflict(ctx, func() error {
		changed = false
		live, err := c.Get(ctx, resource, "", configuration.Name)
		if live == nil {
			return err
		}
		webhooks, _ := live.Object["webhooks"].([]any)
		for _, item := range webhooks {
			webhook, _ := item.(map[string]any)
			before, _, _ := unstructured.NestedSlice(webhook, "matchConditions")
			if after := change(live, nameOf(webhook), slices.Clone(before)); len(after) != len(before) {
				webhook["matchConditions"] = after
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

// nameOf returns the name of an untyped webhook or match condition.
func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}
