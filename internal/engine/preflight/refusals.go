package preflight

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// judge says what a refused dry run means for the real write. isUpdate is false if the dry run was that of a new object.
func (v *validator) judge(ctx context.Context, w write, err error, isUpdate bool) (model.Verdict, error) {
	problems := problemsOf(err)
	switch {
	case ctx.Err() != nil:
		return model.Verdict{}, context.Cause(ctx)
	case kube.ForbiddenByRBAC(err):
		if v.Preview { // In a real run, the check of permissions reports this.
			v.note(v.unchecked, "you may not make a dry run of them, so only their schema is checked", w.Item, "")
		}
		return v.checkLocally(ctx, w, nil)
	case kube.WebhookDown(err):
		v.note(v.unchecked, "a webhook does not answer yet, so only their schema is checked", w.Item, w.describe(err))
		return v.checkLocally(ctx, w, nil)
	case kube.StaleManagedFields(err):
		summary := "its managedFields name a version that its CRD no longer has, so the server takes no apply: " + w.describe(err)
		hint := `Clear them, which changes no value: kubectl patch --type merge -p '{"metadata":{"managedFields":[{}]}}'`
		return w.refused(code.Unreadable, summary, hint), nil
	case kube.Transient(err):
		return model.Verdict{}, fmt.Errorf("check %s: %s", w.Ref, w.describe(err))
	case kube.ExceedsQuota(err) && w.Meta != nil && !isUpdate && w.Action != plan.Update:
		// A quota counts the dry run of a hook beside the object that the hook replaces.
		v.note(v.unchecked, "a quota has no room for them beside the objects that they replace", w.Item, w.describe(err))
		return v.checkLocally(ctx, w, nil)
	case kube.AlreadyAllocated(err) && len(problems) > 0:
		return v.invalid(w, problems), nil // Recreating the Service would not free what another one has.
	case len(problems) == 0:
		return v.judgeWholeObject(ctx, w, err)
	case isUpdate && apierrors.IsInvalid(err) && !meta.IsCRD(w.Ref):
		return v.judgeInvalidUpdate(ctx, w, problems), nil
	}
	return v.invalid(w, problems), nil
}

// judgeWholeObject judges a refusal that names none of the object's fields, as that of a webhook or a quota does.
func (v *validator) judgeWholeObject(ctx context.Context, w write, err error) (model.Verdict, error) {
	if v.mayPassLater(w, err) {
		v.note(v.unchecked, "the server refuses them now, for a cause that this run changes first", w.Item, w.describe(err))
		return v.checkLocally(ctx, w, nil)
	}
	malformed := apierrors.IsBadRequest(err) || apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err)
	if malformed && !kube.Denied(err) {
		return w.refused(code.InvalidObject, w.describe(err), "Correct the object"), nil
	}
	verdict := w.refused(code.Denied, w.describe(err), "Change the object, or the policy that refuses it")
	// A value that is denied in a new object too is forbidden, and not one that merely cannot be reverted.
	if named := deniedFields(err); len(named) > 0 && w.Live != nil && !kube.Denied(v.tryCreate(ctx, w.Item, w.desired.Unstructured)) {
		verdict.RefusedFields = named
	}
	return verdict, nil
}

// judgeInvalidUpdate tells three causes apart: the desired object is invalid in itself, it switches
// a union (such as a Deployment's strategy, whose old member the API server has defaulted), or it changes an immutable field.
func (v *validator) judgeInvalidUpdate(ctx context.Context, w write, problems []problem) model.Verdict {
	// A new Service is refused for the address or port that the live one has, which does not make it invalid.
	createErr := v.tryCreate(ctx, w.Item, w.desired.Unstructured)
	if ofNew := problemsOf(createErr); len(ofNew) > 0 && !kube.AlreadyAllocated(createErr) {
		return v.invalid(w, ofNew)
	}
	refused := fieldsOf(problems)
	if switched := fields.SwitchUnions(w.Live, w.body, refused); switched != nil {
		if result, err := v.tryUpdate(ctx, w.Item, switched); err == nil {
			return model.Verdict{Exact: true, Unions: refused, Changes: fields.Diff(w.Live, fields.Predict(result, w.body))}
		}
	}
	return w.immutable(problems)
}

// mayPassLater reports whether a refusal is only that of a dry run, comes from a webhook or a policy
// that the run changes, or names an object that the run writes, such as a Pod's ServiceAccount.
func (v *validator) mayPassLater(w write, err error) bool {
	fromChangingWebhook := slices.ContainsFunc(w.webhooks, func(webhook *topology.Webhook) bool {
		return v.WebhookMayChange(webhook) && kube.NamesWebhook(err, webhook.Name)
	})
	if fromChangingWebhook || v.deniedByChangingAdmission(w, err) || kube.DryRunUnsupported(err) {
		return true
	}
	names := kube.MentionedNames(err)
	// The message begins with the object's own name. Only a second mention can mean another object of that name.
	if i := slices.Index(names, w.Ref.Name); i >= 0 {
		names = slices.Delete(names, i, i+1)
	}
	return slices.ContainsFunc(names, func(name string) bool {
		return slices.ContainsFunc(v.named[name], func(other *model.Item) bool {
			inReach := other.Ref.Namespace == "" || w.Ref.Namespace == "" || other.Ref.Namespace == w.Ref.Namespace
			return other != w.Item && inReach && !meta.IsNamespace(other.Ref)
		})
	})
}
