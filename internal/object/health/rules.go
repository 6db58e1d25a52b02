package health

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/health/rule"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

const unseen = "its controller has not seen the change yet"

// byRules judges an object by the rules that it carries, and reports whether they decide its health.
func byRules(object *unstructured.Unstructured) (_ Verdict, decided bool) {
	if !meta.HasRule(object) || object.GetDeletionTimestamp() != nil {
		return Verdict{}, false
	}
	// A status that describes an earlier generation shows neither success nor failure of this one.
	observed, ok, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration")
	if ok && observed < object.GetGeneration() {
		return Verdict{Health: plan.Progressing, Message: unseen}, true
	}
	annotations := object.GetAnnotations()
	if text := annotations[meta.FailedKey]; text != "" {
		failed, err := evaluate(text, object)
		if failed {
			return Verdict{Health: plan.Failing, Message: "it has failed, by the rule " + oneLine(text)}, true
		}
		if err != nil && !errors.Is(err, rule.ErrNotYet) {
			return Verdict{Health: plan.Failing, Message: fmt.Sprintf("the rule %s is faulty: %v", oneLine(text), err)}, true
		}
	}
	text := annotations[meta.ReadyKey]
	if text == "" {
		return Verdict{}, false
	}
	ready, err := evaluate(text, object)
	switch {
	case ready:
		return Verdict{Health: plan.Ready}, true
	case err == nil:
		return Verdict{Health: plan.Progressing, Message: "the rule " + oneLine(text) + " does not hold yet", Stage: "evaluated"}, true
	case errors.Is(err, rule.ErrNotYet):
		return Verdict{Health: plan.Progressing, Message: fmt.Sprintf("the rule %s does not hold: %v", oneLine(text), err)}, true
	default:
		return Verdict{Health: plan.Failing, Message: fmt.Sprintf("the rule %s is faulty: %v", oneLine(text), err)}, true
	}
}

func evaluate(text string, object *unstructured.Unstructured) (bool, error) {
	compiled, err := rule.Compile(text)
	if err != nil {
		return false, err
	}
	result, err := compiled.Evaluate(object.Object)
	if errors.Is(err, rule.ErrNotYet) && meta.IsSecret(bundle.Object{Unstructured: object}.Ref()) {
		return false, rule.ErrNotYet // The cause may quote a value.
	}
	return result, err
}

func oneLine(text string) string { return "`" + strings.Join(strings.Fields(text), " ") + "`" }
