package schema

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
)

// keyword compares some fields of JSONSchemaProps, given by their Go names.
type keyword struct {
	fields  []string
	compare func(site)
}

func keywords() []keyword {
	known := []keyword{
		{[]string{"Type", "XIntOrString"}, compareType},
		{[]string{"Format"}, compareFormat},
		{[]string{"Nullable"}, compareNullable},
		{[]string{"Default"}, compareDefault},
		{[]string{"Maximum", "ExclusiveMaximum", "Minimum", "ExclusiveMinimum"}, compareRange},
		{[]string{"MaxLength", "MinLength", "MaxItems", "MinItems", "MaxProperties", "MinProperties"}, compareSizes},
		{[]string{"Pattern", "MultipleOf", "UniqueItems"}, compareValueChecks},
		{[]string{"Enum"}, compareEnum},
		{[]string{"Required"}, compareRequired},
		{[]string{"AllOf", "AnyOf", "OneOf", "Not"}, compareJunctors},
		{[]string{"XValidations"}, compareRules},
		{[]string{"XListType", "XListMapKeys", "XMapType"}, compareTopology},
		{[]string{"XEmbeddedResource"}, compareEmbedded},
		{[]string{"Description", "Title", "Example", "ExternalDocs"}, compareDocumentation},
		{[]string{"Properties", "AdditionalProperties", "XPreserveUnknownFields"}, compareFields},
		{[]string{"Items"}, compareItems},
	}
	// What is left are keywords that the server refuses today, and any that a
	// later library adds.
	var rest []reflect.StructField
	for _, f := range reflect.VisibleFields(reflect.TypeFor[props]()) {
		if !slices.ContainsFunc(known, func(k keyword) bool { return slices.Contains(k.fields, f.Name) }) {
			rest = append(rest, f)
		}
	}
	return append(known, keyword{compare: func(s site) { compareOpaque(s, rest) }})
}

func compareOpaque(s site, fields []reflect.StructField) {
	a, b := reflect.ValueOf(s.a.props).Elem(), reflect.ValueOf(s.b.props).Elem()
	for _, f := range fields {
		x, y := a.FieldByIndex(f.Index), b.FieldByIndex(f.Index)
		isSet := !x.IsZero() || !y.IsZero()
		if isSet && !equality.Semantic.DeepEqual(x.Interface(), y.Interface()) {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			s.report(Narrows, name+" changes, which is not understood")
		}
	}
	if !equality.Semantic.DeepEqual(tupleOf(s.a), tupleOf(s.b)) {
		s.report(Narrows, "items changes, which is not understood")
	}
}

func tupleOf(n node) []props {
	if n.Items == nil {
		return nil
	}
	return n.Items.JSONSchemas
}

// A CEL rule sees values through their type and format, so where a rule
// applies, even a wider type may change the outcome of validation.
func compareType(s site) {
	if a, b := s.a.kind(), s.b.kind(); a != b {
		widens := includes(b, a) && len(s.rules) == 0 && s.b.Format == ""
		s.report(widensIf(widens), transition("type", cmp.Or(a, "any"), cmp.Or(b, "any")))
	}
}

func compareFormat(s site) {
	if a, b := s.a.Format, s.b.Format; a != b {
		numeric := s.a.kind() == "integer" || s.a.kind() == "number"
		unseenByRules := numeric || len(s.rules) == 0
		s.report(widensIf(formatIncludes(s.b.kind(), b, a) && unseenByRules), transition("format", a, b))
	}
}

func formatIncludes(kind, wide, narrow string) bool {
	switch {
	case wide == narrow, wide == "":
		return true
	case kind == "integer":
		return wide == "int64" && narrow == "int32"
	case kind == "number":
		return wide == "double" && narrow == "float"
	}
	return false
}

func compareNullable(s site) {
	if s.a.Nullable != s.b.Nullable {
		s.report(widensIf(s.b.Nullable), transition("nullable", fmt.Sprint(s.a.Nullable), fmt.Sprint(s.b.Nullable)))
	}
}

// Defaults apply on every read, so any change to one can reach stored objects.
func compareDefault(s site) {
	if a, b := canonical(s.a.Default), canonical(s.b.Default); a != b {
		s.caution(a == "" && !s.watched && len(s.rules) == 0, transition("default", a, b))
	}
}

func compareRange(s site) {
	for _, pick := range []func(*props) bound{upperBound, lowerBound} {
		if a, b := pick(s.a.props), pick(s.b.props); a.String() != b.String() {
			s.report(widensIf(b.includes(a) && fitsType(s.b, b.limit)), transition(a.name, a.String(), b.String()))
		}
	}
}

// fitsType reports whether a limit is a value of the field's own type. If it is
// not, the server rejects every value.
func fitsType(n node, limit *float64) bool {
	switch {
	case limit == nil:
		return true
	case n.kind() != "integer":
		return n.Format != "float" || math.Abs(*limit) <= math.MaxFloat32
	case n.Format == "int32":
		return *limit == math.Trunc(*limit) && *limit >= math.MinInt32 && *limit <= math.MaxInt32
	}
	return *limit == math.Trunc(*limit) && math.Abs(*limit) < math.MaxInt64
}

