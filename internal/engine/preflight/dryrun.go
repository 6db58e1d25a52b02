package preflight

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

func dryRun() kube.Write { return kube.Write{Manager: meta.Manager, DryRun: true} }

func (k *validator) validate(ctx context.Context, item *model.Item) (v model.Verdict, err error) {
	if item.KindPending {
		k.note(k.unchecked, "their kind is not registered yet, so nothing can check them", item, "")
		return v, nil
	}
	if !item.IsHook() {
		return k.validateForm(ctx, item, item.Desired, item.Body)
	}
	for _, form := range k.HookForms(item) {
		one, err := k.validateForm(ctx, item, form, form.Unstructured)
		if v.Findings = append(v.Findings, one.Findings...); err != nil {
			return v, err
		}
	}
	return v, nil
}

// form is one write to check.
type form struct {
	*model.Item
	want *model.DesiredObject
	body *unstructured.Unstructured
	// webhooks are those that will intercept it.
	webhooks []*topology.Webhook
	// hide takes secrets out of what the server says of it.
	hide func(message string) string
}

func (k *validator) validateForm(ctx context.Context, item *model.Item, want *model.DesiredObject, body *unstructured.Unstructured) (model.Verdict, error) {
	f := form{Item: item, want: want, body: body, webhooks: k.chain.Intercepting(k.AdmissionRequest(item, want))}
	f.hide = func(message string) string {
		return k.Redactor().Text(redact.About(body, item.Live).Unless(k.ShowSecrets).Text(message))
	}
	if !k.serverCanJudge(item) {
		return k.locally(ctx, f, f.webhooks)
	}
	ctx = kube.WithWarnings(ctx, func(text string) { k.note(k.warnings, f.hide(text), item, "") })

	// What replaces an object, or reaches its form by stages, is judged as a new one.
	asNew := item.Meta != nil && (item.Action == plan.Create || item.Action == plan.RunHook || item.Upgrade != nil && len(item.Upgrade.Stages) > 0)
	var result *unstructured.Unstructured
	var err error
	if asNew {
		err = k.asNew(ctx, item, want.Unstructured)
	} else {
		result, err = kube.Fetch(ctx, func() (*unstructured.Unstructured, error) { return k.c.Apply(ctx, item.Resource(), body, dryRun()) })
	}
	if err != nil {
		return k.judge(ctx, f, err, !asNew && item.Live != nil)
	}
	k.noteUnasked(f, slices.DeleteFunc(slices.Clone(f.webhooks), func(w *topology.Webhook) bool { return !k.WebhookMayChange(w) }))
	if result == nil || item.Live == nil || meta.IsCRD(item.Ref) || item.Live.GetAPIVersion() != result.GetAPIVersion() {
		return model.Verdict{}, nil
	}
	v := model.Verdict{Exact: true, Changes: k.changes(ctx, item, body, result)}
	if body.Object["status"] != nil && !reflect.DeepEqual(item.Live.Object["status"], result.Object["status"]) {
		v.Changes = append(v.Changes, fields.Change{Field: "status"})
	}
	if _, takes := fields.Gather(item.Live, true); takes && item.Action == plan.Adopt && !meta.Is(item.Ref, "batch", "Job") {
		return k.adoption(ctx, f, v)
	}
	// Who owns a field is worth a write only when the bundle has changed.
	v.MovesOwnership = fields.Hash(result, false) != fields.Hash(item.Live, false) || fields.Patched(item.Live)
	applied := item.Entry != nil && item.Entry.Content.Digest == f.want.Digest && !fields.Patched(item.Live)
	v.NoOp = item.Action == plan.Update && len(v.Changes) == 0 && (!v.MovesOwnership || applied)
	return v, nil
}

// serverCanJudge reports whether a dry run now would meet the namespace and the CRD that the real write will.
func (k *validator) serverCanJudge(item *model.Item) bool {
	_, expectedCRD := k.Expected.CRDs[item.Ref.GroupKind()]
	kindChanges := expectedCRD || k.ProviderOf(item).MayChange()
	return !k.lacksNamespace(item) && !kindChanges && item.ReadErr == nil && item.Kind.Serves(item.Version)
}

