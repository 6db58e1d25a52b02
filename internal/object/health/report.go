package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// reported is a condition as controllers really write it. Few keep to metav1.Condition.
type reported struct {
	kind, status, reason, message, severity, changed string
	// generation is the observedGeneration, if hasGeneration is set.
	generation    int64
	hasGeneration bool
}

func (c reported) isTrue() bool  { return strings.EqualFold(c.status, "true") }
func (c reported) isFalse() bool { return strings.EqualFold(c.status, "false") }

func (c reported) describe() string {
	return withCause(c.kind+" is "+cmp.Or(c.status, "reported"), cmp.Or(c.message, c.reason))
}

func withCause(statement, cause string) string {
	if cause == "" {
		return statement
	}
	return statement + ": " + cause
}

// report is a status, or a part of it that has conditions of its own, such as a listener of a Gateway.
type report struct {
	// path is where the fields are in the object, such as status.listeners[0].
	path string
	// key is the name of the field that has this part, or its list.
	key        string
	fields     map[string]any
	conditions []reported
	// generation is that of the object.
	generation int64
}

func newReport(path string, fields map[string]any, generation int64) report {
	r := report{path: path, fields: fields, generation: generation}
	switch conditions := fields["conditions"].(type) {
	case []any:
		for _, item := range conditions {
			r.addCondition("", item)
		}
	case map[string]any:
		for _, kind := range slices.Sorted(maps.Keys(conditions)) {
			r.addCondition(kind, conditions[kind])
		}
	}
	return r
}

func (r *report) addCondition(kind string, item any) {
	fields, _ := item.(map[string]any)
	c := reported{
		kind: cmp.Or(textOf(fields["type"]), kind), status: textOf(fields["status"]), reason: textOf(fields["reason"]),
		message: textOf(fields["message"]), severity: textOf(fields["severity"]), changed: textOf(fields["lastTransitionTime"]),
	}
	c.generation, c.hasGeneration = numberOf(fields["observedGeneration"])
	if c.kind != "" {
		r.conditions = append(r.conditions, c)
	}
}

// find returns the newest condition of a type.
func (r report) find(kind string) (reported, bool) {
	return newest(slices.DeleteFunc(slices.Clone(r.conditions), func(c reported) bool { return c.kind != kind }))
}

func newest(conditions []reported) (found reported, ok bool) {
	for _, c := range conditions {
		if !ok || c.changed >= found.changed {
			found, ok = c, true
		}
	}
	return found, ok
}

// observed returns status.observedGeneration. Some controllers write it as a string.
func (r report) observed() (int64, bool) { return numberOf(r.fields["observedGeneration"]) }

// isStale reports whether a condition describes an earlier generation. One that does not say is as old as the status.
func (r report) isStale(c reported) bool {
	if c.hasGeneration {
		return c.generation < r.generation
	}
	// Flux's -1 is a default, and says only that no reconciliation has ended yet. A condition beside it is news.
	observed, ok := r.observed()
	return ok && observed >= 0 && observed < r.generation
}

// isBehind reports whether the status as a whole describes an earlier generation.
func (r report) isBehind() bool {
	if ready, ok := r.find("Ready"); ok {
		return r.isStale(ready)
	}
	observed, hasObserved := r.observed()
	someAreCurrent := slices.ContainsFunc(r.conditions, func(c reported) bool { return c.hasGeneration && !r.isStale(c) })
	switch {
	case hasObserved:
		return observed < r.generation && !someAreCurrent
	case someAreCurrent: // A Gateway may be Accepted in this generation, and Programmed only in the last.
		return slices.ContainsFunc(r.latest(), func(c reported) bool { return isVital(c.kind) && r.isStale(c) })
	}
	return slices.ContainsFunc(r.conditions, r.isStale)
}

// latest returns the conditions, or of a log only the newest entry.
func (r report) latest() []reported {
	if last, ok := newest(r.conditions); ok && r.isLog(last) {
		return []reported{last}
	}
	return slices.Clone(r.conditions)
}

// current returns the conditions that hold now.
func (r report) current() []reported { return slices.DeleteFunc(r.latest(), r.isStale) }

// isLog reports whether the controller appends conditions, and never takes one back.
// Then a type comes twice, or all are true and the last names the phase.
func (r report) isLog(last reported) bool {
	kinds, allTrue := sets.New[string](), true
	for _, c := range r.conditions {
		kinds.Insert(c.kind)
		allTrue = allTrue && c.isTrue()
	}
	namesPhase := strings.EqualFold(last.kind, cmp.Or(textOf(r.fields["phase"]), textOf(r.fields["state"])))
	isLogOfPhases := allTrue && namesPhase && last.kind != "Ready" // Ready has a meaning of its own, beside Degraded for one.
	return kinds.Len() < len(r.conditions) || isLogOfPhases
}

// parts returns the objects directly below, but for those that tell of the past or copy the spec.
func (r report) parts() (parts []report) {
	add := func(key, path string, value any) {
		if fields, ok := value.(map[string]any); ok {
			part := newReport(path, fields, r.generation)
			part.key = key
			parts = append(parts, part)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(r.fields)) {
		if !describesPresent(key) {
			continue
		}
		add(key, r.path+"."+key, r.fields[key])
		list, _ := r.fields[key].([]any)
		for i, item := range list {
			add(key, fmt.Sprintf("%s.%s[%d]", r.path, key, i), item)
		}
	}
	return parts
}

func describesPresent(key string) bool {
	return !mentions(key, "conditions", "history", "previous", "prev", "last", "old", "events", "spec", "desired", "target", "template")
}

func textOf(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case bool:
		return strconv.FormatBool(value)
	}
	return ""
}

func numberOf(value any) (int64, bool) {
	switch value := value.(type) {
	case int64:
		return value, true
	case float64:
		return int64(value), true
	case string:
		number, err := strconv.ParseInt(value, 10, 64)
		return number, err == nil
	}
	return 0, false
}
