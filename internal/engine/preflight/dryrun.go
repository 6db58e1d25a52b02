package preflight

import (
	"context"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

func dryRun() kube.Write { return kube.Write{Manager: meta.Manager, DryRun: true} }

func (v *validator) validate(ctx context.Context, item *model.Item) (verdict model.Verdict, err error) {
	if item.KindPending {
		v.note(v.unchecked, "their kind is not registered yet, so nothing can check them", item, "")
		return verdict, nil
	}
	if !item.IsHook() {
		return v.validateKeepingOneWayFields(ctx, item)
	}
	for _, hook := range v.HookForms(item) {
		one, err := v.validateWrite(ctx, item, hook, hook.Unstructured)
		verdict.Findings = append(verdict.Findings, one.Findings...)
		if err != nil {
			return verdict, err
		}
	}
	return verdict, nil
}

// write is one write to check. A hook may have two, since it can run before and after the other objects in different forms.
type write struct {
	*model.Item
	desired *model.DesiredObject
	// body is what is applied: the desired object, less the fields that are left to other field managers.
	body *unstructured.Unstructured
	// webhooks are those that will intercept the write.
	webhooks []*topology.Webhook
	// hide redacts what the API server says about the object.
	hide func(message string) string
	// stage is set if what is judged is not the bundle's CRD, but its form after this step of an upgrade.
	stage plan.Action
}

func (v *validator) validateWrite(
	ctx context.Context, item *model.Item, desired *model.DesiredObject, body *unstructured.Unstructured,
) (model.Verdict, error) {
	w := write{Item: item, desired: desired, body: body, webhooks: v.chain.Intercepting(v.AdmissionRequest(item, desired))}
	w.hide = func(message string) string {
		return v.Redactor().Text(redact.About(body, item.Live).Unless(v.ShowSecrets).Text(message))
	}
	verdict, err := v.checkWrite(ctx, w)
	verdict.Findings = append(verdict.Findings, v.droppedFields(w)...)
	return verdict, err
}

func (v *validator) checkWrite(ctx context.Context, w write) (model.Verdict, error) {
	item, desired, body := w.Item, w.desired, w.body
	if !v.serverCanJudge(item) {
		return v.checkLocally(ctx, w, w.webhooks)
	}
	ctx = kube.WithWarnings(ctx, func(text string) { v.noteWarning(w, text) })

	// An object that replaces the live one, or a CRD that reaches its form in stages, is judged as if it were new.
	replaces := item.Action == plan.Create || item.Action == plan.Recreate || item.Action == plan.RunHook
	notUpdated := replaces || isStaged(item)
	asNew := item.Meta != nil && notUpdated
	var result *unstructured.Unstructured
	var err error
	switch {
	case asNew:
		err = v.tryCreate(ctx, item, desired.Unstructured)
	case meta.IsCRD(item.Ref):
		err = v.tryCRD(ctx, w)
	default:
		result, err = kube.Fetch(ctx, func() (*unstructured.Unstructured, error) {
			return v.cluster.Apply(ctx, item.Resource(), body, dryRun())
		})
	}
	if err != nil {
		return v.judge(ctx, w, err, !asNew && item.Live != nil)
	}
	changing := slices.DeleteFunc(slices.Clone(w.webhooks), func(webhook *topology.Webhook) bool { return !v.WebhookMayChange(webhook) })
	v.noteUnasked(w, changing)
	if isStaged(item) {
		return v.checkStages(ctx, w)
	}
	if result == nil || item.Live == nil || item.Live.GetAPIVersion() != result.GetAPIVersion() {
		return model.Verdict{}, nil
	}
	if v.mutatedByChangingAdmission(w) {
		return model.Verdict{}, nil
	}
	return v.judgeUpdate(ctx, w, result)
}

// judgeUpdate compares a live object with the result of the dry run of its update.
func (v *validator) judgeUpdate(ctx context.Context, w write, result *unstructured.Unstructured) (model.Verdict, error) {
	verdict := model.Verdict{Exact: true, Changes: v.changes(ctx, w.Item, w.body, result)}
	if w.body.Object["status"] != nil && !reflect.DeepEqual(w.Live.Object["status"], result.Object["status"]) {
		verdict.Changes = append(verdict.Changes, fields.Change{Field: "status"})
	}
	_, takesOverFields := fields.UpgradeManagedFields(w.Live, true)
	adoptsFields := takesOverFields && w.Action == plan.Adopt && !meta.Is(w.Ref, "batch", "Job")
	if adoptsFields || len(w.Reclaims) > 0 {
		return v.judgeTakeover(ctx, w, verdict, adoptsFields)
	}
	// A change of field managers alone is worth a write only when the bundle has changed.
	verdict.MovesOwnership = fields.Hash(result, false) != fields.Hash(w.Live, false) || fields.PatchedByUs(w.Live)
	alreadyApplied := w.Entry != nil && w.Entry.Content.Digest == w.desired.Digest && !fields.PatchedByUs(w.Live)
	needsOwnership := verdict.MovesOwnership && !alreadyApplied
	verdict.NoOp = w.Action == plan.Update && len(verdict.Changes) == 0 && !needsOwnership
	return verdict, nil
}

// serverCanJudge reports whether a dry run now would meet the namespace and the CRD that the real write will.
func (v *validator) serverCanJudge(item *model.Item) bool {
	_, expectedCRD := v.Expected.CRDs[item.Ref.GroupKind()]
	kindChanges := expectedCRD || v.ProviderOf(item).MayChange()
	return !v.lacksNamespace(item) && !kindChanges && item.ReadErr == nil && item.Kind.Serves(item.Version)
}

func (v *validator) lacksNamespace(item *model.Item) bool {
	namespace, read := v.Namespaces[item.Ref.Namespace]
	return read && namespace == nil
}

// judgeTakeover finds what else changes once the release has taken over the old installer's fields, or reclaimed some: those
// that the bundle lacks are removed. The dry run of an apply cannot show that beforehand, but that of an update can.
func (v *validator) judgeTakeover(ctx context.Context, w write, verdict model.Verdict, adopts bool) (model.Verdict, error) {
	predicted := fields.Predict(fields.WithUpgradedManagedFields(w.Live, adopts), w.body)
	predicted.SetManagedFields(nil)
	result, err := v.tryUpdate(ctx, w.Item, predicted)
	problems := problemsOf(err)
	switch {
	case err == nil:
		verdict.Changes = fields.Diff(w.Live, result)
	case len(problems) > 0:
		return w.immutable(problems), nil
	default:
		verdict.Exact = false
	}
	return verdict, nil
}

// changes returns what an apply changes, without what someone else has written between the read and the dry run. It repeats the
// read and the dry run in turn until both have seen the same resourceVersion. If they never do, it compares the first pair.
func (v *validator) changes(ctx context.Context, item *model.Item, body, result *unstructured.Unstructured) []fields.Change {
	const turns = 8
	live, changes := item.Live, fields.Diff(item.Live, result)
	if len(changes) == 0 || live.GetResourceVersion() == result.GetResourceVersion() {
		return changes
	}
	for turn := range turns {
		var err error
		if turn%2 == 0 {
			live, err = v.cluster.Get(ctx, item.Resource(), item.Ref.Namespace, item.Ref.Name)
		} else {
			result, err = v.cluster.Apply(ctx, item.Resource(), body, dryRun())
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

// tryUpdate asks what an update would make of an object, whoever has written it since it was read.
func (v *validator) tryUpdate(
	ctx context.Context, item *model.Item, object *unstructured.Unstructured,
) (*unstructured.Unstructured, error) {
	result, conflict := v.cluster.Replace(ctx, item.Resource(), object, dryRun())
	if !apierrors.IsConflict(conflict) {
		return result, conflict
	}
	object.SetResourceVersion("")
	result, err := v.cluster.Replace(ctx, item.Resource(), object, dryRun())
	if !slices.ContainsFunc(problemsOf(err), func(p problem) bool { return p.Field == "metadata.resourceVersion" }) {
		return result, err
	}
	// Some kinds, such as custom resources, refuse an update that has no resourceVersion.
	now, err := v.cluster.Get(ctx, item.Resource(), item.Ref.Namespace, item.Ref.Name)
	if err != nil || now == nil {
		return nil, conflict
	}
	object.SetResourceVersion(now.GetResourceVersion())
	return v.cluster.Replace(ctx, item.Resource(), object, dryRun())
}

// tryCreate asks whether an object could be created. The API server validates an object before it checks whether the name is taken.
func (v *validator) tryCreate(ctx context.Context, item *model.Item, object *unstructured.Unstructured) error {
	err := kube.Retry(ctx, func() error {
		_, err := v.cluster.Create(ctx, item.Resource(), object, dryRun())
		return err
	})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (v *validator) noteWarning(w write, text string) { v.note(v.warnings, w.hide(text), w.Item, "") }

// noteUnasked tells the user that some webhooks will see the real write without having judged a dry run.
func (v *validator) noteUnasked(w write, webhooks []*topology.Webhook) {
	if len(webhooks) > 0 {
		v.note(v.unchecked, "webhook "+webhooks[0].Name+" cannot be asked beforehand", w.Item, "")
	}
}

// tryInDefaultNamespace makes the dry run in the namespace "default", for an object whose own namespace does not exist yet.
// It returns only the objections to the object's own fields, and reports whether the API server has judged those.
func (v *validator) tryInDefaultNamespace(ctx context.Context, w write) ([]problem, bool) {
	object := fields.Clean(w.desired.Unstructured)
	object.SetNamespace(metav1.NamespaceDefault)
	err := v.tryCreate(ctx, w.Item, object)
	return problemsOf(err), err == nil || len(problemsOf(err)) > 0
}