func (k *validator) lacksNamespace(item *model.Item) bool {
	namespace, read := k.Namespaces[item.Ref.Namespace]
	return read && namespace == nil
}

// adoption finds what else changes once the old installer's fields are the release's: those
// that the bundle lacks go. No apply can show that beforehand, but an update can.
func (k *validator) adoption(ctx context.Context, f form, v model.Verdict) (model.Verdict, error) {
	predicted := fields.Predict(fields.Gathered(f.Live, true), f.body)
	predicted.SetManagedFields(nil)
	result, err := k.asUpdate(ctx, f.Item, predicted)
	switch problems := problemsOf(err); {
	case err == nil:
		v.Changes = fields.Diff(f.Live, result)
	case len(problems) > 0:
		return model.Verdict{Immutable: f.lines(problems)}, nil
	default:
		v.Exact = false
	}
	return v, nil
}

// changes leaves out what someone else has written between the read and the dry run. It repeats
// each in turn until both have met the same object. If they never do, the first two will do.
func (k *validator) changes(ctx context.Context, item *model.Item, body, result *unstructured.Unstructured) []fields.Change {
	const turns = 8
	live, changes := item.Live, fields.Diff(item.Live, result)
	if len(changes) == 0 || live.GetResourceVersion() == result.GetResourceVersion() {
		return changes
	}
	for turn := range turns {
		var err error
		if turn%2 == 0 {
			live, err = k.c.Get(ctx, item.Resource(), item.Ref.Namespace, item.Ref.Name)
		} else {
			result, err = k.c.Apply(ctx, item.Resource(), body, dryRun())
		}
		if err != nil || live == nil {
			break
		}
		if live.GetResourceVersion() == result.GetResourceVersion() {
			return fields.Diff(live, result)
		}
	}
	return changes
}

// asUpdate asks what an update would make of an object, whoever has written it since it was read.
func (k *validator) asUpdate(ctx context.Context, item *model.Item, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	result, conflict := k.c.Replace(ctx, item.Resource(), object, dryRun())
	if !apierrors.IsConflict(conflict) {
		return result, conflict
	}
	object.SetResourceVersion("")
	result, err := k.c.Replace(ctx, item.Resource(), object, dryRun())
	if !slices.ContainsFunc(problemsOf(err), func(p problem) bool { return p.Field == "metadata.resourceVersion" }) {
		return result, err
	}
	// Some kinds take no update that names no version.
	now, err := k.c.Get(ctx, item.Resource(), item.Ref.Namespace, item.Ref.Name)
	if err != nil || now == nil {
		return nil, conflict
	}
	object.SetResourceVersion(now.GetResourceVersion())
	return k.c.Replace(ctx, item.Resource(), object, dryRun())
}

