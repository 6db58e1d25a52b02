package fence

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	apiservercel "k8s.io/apiserver/pkg/cel"
)

// The CEL rules of a fence do what OpenAPI validation cannot. All are at the root of the schema, where the name of the
// custom resource can be read, and where the server counts their cost only once.

// NeedsUsers reports whether the fence must be told which custom resources have a lost value, so that it can let their
// other updates through. Elsewhere the server's validation ratcheting does that.
func (f Fence) NeedsUsers(loss Loss) bool { return f.NoRatcheting || len(loss.Path) == 0 }

func (f Fence) refuseCreates() rule {
	refusal := rule{Message: f.message("the CRD is about to be deleted, and a new custom resource would be deleted with it")}
	switch {
	case len(f.Remaining) == 0:
		refusal.Rule = "false"
	case f.NoRatcheting:
		refusal.Rule = isNamed(f.Remaining) // Such a server lets no rule tell a create from an update.
	default:
		refusal.Rule, refusal.OptionalOldSelf = "oldSelf.hasValue()", new(true)
	}
	return refusal
}

// rulesFor returns the rules that refuse a loss, or none where OpenAPI validation is to do it.
func (f Fence) rulesFor(root *schema, loss Loss, defaults []any, message string) []rule {
	tooManyKnown := loss.Unknown && len(loss.Known) > maxKnown && len(fieldsFirst(loss.Path)) == len(loss.Path)
	if len(loss.Path) > 0 && len(loss.Users) == 0 && !tooManyKnown {
		return nil
	}
	unused, reachable := unusedIn("self", root, loss.Path, loss, defaults)
	switch {
	case !reachable:
		return nil
	case len(loss.Users) == 0:
		return []rule{{Rule: unused, Message: message}}
	}
	rules := []rule{{Rule: isNamed(loss.Users) + " || " + unused, Message: message}}
	if len(loss.Path) > 0 {
		rules = append(rules, rule{Rule: unused + " || " + unchanged(fieldsFirst(loss.Path)), Message: message})
	}
	return rules
}

func isNamed(names []string) string {
	list, _ := json.Marshal(slices.Compact(slices.Sorted(slices.Values(names)))) // Strings always encode.
	return "self.metadata.name in " + string(list)
}

// fieldsFirst returns a path up to its first list or map.
func fieldsFirst(path []Step) []Step {
	if i := slices.IndexFunc(path, func(step Step) bool { return !step.isField() }); i >= 0 {
		return path[:i]
	}
	return path
}

// unusedIn returns an expression that is true if a value has nothing that is lost. It reports false if CEL cannot
// reach the place, as with a field that has no type, or a name such as "1st".
func unusedIn(value string, s *schema, path []Step, loss Loss, defaults []any) (string, bool) {
	if s == nil || !hasCELType(s) {
		return "", false
	}
	if len(path) == 0 {
		return unusedValue(value, s, loss, defaults)
	}
	next, variable := below(s, path[0]), "x"+strconv.Itoa(len(path))
	switch {
	case path[0].Items:
		inner, reachable := unusedIn(variable, next, path[1:], loss, defaults)
		return fmt.Sprintf("%s.all(%s, %s)", value, variable, inner), reachable
	case path[0].Values:
		inner, reachable := unusedIn(value+"["+variable+"]", next, path[1:], loss, defaults)
		return fmt.Sprintf("%s.all(%s, %s)", value, variable, inner), reachable
	}
	name, nameable := apiservercel.Escape(path[0].Field)
	inner, reachable := unusedIn(value+"."+name, next, path[1:], loss, defaults)
	return fmt.Sprintf("(!has(%s.%s) || %s)", value, name, inner), nameable && reachable
}

func unusedValue(value string, s *schema, loss Loss, defaults []any) (string, bool) {
	if loss.Unknown {
		return hasOnlyKnown(value, s, loss.Known), s.Type == "object"
	}
	alternatives := []string{"false"}
	for _, allowed := range defaults {
		literal, _ := json.Marshal(allowed) // It came from JSON.
		alternatives = append(alternatives, fmt.Sprintf("dyn(%s) == %s", value, literal))
	}
	return "(" + strings.Join(alternatives, " || ") + ")", true
}

// hasOnlyKnown counts the fields, since CEL cannot name an unknown one.
func hasOnlyKnown(value string, s *schema, known []string) string {
	present := []string{"0"}
	for _, name := range known {
		if escaped, nameable := apiservercel.Escape(name); nameable && s.AdditionalProperties == nil {
			name = escaped
		}
		present = append(present, fmt.Sprintf("(dyn(%s)[?%s].hasValue() ? 1 : 0)", value, strconv.Quote(name)))
	}
	return fmt.Sprintf("size(dyn(%s)) <= %s", value, strings.Join(present, " + "))
}

func hasCELType(s *schema) bool {
	for _, step := range []Step{{Items: true}, {Values: true}} {
		if element := below(s, step); element != nil {
			return hasCELType(element)
		}
	}
	return s.Type != "" || s.XIntOrString
}

// unchanged returns an expression that is true if an update leaves a field as it was.
func unchanged(path []Step) string {
	var conditions []string
	selection := ""
	for _, step := range path {
		name, _ := apiservercel.Escape(step.Field) // unusedIn has checked it.
		selection += "." + name
		conditions = append(conditions, "has(oldSelf"+selection+")")
	}
	return fmt.Sprintf("(%s && self%s == oldSelf%[2]s)", strings.Join(conditions, " && "), selection)
}
