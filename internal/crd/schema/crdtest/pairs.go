package crdtest

import (
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"pgregory.net/rapid"

	"dunnage.dev/dunnage/internal/object/meta"
)

// Family draws CRDs that could be releases of one project. Their versions take their schemas from a few related ones, so that
// versions often share a schema, as real ones do. The server may refuse a CRD: valid says whether it takes one.
type Family struct {
	t     *rapid.T
	valid func(*meta.CRD) bool
	roots []Schema
}

// NewFamily draws the schemas of a family.
func NewFamily(t *rapid.T, valid func(*meta.CRD) bool) *Family {
	f := &Family{t: t, valid: valid}
	spec := Schema{Type: "object", Properties: map[string]Schema{"a": {Type: "string"}}}
	f.try(&spec, func(s *Schema) { *s = Spec(t) })
	for range 3 {
		f.try(&spec, func(s *Schema) { *s = Changed(t, *s) })
		f.try(&spec, func(s *Schema) { s.Properties["ports"] = ports(t) })
		f.try(&spec, func(s *Schema) { s.Properties["tier"] = Decode[Schema](pick(t, tiers()...)) })
		f.try(&spec, func(s *Schema) { s.XValidations = Decode[apiextensionsv1.ValidationRules](pick(t, specRules()...)) })
		f.roots = append(f.roots, rootWith(t, *spec.DeepCopy()))
	}
	return f
}

// try edits a spec's schema, unless the server would refuse the result.
func (f *Family) try(spec *Schema, edit func(*Schema)) {
	edited := spec.DeepCopy()
	edit(edited)
	if f.valid(CRD(WithSpec("v1", *edited))) {
		*spec = *edited
	}
}

func tiers() []string {
	return []string{
		"{type: string}", "{type: string, default: gold}", "{type: string, maxLength: 8, enum: [gold, tin]}", "{type: integer}",
		"{type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}",
		"{type: string, x-kubernetes-validations: [{rule: '!oldSelf.hasValue() || self == oldSelf.value()', optionalOldSelf: true}]}",
	}
}

func specRules() []string {
	return []string{
		"[]",
		"[{rule: 'true', fieldPath: .tier}]",
		`[{rule: 'true', messageExpression: '"not " + self.tier'}]`,
		"[{rule: '!has(self.tier) || !has(oldSelf.tier) || self.tier == oldSelf.tier', fieldPath: .tier, reason: FieldValueForbidden}]",
		// The cost of this one is within the budget only if the list and its names are short.
		"[{rule: '!has(self.ports) || self.ports.all(p, self.ports.exists_one(q, q.name == p.name))'}]",
	}
}

// ports draws a list whose rules depend on its type, its keys and its limits.
func ports(t *rapid.T) Schema {
	name := Decode[Schema](pick(t, "{type: string, maxLength: 8}", "{type: string, maxLength: 4000}", "{type: string, default: http}"))
	number := Decode[Schema](pick(t,
		"{type: integer}", "{type: integer, default: 80}", "{x-kubernetes-int-or-string: true}",
		"{type: integer, x-kubernetes-validations: [{rule: self >= oldSelf}]}"))
	item := Schema{Type: "object", Properties: map[string]Schema{"name": name, "number": number}}
	list := Schema{Type: "array", Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &item}}
	list.MaxItems = pick(t, new(int64(4)), new(int64(200)), nil)
	switch keys := pick(t, []string{"name"}, []string{"name", "number"}, []string{"number"}, nil); {
	case keys != nil:
		list.XListType, list.XListMapKeys = new("map"), keys
		item.Required = slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return item.Properties[key].Default != nil })
	case pick(t, true, false):
		list.XListType, item.XMapType = new("set"), new("atomic")
	}
	list.XValidations = Decode[apiextensionsv1.ValidationRules](pick(t, "[]", "[{rule: 'self.all(p, self.exists(q, q.name == p.name))'}]"))
	return list
}

func rootWith(t *rapid.T, spec Schema) Schema {
	root := Decode[Schema](pick(t,
		"{properties: {kind: {type: string}}}",
		"{properties: {status: {type: object, properties: {replicas: {type: integer}}}}}",
		"{properties: {status: {type: object, default: {replicas: 0}, properties: {replicas: {type: integer}}}}, required: [spec]}",
		"{properties: {metadata: {type: object, properties: {name: {type: string, maxLength: 20}}}}, anyOf: [{required: [spec]}]}",
		`{properties: {}, x-kubernetes-validations: [{rule: 'self.metadata.name != "b"'}]}`))
	root.Type, root.Properties["spec"] = "object", spec
	return pick(t, root, root, root, root, Schema{Type: "object", XPreserveUnknownFields: new(true)})
}

// CRD draws a CRD that the server takes, with one to three versions.
func (f *Family) CRD() *meta.CRD {
	t := f.t
	var versions []Version
	for _, name := range pick(t, []string{"v1"}, []string{"v2"}, []string{"v1", "v2"}, []string{"v2", "v1"}, []string{"v3", "v2", "v1"}) {
		versions = append(versions, Of(name, pick(t, f.roots...)))
	}
	crd := CRD(versions...)
	if !f.valid(crd) {
		t.Skip("no valid CRD")
	}
	try := func(edit func(*meta.CRD)) {
		edited := crd.DeepCopy()
		edit(edited)
		if f.valid(edited) {
			crd = edited
		}
	}
	for _, feature := range []func(*rapid.T, *Version){selectableFields, subresources, columns} {
		try(func(crd *meta.CRD) {
			for i := range crd.Spec.Versions {
				feature(t, &crd.Spec.Versions[i])
			}
		})
	}
	last := &crd.Spec.Versions[len(versions)-1]
	last.Served = last.Storage || pick(t, true, true, false)
	return pick(t, crd, Converted(crd))
}

func selectableFields(t *rapid.T, v *Version) {
	root := v.Schema.OpenAPIV3Schema
	if _, declared := root.Properties["kind"]; declared && pick(t, false, true) {
		v.SelectableFields = append(v.SelectableFields, apiextensionsv1.SelectableField{JSONPath: ".kind"})
	}
	properties := root.Properties["spec"].Properties
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if slices.Contains([]string{"string", "integer", "boolean"}, properties[name].Type) && pick(t, true, false) {
			v.SelectableFields = append(v.SelectableFields, apiextensionsv1.SelectableField{JSONPath: ".spec." + name})
		}
	}
}

func subresources(t *rapid.T, v *Version) {
	v.Subresources = Decode[*apiextensionsv1.CustomResourceSubresources](pick(t, "null", "{status: {}}",
		"{status: {}, scale: {specReplicasPath: .spec.tier, statusReplicasPath: .status.replicas}}",
		"{scale: {specReplicasPath: .spec.a, statusReplicasPath: .status.replicas, labelSelectorPath: .spec.b}}"))
}

func columns(t *rapid.T, v *Version) {
	v.AdditionalPrinterColumns = Decode[[]apiextensionsv1.CustomResourceColumnDefinition](pick(t, "null",
		"[{name: Tier, type: string, jsonPath: .spec.tier}]", "[{name: Fence, type: integer, jsonPath: .spec.a, priority: 1}]"))
}
