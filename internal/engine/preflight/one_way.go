package preflight

import (
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// validateKeepingOneWayFields checks the write of an item. If an update is refused for fields that cannot be reverted,
// such as the size of a PersistentVolumeClaim, it checks the update again with their live values.
func (v *validator) validateKeepingOneWayFields(ctx context.Context, item *model.Item) (model.Verdict, error) {
	verdict, err := v.validateWrite(ctx, item, item.Desired, item.Body)
	if err != nil || len(verdict.RefusedFields) == 0 || item.Live == nil || v.recreates(item) {
		return verdict, err
	}
	body, kept := fields.KeepLive(item.Body, item.Live, v.oneWayFields(item, verdict.RefusedFields))
	if len(kept) == 0 {
		return verdict, nil
	}
	again, err := v.validateWrite(ctx, item, item.Desired, body)
	if err != nil || len(again.RefusedFields) > 0 || again.Findings.Refused() {
		return verdict, err
	}
	again.Body, again.KeptFields = body, kept
	return again, nil
}

// recreates reports whether the user has asked for the bundle's values, even if the object must be deleted for that.
// An automatic rollback has the permits of the failed run, and that run has then recreated the object too.
func (v *validator) recreates(item *model.Item) bool {
	losesNoData := !meta.IsVolume(item.Ref) || v.Allows(code.VolumeData, item.Ref)
	return v.Allows(code.ImmutableField, item.Ref) && losesNoData
}

// oneWayFields returns the fields that may keep their live values. Outside a rollback only those of a PVC may: one
// that is larger than it asks for does its job, and the bundle from before a rollback has to apply again afterwards.
func (v *validator) oneWayFields(item *model.Item, refused []string) []string {
	switch {
	case !v.RollsBack && !meta.IsPVC(item.Ref):
		return nil
	case meta.IsCustomResource(item.Ref):
		// Only its own validation knows which they are. A rule on the whole spec would leave nothing to roll back.
		return slices.DeleteFunc(slices.Clone(refused), func(path string) bool { return !strings.HasPrefix(path, "spec.") })
	}
	after := fields.Predict(fields.WithUpgradedManagedFields(item.Live, item.Action == plan.Adopt), item.Body)
	return fields.OneWay(after, item.Live)
}

// immutable is the verdict on an update that is refused, although the object could be created as the bundle has it.
func (w write) immutable(problems []problem) model.Verdict {
	return model.Verdict{Immutable: w.lines(problems), RefusedFields: fieldsOf(problems)}
}

func fieldsOf(problems []problem) []string {
	paths := make([]string, len(problems))
	for i, p := range problems {
		paths[i] = p.Field
	}
	return paths
}

// deniedFields returns the fields that a webhook or a policy names in its denial, as an operator's does for storage that would shrink.
// Many name them only in their message: "spec.storage.size: cannot shrink".
func deniedFields(err error) (paths []string) {
	for _, word := range kube.MentionedNames(err) {
		path := strings.TrimPrefix(strings.Trim(word, ".:;`"), "oldObject.") // A policy with no message quotes its expression.
		if strings.HasPrefix(path, "spec.") {
			paths = append(paths, path)
		}
	}
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || status.ErrStatus.Details == nil {
		return paths
	}
	for _, cause := range status.ErrStatus.Details.Causes {
		if cause.Field != "" {
			paths = append(paths, cause.Field)
		}
	}
	return paths
}
