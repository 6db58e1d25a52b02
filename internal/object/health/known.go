package health

import (
	"encoding/json"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/object/health/rule"
	"dunnage.dev/dunnage/plan"
)

// knownKind has the rules, in CEL, for kinds that follow no convention. Any may be empty, and one that meets a missing field is false.
// Where none is true, the conventions decide.
type knownKind struct {
	// Without kinds, the rules are for every kind of the groups.
	groups, kinds []string
	// static is true of an object that is mere configuration, and so is ready once it is written.
	static string
	// failing, progressing and ready are tried in this order. Like a convention, they never end a run.
	failing, progressing, ready string
	// shows is the field of the status that explains why the object is not ready.
	shows string
}

// compiledRules keeps the rules of known kinds, by their text. A list of custom resources would compile them for every row.
var compiledRules sync.Map

func holds(text string, object *unstructured.Unstructured) bool {
	if text == "" {
		return false
	}
	cached, _ := compiledRules.Load(text)
	compiled, ok := cached.(rule.Rule)
	if !ok {
		var err error
		if compiled, err = rule.Compile(text); err != nil {
			return false // A test compiles every rule.
		}
		compiledRules.Store(text, compiled)
	}
	isTrue, _ := compiled.Evaluate(object.Object) // A status of another shape is left to the conventions.
	return isTrue
}

func (k knownKind) judge(object *unstructured.Unstructured, status report) (_ Verdict, decided bool) {
	switch {
	case status.isBehind():
		return Verdict{}, false
	case holds(k.failing, object):
		return Verdict{Health: plan.Failing, Message: k.explain(status)}, true
	case holds(k.progressing, object):
		return Verdict{Health: plan.Progressing, Message: k.explain(status)}, true
	}
	return Verdict{Health: plan.Ready}, holds(k.ready, object)
}

func (k knownKind) explain(status report) string {
	value, _, _ := unstructured.NestedFieldNoCopy(status.fields, strings.Split(k.shows, ".")...)
	text, isText := value.(string)
	if !isText {
		data, _ := json.Marshal(value) // It came from JSON.
		text = string(data)
	}
	return "status." + k.shows + " is " + text
}
