package health

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// flagSigns reads fields such as ready: true. What is not ready may become so, while what is not valid has been judged.
func flagSigns(r report) (signs []sign) {
	for _, key := range []string{"ready", "readyToUse", "available", "healthy", "valid", "success", "pass", "passed"} {
		value, isFlag := r.fields[key].(bool)
		switch {
		case !isFlag:
		case value:
			signs = append(signs, sign{tone: good})
		case !isOneOf(key, "ready", "readyToUse", "available"):
			signs = append(signs, sign{doubtful, fmt.Sprintf("%s.%s is false", r.path, key)})
		case len(r.conditions) == 0: // Conditions say better why.
			signs = append(signs, sign{busy, fmt.Sprintf("%s.%s is false", r.path, key)})
		}
	}
	return signs
}

// errorSigns reads the fields that are set only while something is wrong.
func errorSigns(r report) (signs []sign) {
	keys := []string{"error", "errors", "errorMessage", "errorMsg", "errMsg", "errorDescription", "failureMessage", "failureReason"}
	for _, key := range keys {
		value := r.fields[key]
		if list, ok := value.([]any); ok && len(list) > 0 {
			value = list[0]
		}
		if fields, ok := value.(map[string]any); ok {
			value = fields["message"]
		}
		if text, _ := value.(string); text != "" {
			signs = append(signs, sign{bad, withCause(r.path+"."+key+" is set", text)})
		}
	}
	return signs
}

// countSigns reads a count beside its total, such as readyMembers and members, or both in one field, such as ready: 2/3.
func countSigns(r report) (signs []sign) {
	for _, key := range slices.Sorted(maps.Keys(r.fields)) {
		count, total, ok := countAndTotal(r, key)
		switch {
		case ok && count < total:
			signs = append(signs, sign{busy, fmt.Sprintf("%s.%s is %d of %d", r.path, key, count, total)})
		case ok && total > 0:
			signs = append(signs, sign{tone: good})
		}
	}
	return signs
}

func countAndTotal(r report, key string) (count, total int64, ok bool) {
	left, right, isFraction := strings.Cut(textOf(r.fields[key]), "/")
	counted, all := r.fields[key], any(nil)
	noun, isReadyCount := strings.CutPrefix(key, "ready")
	switch {
	case isFraction && mentions(key, "ready", "replicas"):
		counted, all = left, right
	case isReadyCount && noun != "" && noun != "Replicas": // replicaSigns knows how many replicas there should be.
		all = r.fields[strings.ToLower(noun)]
	}
	count, isCounted := numberOf(counted)
	total, hasTotal := numberOf(all)
	return count, total, isCounted && hasTotal
}

// replicaSigns reads the counts of a kind that is modelled on a Deployment or a DaemonSet.
func replicaSigns(object *unstructured.Unstructured, r report) (signs []sign) {
	spec, _ := object.Object["spec"].(map[string]any)
	candidates := []any{r.fields["desiredNumberScheduled"], r.fields["desiredReplicas"], spec["replicas"], r.fields["replicas"]}
	first := slices.IndexFunc(candidates, func(value any) bool { return value != nil })
	if first < 0 {
		return nil
	}
	desired, isNumber := numberOf(candidates[first])
	if !isNumber {
		return nil
	}
	for _, key := range []string{"readyReplicas", "availableReplicas", "updatedReplicas", "numberReady", "updatedNumberScheduled"} {
		count, isCounted := numberOf(r.fields[key])
		switch {
		case isCounted && count < desired:
			signs = append(signs, sign{busy, fmt.Sprintf("%s.%s is %d of %d", r.path, key, count, desired)})
		case isCounted && !strings.HasPrefix(key, "updated"):
			signs = append(signs, sign{tone: good})
		}
	}
	total, _ := numberOf(r.fields["replicas"])
	if updated, ok := numberOf(r.fields["updatedReplicas"]); ok && updated < total {
		signs = append(signs, sign{busy, fmt.Sprintf("%d of %d replicas are updated", updated, total)})
	}
	return signs
}
