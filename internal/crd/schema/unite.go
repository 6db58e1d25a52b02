package schema

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
)

// drift says where a united schema makes a value look different than one of
// its two sides did: through another type, or another default. A check that
// both sides share can fail on such a value, though neither side's did.
type drift struct {
	self   bool
	fields []string // At any depth below.
}

func (d drift) any() bool { return d.self || len(d.fields) > 0 }

func (d *drift) addField(name string, below drift) {
	if below.self {
		d.fields = append(d.fields, name)
	}
	d.fields = append(d.fields, below.fields...)
}

// addElements adds the drift of a list's items or a map's values, which have no name.
func (d *drift) addElements(below drift) {
	d.self = d.self || below.self
	d.fields = append(d.fields, below.fields...)
}

func openObject() *props {
	return &props{Type: "object", XPreserveUnknownFields: ptr.To(true)}
}

// unite returns a schema that accepts and keeps the values of both a and b, with
// b's documentation, and b's default for a field that both have. It shares
// memory with both.
func unite(a, b node) (*props, drift) {
	out := &props{
		Description: b.Description, Title: b.Title, Example: b.Example, ExternalDocs: b.ExternalDocs,
		Nullable: a.Nullable || b.Nullable, Default: b.Default,
	}
	d := drift{self: a.kind() != b.kind() || a.Nullable != b.Nullable}
	wide := a
	if includes(b.kind(), a.kind()) {
		wide = b
	}
	out.Type, out.XIntOrString = wide.Type, wide.XIntOrString
	switch {
	case !includes(wide.kind(), b.kind()) || wide.kind() == "":
		if same(a, b) {
			return b.props, drift{}
		}
		out.Type, out.XIntOrString, out.XPreserveUnknownFields = "", false, ptr.To(true)
		return out, drift{self: true}
	case out.Type == "object":
		d.addElements(uniteObjects(out, a, b))
	case out.Type == "array":
		d.addElements(uniteLists(out, a, b))
	}
	switch {
	case a.kind() != b.kind():
	case formatIncludes(a.kind(), a.Format, b.Format):
		out.Format = a.Format
	case formatIncludes(a.kind(), b.Format, a.Format):
		out.Format = b.Format
	}
	if a.kind() == "string" && a.Format != b.Format {
		d.self = true
	}
	uniteLimits(out, a, b)
	uniteChecks(out, a, b, d)
	// A default is seen from above: the field's own checks apply to any value it has.
	d.self = d.self || canonical(a.Default) != canonical(b.Default)
	return out, d
}

// same reports whether b, wherever it is put, means what both a and b mean.
func same(a, b node) bool {
	return !a.implied && !b.implied && a.inOpenList == b.inOpenList && compareSchemas(a, b).cosmetic()
}

func uniteLimits(out *props, a, b node) {
	upper, lower := upperBound(b.props).looser(upperBound(a.props)), lowerBound(b.props).looser(lowerBound(a.props))
	out.Maximum, out.ExclusiveMaximum = upper.limit, upper.exclusive
	out.Minimum, out.ExclusiveMinimum = lower.limit, lower.exclusive
	ofA, ofB := sizesOf(a.props), sizesOf(b.props)
	for i, size := range sizesOf(out) {
		*size.limit = size.looser(*ofA[i].limit, *ofB[i].limit)
	}
	if a.Pattern == b.Pattern {
		out.Pattern = b.Pattern
	}
	if ptr.Equal(a.MultipleOf, b.MultipleOf) {
		out.MultipleOf = b.MultipleOf
	}
}

