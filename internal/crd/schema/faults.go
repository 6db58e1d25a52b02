package schema

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Faults returns what the CRD rejects in an object that the server has stored, without the values at fault. A rule that
// refers to oldSelf counts only if the object could be neither created nor written again as it is.
func (v *Validator) Faults(ctx context.Context, stored *unstructured.Unstructured) ([]Problem, error) {
	compile, ok := v.endpoints[stored.GroupVersionKind().Version]
	if !ok {
		return nil, fmt.Errorf("CRD %s does not have %s", v.crd.Name, stored.GetAPIVersion())
	}
	e, err := compile()
	if err != nil {
		return nil, err
	}
	content := withoutManagedFields(stored)
	errs := e.faults(ctx, content, false)
	if len(errs) == 0 {
		return nil, ctx.Err()
	}
	content = e.defaulted(e.pruned(content))
	onCreate := append(e.checkSchema(ctx, content, nil), e.checkRules(ctx, content, nil)...)
	errs = slices.DeleteFunc(errs, func(err *field.Error) bool {
		return !slices.ContainsFunc(onCreate, func(other *field.Error) bool { return checkOf(other) == checkOf(err) })
	})
	for _, err := range errs {
		err.BadValue = field.OmitValueType{}
	}
	return problems(nil, errs), ctx.Err()
}

// FieldsOnlyIn returns the outermost fields that a keeps and b prunes, in the versions that both have.
func FieldsOnlyIn(a, b CRD) []string {
	a, b = defaulted(a), defaulted(b)
	var paths []string
	for _, name := range versionsWhere(a, serves) {
		if versionOf(b, name) != nil {
			paths = append(paths, onlyIn(rootOf(a, name), rootOf(b, name), "")...)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// onlyIn returns every field that dropped could return.
func onlyIn(a, b node, path string) (paths []string) {
	switch {
	case keeps(b, a):
		return nil
	case !b.exists():
		return []string{path}
	}
	for _, name := range fieldNames(a, b) {
		paths = append(paths, onlyIn(a.field(name), b.field(name), join(path, name))...)
	}
	if a.implied {
		return paths // What is below an implied schema is that schema again, without end.
	}
	return slices.Concat(paths, onlyIn(a.others(), b.others(), join(path, "*")), onlyIn(a.items(), b.items(), path+"[*]"))
}
