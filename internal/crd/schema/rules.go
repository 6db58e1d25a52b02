package schema

import (
	"slices"
	"strings"
	"unicode"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/utils/ptr"
)

// findRule returns the rule that checks the same as want, whatever its message.
func findRule(rules apiextensionsv1.ValidationRules, want apiextensionsv1.ValidationRule) *apiextensionsv1.ValidationRule {
	for i, r := range rules {
		sameExpression := strings.TrimSpace(r.Rule) == strings.TrimSpace(want.Rule)
		if sameExpression && ptr.Deref(r.OptionalOldSelf, false) == ptr.Deref(want.OptionalOldSelf, false) {
			return &rules[i]
		}
	}
	return nil
}

// mentions reports whether a CEL expression may read a field of that name. It
// errs towards yes: any identifier or quoted word counts.
func mentions(expression, name string) bool {
	escaped, ok := apiservercel.Escape(name)
	if !ok {
		return strings.Contains(expression, name)
	}
	words := strings.FieldsFunc(expression, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	quotedUnescaped := escaped != name && strings.Contains(expression, name)
	return slices.Contains(words, escaped) || quotedUnescaped
}