// uniteChecks keeps the checks of a whole value that both sides make, unless
// they could see the drift.
func uniteChecks(out *props, a, b node, d drift) {
	for _, rule := range b.XValidations {
		if findRule(a.XValidations, rule) != nil && !d.self &&
			!slices.ContainsFunc(d.fields, func(name string) bool { return mentions(rule.Rule, name) }) {
			out.XValidations = append(out.XValidations, rule)
		}
	}
	if d.any() {
		out.MinProperties, out.MaxProperties = nil, nil
		return
	}
	if len(a.Enum) > 0 && len(b.Enum) > 0 {
		out.Enum = slices.Clone(b.Enum)
		for _, value := range without(enumOf(a), enumOf(b)) {
			out.Enum = append(out.Enum, apiextensionsv1.JSON{Raw: []byte(value)})
		}
	}
	out.AllOf, out.AnyOf = shared(a.AllOf, b.AllOf), shared(a.AnyOf, b.AnyOf)
	out.OneOf, out.Not = shared(a.OneOf, b.OneOf), shared(a.Not, b.Not)
}

// shared returns the zero value unless a and b are equal.
func shared[T any](a, b T) (both T) {
	if equality.Semantic.DeepEqual(a, b) {
		return b
	}
	return both
}

func uniteObjects(out *props, a, b node) drift {
	out.XEmbeddedResource = a.XEmbeddedResource && b.XEmbeddedResource
	out.XMapType = b.XMapType
	if a.open() || b.open() {
		out.XPreserveUnknownFields = ptr.To(true)
	}
	var d drift
	switch x, y := a.AdditionalProperties, b.AdditionalProperties; {
	case a.isMeta("kind") != b.isMeta("kind"):
		out.XPreserveUnknownFields = ptr.To(true)
		return drift{self: true}
	case x == nil && y == nil:
	case x != nil && y != nil && x.Schema == nil && y.Schema == nil && x.Allows == y.Allows:
		out.AdditionalProperties = y
	case x != nil && y != nil && x.Schema != nil && y.Schema != nil:
		values, below := unite(a.others(), b.others())
		out.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: values}
		d.addElements(below)
	default:
		// No structural schema has both properties and a schema for the rest.
		out.XPreserveUnknownFields = ptr.To(true)
		return drift{self: true}
	}
	fields := map[string]props{}
	for _, name := range fieldNames(a, b) {
		p, below := uniteField(a, b, name)
		fields[name] = *p
		d.addField(name, below)
	}
	if len(fields) > 0 {
		out.Properties = fields
	}
	for _, name := range b.Required {
		// An object may leave out a required field that a would have defaulted.
		losesDefault := fields[name].Default == nil && a.Properties[name].Default != nil
		if slices.Contains(a.Required, name) && !losesDefault {
			out.Required = append(out.Required, name)
		}
	}
	return d
}

func uniteField(a, b node, name string) (*props, drift) {
	x, y := a.field(name), b.field(name)
	switch {
	case !y.exists():
		return x.props, drift{self: x.Default != nil}
	case !x.exists():
		return y.props, drift{self: y.Default != nil}
	case a.isMeta(name):
		// The server allows little in the schema of a header, and never prunes by it.
		if compareSchemas(x, y).cosmetic() {
			return y.props, drift{}
		}
		return &props{Type: metaType(name)}, drift{self: true}
	}
	return unite(x, y)
}

func uniteLists(out *props, a, b node) drift {
	items, d := unite(a.items(), b.items())
	out.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: items}
	out.XPreserveUnknownFields = shared(a.XPreserveUnknownFields, b.XPreserveUnknownFields)
	keep := a.listType() == b.listType() && slices.Equal(a.XListMapKeys, b.XListMapKeys)
	switch b.listType() {
	case "set":
		keep = keep && !d.any()
	case "map":
		keep = keep && !d.self && !slices.ContainsFunc(b.XListMapKeys, func(key string) bool {
			x, y, p := a.items().field(key), b.items().field(key), items.Properties[key]
			mayBeAbsent := p.Default == nil && !slices.Contains(items.Required, key)
			return !x.exists() || !y.exists() || canonical(x.Default) != canonical(y.Default) || mayBeAbsent
		})
	}
	if keep {
		out.XListType, out.XListMapKeys = b.XListType, b.XListMapKeys
	} else {
		d.self = true
	}
	return d
}