// asNew asks whether an object could be created. The server validates before it looks for the name.
func (k *validator) asNew(ctx context.Context, item *model.Item, object *unstructured.Unstructured) error {
	err := kube.Retry(ctx, func() error {
		_, err := k.c.Create(ctx, item.Resource(), object, dryRun())
		return err
	})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// judge says what a refused dry run means for the real one.
func (k *validator) judge(ctx context.Context, f form, err error, updates bool) (model.Verdict, error) {
	problems := problemsOf(err)
	switch {
	case ctx.Err() != nil:
		return model.Verdict{}, context.Cause(ctx)
	case kube.Unauthorised(err):
		if k.Preview { // Otherwise the check of rights names it.
			k.note(k.unchecked, "you may not make a dry run of them, so only their schema is checked", f.Item, "")
		}
		return k.locally(ctx, f, nil)
	case kube.WebhookDown(err):
		k.note(k.unchecked, "a webhook does not answer yet, so only their schema is checked", f.Item, f.scrub(err))
		return k.locally(ctx, f, nil)
	case kube.StaleOwners(err):
		return f.refused(code.Unreadable, "its managedFields name a version that its CRD no longer has, so the server takes no apply: "+f.scrub(err),
			`Clear them, which changes no value: kubectl patch --type merge -p '{"metadata":{"managedFields":[{}]}}'`), nil
	case kube.Transient(err):
		return model.Verdict{}, fmt.Errorf("check %s: %s", f.Ref, f.scrub(err))
	case len(problems) == 0 && k.mayPassLater(f, err):
		k.note(k.unchecked, "the server refuses them now, for a cause that this run changes first", f.Item, f.scrub(err))
		return k.locally(ctx, f, nil)
	case len(problems) == 0 && (apierrors.IsBadRequest(err) || apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err)) && !kube.Denied(err):
		return f.refused(code.InvalidObject, f.scrub(err), "Correct the object"), nil
	case len(problems) == 0:
		return f.refused(code.Denied, f.scrub(err), "Change the object, or the policy that refuses it"), nil
	case !updates || !apierrors.IsInvalid(err) || meta.IsCRD(f.Ref):
		return k.invalid(f, problems), nil
	}
	refused := make([]string, len(problems))
	for i, p := range problems {
		refused[i] = p.Field
	}
	// An object that could not be created either is simply invalid.
	if err := k.asNew(ctx, f.Item, f.want.Unstructured); len(problemsOf(err)) > 0 && !allocated(err) {
		return k.invalid(f, problemsOf(err)), nil
	}
	if switched := fields.Switch(f.Live, f.body, refused); switched != nil {
		if result, err := k.asUpdate(ctx, f.Item, switched); err == nil {
			return model.Verdict{Exact: true, Unions: refused, Changes: fields.Diff(f.Live, fields.Predict(result, f.body))}, nil
		}
	}
	return model.Verdict{Immutable: f.lines(problems)}, nil
}

// allocated reports whether a Service is refused for the port or address that it holds itself.
func allocated(err error) bool { return strings.Contains(err.Error(), "already allocated") }

// mayPassLater reports whether a refusal comes from a webhook that the run
// changes, or names an object that the run writes, such as a Pod's ServiceAccount.
func (k *validator) mayPassLater(f form, err error) bool {
	message := err.Error()
	if slices.ContainsFunc(f.webhooks, func(w *topology.Webhook) bool {
		return k.WebhookMayChange(w) && strings.Contains(message, `"`+w.Name+`"`)
	}) ||
		strings.Contains(message, "does not support dry run") {
		return true
	}
	words := strings.FieldsFunc(message, func(r rune) bool { return strings.ContainsRune(" \t\n\"'/,()[]", r) })
	// The message begins with the object's own name, which others may share.
	if i := slices.Index(words, f.Ref.Name); i >= 0 {
		words = slices.Delete(words, i, i+1)
	}
	return slices.ContainsFunc(words, func(word string) bool {
		return slices.ContainsFunc(k.named[word], func(other *model.Item) bool {
			near := other.Ref.Namespace == "" || f.Ref.Namespace == "" || other.Ref.Namespace == f.Ref.Namespace
			return other != f.Item && near && !meta.IsNamespace(other.Ref)
		})
	})
}

func (k *validator) noteUnasked(f form, webhooks []*topology.Webhook) {
	if len(webhooks) > 0 {
		k.note(k.unchecked, "webhook "+webhooks[0].Name+" cannot be asked about them beforehand", f.Item, "")
	}
}

// elsewhere borrows a namespace that exists for a dry run, and keeps what the
// server says of the object's own fields. It reports whether there was an answer.
func (k *validator) elsewhere(ctx context.Context, f form) ([]problem, bool) {
	object := fields.Clean(f.want.Unstructured)
	object.SetNamespace(metav1.NamespaceDefault)
	err := k.asNew(ctx, f.Item, object)
	return problemsOf(err), err == nil || len(problemsOf(err)) > 0
}