func compareSizes(s site) {
	before, after := sizesOf(s.a.props), sizesOf(s.b.props)
	for i, size := range before {
		if a, b := *size.limit, *after[i].limit; !ptr.Equal(a, b) {
			s.report(widensIf(ptr.Equal(size.looser(a, b), b)), transition(size.name, number(a), number(b)))
		}
	}
}

func compareValueChecks(s site) {
	if a, b := s.a.Pattern, s.b.Pattern; a != b {
		s.report(widensIf(b == ""), transition("pattern", a, b))
	}
	if a, b := s.a.MultipleOf, s.b.MultipleOf; !ptr.Equal(a, b) {
		s.report(widensIf(b == nil), transition("multipleOf", number(a), number(b)))
	}
	if a, b := s.a.UniqueItems, s.b.UniqueItems; a != b {
		s.report(widensIf(!b), transition("uniqueItems", fmt.Sprint(a), fmt.Sprint(b)))
	}
}

func compareEnum(s site) {
	a, b := enumOf(s.a), enumOf(s.b)
	if (len(a) == 0) != (len(b) == 0) {
		s.report(widensIf(len(b) == 0), transition("enum", strings.Join(a, ", "), strings.Join(b, ", ")))
		return
	}
	if gone := without(a, b); len(gone) > 0 {
		s.report(Narrows, "enum loses "+oneLine(strings.Join(gone, ", ")))
	}
	if added := without(b, a); len(added) > 0 {
		s.report(Widens, "enum gains "+oneLine(strings.Join(added, ", ")))
	}
}

func compareRequired(s site) {
	at := func(name string) site { return site{comparison: s.comparison, path: join(s.path, name)} }
	for _, name := range without(s.b.Required, s.a.Required) {
		at(name).report(Narrows, "now required")
	}
	for _, name := range without(s.a.Required, s.b.Required) {
		at(name).report(Widens, "no longer required")
	}
}

func hasJunctors(p *props) bool {
	return len(p.AllOf)+len(p.AnyOf)+len(p.OneOf) > 0 || p.Not != nil
}

func compareJunctors(s site) {
	if !hasJunctors(s.a.props) && !hasJunctors(s.b.props) {
		return
	}
	check := func(name string, a, b []props, widens bool) {
		if !equality.Semantic.DeepEqual(a, b) {
			s.report(widensIf(widens || len(b) == 0), name+" changes")
		}
	}
	// Generators spell out what x-kubernetes-int-or-string already says.
	restatesType := s.b.XIntOrString && subset([]props{{Type: "integer"}, {Type: "string"}}, s.b.AnyOf)
	check("allOf", s.a.AllOf, s.b.AllOf, subset(s.b.AllOf, s.a.AllOf))
	gainsAlternatives := len(s.a.AnyOf) > 0 && subset(s.a.AnyOf, s.b.AnyOf)
	check("anyOf", s.a.AnyOf, s.b.AnyOf, restatesType || gainsAlternatives)
	check("oneOf", s.a.OneOf, s.b.OneOf, false)
	if !equality.Semantic.DeepEqual(s.a.Not, s.b.Not) {
		s.report(widensIf(s.b.Not == nil), "not changes")
	}
}

func subset(part, whole []props) bool {
	for i := range part {
		if !slices.ContainsFunc(whole, func(p props) bool { return equality.Semantic.DeepEqual(p, part[i]) }) {
			return false
		}
	}
	return true
}

func compareRules(s site) {
	for _, rule := range s.a.XValidations {
		if findRule(s.b.XValidations, rule) == nil {
			s.report(Widens, "- rule "+oneLine(rule.Rule))
		}
	}
	for _, rule := range s.b.XValidations {
		identical := func(r apiextensionsv1.ValidationRule) bool { return reflect.DeepEqual(r, rule) }
		if findRule(s.a.XValidations, rule) == nil {
			s.report(Narrows, "+ rule "+oneLine(rule.Rule))
		} else if !slices.ContainsFunc(s.a.XValidations, identical) {
			s.report(Cosmetic, "message of rule "+oneLine(rule.Rule))
		}
	}
}

// Even where it asks less of a value, a change of topology changes what an
// apply replaces, and how a rule compares lists.
func compareTopology(s site) {
	if a, b := s.a.listType(), s.b.listType(); a != b {
		s.caution(b == "atomic" && len(s.rules) == 0, transition("list type", a, b))
	} else if a, b := s.a.XListMapKeys, s.b.XListMapKeys; !slices.Equal(a, b) {
		s.caution(len(without(a, b)) == 0 && len(s.rules) == 0, transition("list keys", strings.Join(a, ","), strings.Join(b, ",")))
	}
	if a, b := s.a.mapType(), s.b.mapType(); a != b {
		s.caution(true, transition("map type", a, b))
	}
}

func compareEmbedded(s site) {
	if a, b := s.a.XEmbeddedResource, s.b.XEmbeddedResource; a != b {
		s.report(widensIf(a && len(s.rules) == 0), transition("embedded resource", fmt.Sprint(a), fmt.Sprint(b)))
	}
}

func compareDocumentation(s site) {
	if s.a.Description != s.b.Description || s.a.Title != s.b.Title ||
		canonical(s.a.Example) != canonical(s.b.Example) || !ptr.Equal(s.a.ExternalDocs, s.b.ExternalDocs) {
		s.reworded++
	}
}
