package planner

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// wellFormed reports whether an object is selected and can be addressed at all.
// A loader has checked that already, but a program may build its own bundle.
func (r *resolver) wellFormed(object bundle.Object, selected func(bundle.Ref) bool) bool {
	if object.Unstructured == nil {
		object.Unstructured = &unstructured.Unstructured{}
	}
	if !selected(object.Ref()) {
		return false
	}
	var cause string
	name := cmp.Or(object.GetName(), object.GetGenerateName())
	_, _, labelErr := unstructured.NestedNullCoercingStringMap(object.Object, "metadata", "labels")
	problems := slices.Concat(content.IsPathSegmentName(name), content.IsPathSegmentName(object.GetNamespace()))
	switch {
	case object.GroupVersionKind().Version == "" || object.GetKind() == "" || name == "":
		cause = "needs an apiVersion, a kind and a name"
	case len(problems) > 0:
		cause = "its name or namespace " + problems[0]
	case labelErr != nil:
		cause = "has a label that is not a string"
	default:
		return true
	}
	r.report(plan.Finding{
		Severity: plan.Error, Code: code.InvalidObject, Ref: object.Ref(), Origin: object.Origin, Summary: cause, Hint: "Correct the object",
	})
	return false
}

// prepare turns an object into what is sent. It leaves the bundle's own copy as it is, and returns nil for an invalid Secret.
func (r *resolver) prepare(object bundle.Object) *model.DesiredObject {
	desired := &model.DesiredObject{Object: object, Given: object.Unstructured, Digest: record.Digest(object.Unstructured)}
	desired.Unstructured = fields.WithoutNulls(fields.Clean(object.Unstructured))
	desired.SetNamespace(r.Place(object.Ref()).Namespace)
	metadata, _ := desired.Unstructured.Object["metadata"].(map[string]any)
	if reflect.DeepEqual(metadata["annotations"], map[string]any{}) || metadata["annotations"] == nil {
		desired.SetAnnotations(nil) // Owning the empty map would look like drift once a controller adds to it.
	}
	if desired.GetName() == "" {
		desired.SetName(r.generateName(desired))
		desired.Generated = true
	}
	if r.OwnsCRDs {
		desired.SetLabels(meta.Merged(desired.GetLabels(), meta.Labels(r.Release, desired.Ref())))
	}
	if annotations := desired.GetAnnotations(); meta.IsCRD(desired.Ref()) && len(annotations) > 0 {
		// A CRD exported from a cluster has that cluster's claims, and perhaps the lock of a run.
		maps.DeleteFunc(annotations, func(key, _ string) bool { return meta.IsClaimOrLock(key) })
		desired.SetAnnotations(annotations)
	}

	hints, err := meta.HintsOf(desired.Object)
	desired.Hints = hints
	if invalid, ok := errors.AsType[*meta.HintError](err); ok {
		// A chart is not the user's to edit, and neither is a stored bundle.
		severity, cannotBeEdited := plan.Error, !r.AppliesSource || provenance.Parse(r.Bundle.Memo).FromChart()
		if cannotBeEdited && invalid.IsOfAnotherTool() {
			severity = plan.Warning
		}
		r.report(plan.Finding{
			Severity: severity, Code: code.InvalidHint, Ref: desired.Ref(), Origin: desired.OriginOf("metadata.annotations." + invalid.Key),
			Summary: err.Error(), Hint: "Correct or remove the annotation",
		})
	}
	if !meta.IsSecret(desired.Ref()) {
		return desired
	}
	if invalid, ok := errors.AsType[*fields.SecretError](fields.MoveStringData(desired.Unstructured)); ok {
		r.report(plan.Finding{
			Severity: plan.Error, Code: code.InvalidObject, Ref: desired.Ref(), Origin: desired.OriginOf(invalid.Field), Summary: invalid.Error(),
		})
		return nil
	}
	return desired
}

// generateName derives the name from the content, whereas the server would pick a
// random one. A run that is killed and repeated then creates the object only once.
func (r *resolver) generateName(desired *model.DesiredObject) string {
	const maxPrefix = 55 // A Job's name becomes a label value, of at most 63 characters.
	if r.generated == nil {
		r.generated = map[string]int{}
	}
	r.generated[desired.Digest]++
	sum := sha256.Sum256(fmt.Append(nil, r.Release, desired.Digest, r.generated[desired.Digest]))
	prefix := desired.GetGenerateName()
	return fmt.Sprintf("%s%x", prefix[:min(len(prefix), maxPrefix)], sum[:4])
}

// addToItem adds a desired object to its item. An identical copy changes nothing, and
// one that differs is refused, unless the two are hooks for different phases.
func (r *resolver) addToItem(desired *model.DesiredObject) {
	item := r.item(desired.Ref())
	earlierForms := item.Hooks
	if item.Desired != nil && !item.IsHook() {
		earlierForms = []*model.DesiredObject{item.Desired}
	}
	for _, earlier := range earlierForms {
		if !areHooksOfDifferentPhases(earlier, desired) {
			r.mergeDuplicate(earlier, desired)
			return
		}
	}
	if desired.Hook != nil {
		item.Hooks = append(item.Hooks, desired)
		slices.SortFunc(item.Hooks, func(a, b *model.DesiredObject) int { return slices.Compare(a.Hook.Phases, b.Hook.Phases) })
		item.Desired = item.Hooks[0]
	}
	if item.Desired == nil {
		item.Desired = desired
	}
}

func areHooksOfDifferentPhases(a, b *model.DesiredObject) bool {
	if a.Hook == nil || b.Hook == nil {
		return false
	}
	return !slices.ContainsFunc(a.Hook.Phases, func(phase string) bool { return slices.Contains(b.Hook.Phases, phase) })
}

// mergeDuplicate refuses two copies that differ. Of two that are the same it keeps the one
// whose origin sorts first, so that the plan does not depend on the order of the sources.
func (r *resolver) mergeDuplicate(kept, duplicate *model.DesiredObject) {
	first, second := kept, duplicate
	if cmp.Or(strings.Compare(first.Origin.File, second.Origin.File), first.Origin.Line-second.Origin.Line) > 0 {
		first, second = second, first
	}
	if changes := fields.Diff(first.Unstructured, second.Unstructured); len(changes) > 0 {
		r.report(duplicateFinding(first, second, fields.Excerpts(changes, r.Redactor())))
		return
	}
	*kept = *first
}

func duplicateFinding(first, second *model.DesiredObject, changes []plan.Change) plan.Finding {
	details := make([]string, len(changes))
	for i, c := range changes {
		details[i] = fmt.Sprintf("%s: %s there, %s here", c.Field, cmp.Or(c.Before, "absent"), cmp.Or(c.After, "absent"))
	}
	return plan.Finding{
		Severity: plan.Error, Code: code.DuplicateConflict, Ref: second.Ref(), Origin: second.Origin,
		Summary: "differs from the copy at " + cmp.Or(first.Origin.String(), "another place in the bundle"),
		Details: tally.Lines(details), Hint: "Keep one definition",
	}
}
