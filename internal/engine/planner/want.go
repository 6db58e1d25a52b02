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
	switch problems := slices.Concat(content.IsPathSegmentName(name), content.IsPathSegmentName(object.GetNamespace())); {
	case object.GroupVersionKind().Version == "" || object.GetKind() == "" || name == "":
		cause = "needs an apiVersion, a kind and a name"
	case len(problems) > 0:
		cause = "its name or namespace " + problems[0]
	case labelErr != nil:
		cause = "has a label that is not a string"
	default:
		return true
	}
	r.report(plan.Finding{Severity: plan.Error, Code: code.InvalidObject, Ref: object.Ref(), Origin: object.Origin, Summary: cause, Hint: "Correct the object"})
	return false
}

// prepare turns an object into what is sent. It leaves the bundle's own copy as it is.
func (r *resolver) prepare(object bundle.Object) *model.DesiredObject {
	want := &model.DesiredObject{Object: object, Given: object.Unstructured, Digest: record.Digest(object.Unstructured)}
	want.Unstructured = fields.Clean(object.Unstructured)
	want.SetNamespace(r.Place(object.Ref()).Namespace)
	if metadata, _ := want.Unstructured.Object["metadata"].(map[string]any); reflect.DeepEqual(metadata["annotations"], map[string]any{}) || metadata["annotations"] == nil {
		want.SetAnnotations(nil) // Owning the empty map would look like drift once a controller adds to it.
	}
	if want.GetName() == "" {
		want.SetName(r.generateName(want))
		want.Generated = true
	}
	if r.OwnsCRDs {
		want.SetLabels(meta.Merged(want.GetLabels(), meta.Labels(r.Release, want.Ref())))
	}
	if annotations := want.GetAnnotations(); meta.IsCRD(want.Ref()) && len(annotations) > 0 {
		// A CRD exported from a cluster has that cluster's claims.
		maps.DeleteFunc(annotations, func(key, _ string) bool { return meta.IsClaim(key) })
		want.SetAnnotations(annotations)
	}

	var err error
	var hint *meta.HintError
	if want.Hints, err = meta.HintsOf(want.Object); errors.As(err, &hint) {
		r.report(plan.Finding{Severity: plan.Error, Code: code.InvalidHint, Ref: want.Ref(), Origin: want.OriginOf("metadata.annotations." + hint.Key),
			Summary: err.Error(), Hint: "Correct or remove the annotation"})
	}
	var secret *fields.SecretError
	if meta.IsSecret(want.Ref()) && errors.As(fields.FoldStringData(want.Unstructured), &secret) {
		r.report(plan.Finding{Severity: plan.Error, Code: code.InvalidObject, Ref: want.Ref(), Origin: want.OriginOf(secret.Field), Summary: secret.Error()})
		return nil
	}
	return want
}

// generateName derives the name from the content, where the server would draw
// it at random: a run that is killed and repeated then creates the object once.
func (r *resolver) generateName(want *model.DesiredObject) string {
	const maxPrefix = 55 // A Job's name becomes a label value, of at most 63 characters.
	if r.generated == nil {
		r.generated = map[string]int{}
	}
	r.generated[want.Digest]++
	sum := sha256.Sum256(fmt.Append(nil, r.Release, want.Digest, r.generated[want.Digest]))
	prefix := want.GetGenerateName()
	return fmt.Sprintf("%s%x", prefix[:min(len(prefix), maxPrefix)], sum[:4])
}

// fold adds a want to its item. An identical copy changes nothing, and one that
// differs is refused, unless the two are hooks for different phases.
func (r *resolver) fold(want *model.DesiredObject) {
	item := r.item(want.Ref())
	rivals := item.Hooks
	if item.Desired != nil && !item.IsHook() {
		rivals = []*model.DesiredObject{item.Desired}
	}
	for _, rival := range rivals {
		if want.Hook != nil && rival.Hook != nil && !slices.ContainsFunc(want.Hook.Phases, func(p string) bool { return slices.Contains(rival.Hook.Phases, p) }) {
			continue
		}
		first, second := rival, want
		if cmp.Or(strings.Compare(first.Origin.File, second.Origin.File), first.Origin.Line-second.Origin.Line) > 0 {
			first, second = second, first
		}
		if changes := fields.Diff(first.Unstructured, second.Unstructured); len(changes) > 0 {
			r.report(conflict(first, second, fields.Show(changes, r.Redactor())))
		} else {
			*rival = *first
		}
		return
	}
	if want.Hook != nil {
		item.Hooks = append(item.Hooks, want)
		slices.SortFunc(item.Hooks, func(a, b *model.DesiredObject) int { return slices.Compare(a.Hook.Phases, b.Hook.Phases) })
		item.Desired = item.Hooks[0]
	}
	if item.Desired == nil {
		item.Desired = want
	}
}

func conflict(first, second *model.DesiredObject, changes []plan.Change) plan.Finding {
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
