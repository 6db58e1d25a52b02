package schema

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/internal/crd/schema/crdtest"
)

// withField returns a CRD whose spec has one field, x, with this schema.
func withField(schema string) CRD { return crdtest.CRD(crdtest.V("v1", "x: {"+schema+"}")) }

// patched returns a copy of crd with YAML laid over its spec, or over its first version.
func patched(crd CRD, spec, version string) CRD {
	crd = crd.DeepCopy()
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &crd.Spec); err != nil {
		panic(err)
	}
	if err := yaml.UnmarshalStrict([]byte("{"+version+"}"), &crd.Spec.Versions[0]); err != nil {
		panic(err)
	}
	return crd
}

func texts(d Diff, least Effect) []string {
	var out []string
	for _, c := range d.Changes {
		if c.Effect >= least {
			out = append(out, c.Text)
		}
	}
	return out
}

func worst(d Diff) (effect Effect) {
	for _, c := range d.Changes {
		effect = max(effect, c.Effect)
	}
	return effect
}

func checkBothWays(t *testing.T, a, b CRD, text string, there, back Effect) {
	t.Helper()
	diff := Compare(a, b)
	if worst(diff) != there || !strings.Contains(strings.Join(texts(diff, there), "\n"), text) {
		t.Errorf("got %v, want %v with %q", diff.Changes, there, text)
	}
	if diff := Compare(b, a); worst(diff) != back {
		t.Errorf("the way back: got %v, want %v", diff.Changes, back)
	}
}

func TestCompareKeywords(t *testing.T) {
	const (
		integer = "type: integer, "
		text    = "type: string, "
		list    = "type: array, items: {type: string}, "
		object  = "type: object, properties: {a: {type: string}}, "
		keyed   = "type: array, items: {type: object, required: [a, b], properties: {a: {type: string}, b: {type: string}}}, x-kubernetes-list-type: map, "
	)
	for _, c := range []struct {
		a, b, text  string
		there, back Effect
	}{
		{integer, text, "spec.x: type integer -> string", Narrows, Narrows},
		{"type: number", integer, "type number -> integer", Narrows, Widens},
		{"x-kubernetes-int-or-string: true", text, "type int-or-string -> string", Narrows, Widens},
		{"x-kubernetes-preserve-unknown-fields: true", text, "type any -> string", Narrows, Widens},
		{text, text + "format: date", "format none -> date", Narrows, Widens},
		{integer + "format: int64", integer + "format: int32", "format int64 -> int32", Narrows, Widens},
		{text + "nullable: true", text, "nullable true -> false", Narrows, Widens},
		{text, text + "default: a", `default none -> "a"`, Narrows, Narrows},
		{integer, integer + "maximum: 5", "maximum none -> 5", Narrows, Widens},
		{integer + "maximum: 5", integer + "maximum: 5, exclusiveMaximum: true", "5 -> 5 (exclusive)", Narrows, Widens},
		{integer + "minimum: 1", integer + "minimum: 2", "minimum 1 -> 2", Narrows, Widens},
		{integer + "minimum: 1", integer + "minimum: 1, exclusiveMinimum: true", "1 (exclusive)", Narrows, Widens},
		{integer, integer + "multipleOf: 2", "multipleOf none -> 2", Narrows, Widens},
		{text + "maxLength: 9", text + "maxLength: 8", "maxLength 9 -> 8", Narrows, Widens},
		{text, text + "minLength: 1", "minLength none -> 1", Narrows, Widens},
		{text + "pattern: a", text + "pattern: b", "pattern a -> b", Narrows, Narrows},
		{text, text + "enum: [a]", "enum none", Narrows, Widens},
		{text + "enum: [a, b]", text + "enum: [a]", `enum loses "b"`, Narrows, Widens},
		{text + "enum: [a, b]", text + "enum: [b, a]", "", 0, 0},
		{list, list + "maxItems: 1", "maxItems", Narrows, Widens},
		{list, list + "minItems: 1", "minItems", Narrows, Widens},
		{list, list + "uniqueItems: true", "uniqueItems", Narrows, Widens},
		{list, "type: array, items: {type: string, minLength: 1}", "spec.x[*]: minLength", Narrows, Widens},
		{list, list + "x-kubernetes-list-type: set", "list type atomic -> set", Narrows, Narrows},
		{list, list + "x-kubernetes-list-type: atomic", "", 0, 0},
		{keyed + "x-kubernetes-list-map-keys: [a, b]", keyed + "x-kubernetes-list-map-keys: [a]", "list keys a,b -> a", Narrows, Narrows},
		{object, object + "x-kubernetes-map-type: atomic", "map type", Narrows, Narrows},
		{object, object + "maxProperties: 1", "maxProperties", Narrows, Widens},
		{object, object + "minProperties: 1", "minProperties", Narrows, Widens},
		{object, object + "required: [a]", "spec.x.a: now required", Narrows, Widens},
		{object, "type: object", "- spec.x.a", Narrows, Widens},
		{"type: object", "type: object, properties: {a: {type: string, default: b}}", `+ spec.x.a, default "b"`, Narrows, Narrows},
		{object + "x-kubernetes-preserve-unknown-fields: true", object, "- spec.x.*", Narrows, Widens},
		{"type: object, x-kubernetes-preserve-unknown-fields: true", "type: object, additionalProperties: true", "- spec.x.*.*", Narrows, Widens},
		{"type: object, x-kubernetes-preserve-unknown-fields: true", object + "x-kubernetes-preserve-unknown-fields: true", "spec.x.a: type any -> string", Narrows, Widens},
		{"type: object, additionalProperties: {type: string}", object, "- spec.x.*", Narrows, Widens},
		{object, object + "x-kubernetes-embedded-resource: true", "embedded resource", Narrows, Narrows},
		{object, object + "allOf: [{required: [a]}]", "allOf", Narrows, Widens},
		{object + "anyOf: [{required: [a]}, {maxProperties: 0}]", object + "anyOf: [{required: [a]}]", "anyOf", Narrows, Widens},
		{object, object + "oneOf: [{required: [a]}]", "oneOf", Narrows, Widens},
		{object, object + "not: {required: [a]}", "not", Narrows, Widens},
		{text, text + `x-kubernetes-validations: [{rule: "self != ''"}]`, "+ rule self != ''", Narrows, Widens},
		{text + "x-kubernetes-validations: [{rule: 'true'}]", text + "x-kubernetes-validations: [{rule: 'true', message: m}]", "message of rule", Cosmetic, Cosmetic},
		{text, text + "description: d, title: t, example: e", "documentation of 1 field", Cosmetic, Cosmetic},
		{object, object + "patternProperties: {a: {type: string}}", "patternProperties changes, which is not understood", Narrows, Narrows},
		{text, text + "$ref: elsewhere", "$ref changes, which is not understood", Narrows, Narrows},
	} {
		t.Run(c.b, func(t *testing.T) { checkBothWays(t, withField(c.a), withField(c.b), c.text, c.there, c.back) })
	}
}

func TestCompareDefinitions(t *testing.T) {
	v1, v2 := crdtest.V("v1", "x: {type: string}"), crdtest.V("v2", "x: {type: string}")
	one, two := crdtest.CRD(v1), crdtest.CRD(v1, v2)
	hook := crdtest.Converted(two)
	for _, c := range []struct {
		text        string
		a, b        CRD
		there, back Effect
	}{
		{"", one, patched(one, "conversion: {strategy: None}, names: {singular: widget, listKind: WidgetList}", ""), 0, 0},
		{"+ v2", one, two, Widens, Narrows},
		{"spec.z cannot be stored in v1", one, crdtest.CRD(v1, crdtest.V("v2", "z: {type: string}")), Narrows, Narrows},
		{"lacks spec.x of v1", one, crdtest.CRD(v1, crdtest.V("v2", "")), Narrows, Narrows},
		{"+ v1beta1", one, crdtest.CRD(v1, crdtest.V("v1beta1", "")), Widens, Narrows},
		{"storage version v1 -> v2", two, crdtest.CRD(v2, v1), Narrows, Narrows},
		{"served true -> false", two, crdtest.CRD(v1, crdtest.Unserved(v2)), Narrows, Widens},
		{"scope Cluster -> Namespaced", one, patched(one, "scope: Namespaced", ""), Forbidden, Forbidden},
		{"names.kind", one, patched(one, "names: {kind: Gadget}", ""), Forbidden, Forbidden},
		{"names.listKind", one, patched(one, "names: {listKind: Widgets}", ""), Narrows, Narrows},
		{"names.shortNames", one, patched(one, "names: {shortNames: [w]}", ""), Cosmetic, Cosmetic},
		{"preserveUnknownFields", one, patched(one, "preserveUnknownFields: true", ""), Forbidden, Narrows},
		{"+ status subresource", one, patched(one, "", "subresources: {status: {}}"), Narrows, Narrows},
		{"+ scale subresource", one, patched(one, "", "subresources: {scale: {specReplicasPath: .spec.n, statusReplicasPath: .status.n}}"), Narrows, Narrows},
		{"+ selectable field .spec.x", one, patched(one, "", "selectableFields: [{jsonPath: .spec.x}]"), Widens, Narrows},
		{"deprecated", one, patched(one, "", "deprecated: true"), Cosmetic, Cosmetic},
		{"printer columns", one, patched(one, "", "additionalPrinterColumns: [{name: X, type: string, jsonPath: .spec.x}]"), Cosmetic, Cosmetic},
		{"conversion None -> Webhook", two, hook, Narrows, Narrows},
		{"default/absent:443 -> default/other:443", hook, patched(hook, "conversion: {webhook: {clientConfig: {service: {name: other}}}}", ""), Narrows, Narrows},
		{"conversionReviewVersions", hook, patched(hook, "conversion: {webhook: {conversionReviewVersions: [v1beta1]}}", ""), Narrows, Narrows},
		{"caBundle", hook, patched(hook, "conversion: {webhook: {clientConfig: {caBundle: Cg==}}}", ""), Cosmetic, Cosmetic},
	} {
		t.Run(c.text, func(t *testing.T) { checkBothWays(t, c.a, c.b, c.text, c.there, c.back) })
	}
}

func TestCovers(t *testing.T) {
	v1, v2 := crdtest.V("v1", "x: {type: string}"), crdtest.V("v2", "x: {type: string}")
	wider := crdtest.V("v1", "x: {type: string}, z: {type: string}")
	one, two := crdtest.CRD(v1), crdtest.CRD(v1, v2)
	for name, c := range map[string]struct {
		a, b          CRD
		covers, again bool
	}{
		"a further field":         {crdtest.CRD(wider), one, true, false},
		"a further version":       {two, one, true, false},
		"another storage version": {crdtest.CRD(v2, v1), two, true, true},
		"a further default":       {withField("type: string, default: a"), one, true, false},
		"different defaults":      {withField("type: string, default: a"), withField("type: string, default: b"), false, false},
		"a webhook":               {crdtest.Converted(two), two, true, false},
		"a status subresource":    {patched(one, "", "subresources: {status: {}}"), one, false, false},
		"storage that prunes":     {crdtest.CRD(v2, wider), crdtest.CRD(wider), false, false},
	} {
		if got := [2]bool{Covers(c.a, c.b), Covers(c.b, c.a)}; got != [2]bool{c.covers, c.again} {
			t.Errorf("%s: covers and is covered: %v", name, got)
		}
	}
}

func TestParse(t *testing.T) {
	parse := func(text string) (CRD, error) {
		return Parse(&unstructured.Unstructured{Object: crdtest.Decode[map[string]any]("{kind: CustomResourceDefinition, " + text + "}")})
	}
	if crd, err := parse("apiVersion: apiextensions.k8s.io/v1, spec: {names: {kind: Widget}}"); err != nil || crd.Spec.Names.ListKind != "WidgetList" {
		t.Errorf("got %v, %v", crd, err)
	}
	for text, want := range map[string]string{
		"apiVersion: apiextensions.k8s.io/v1beta1":                                "v1beta1 is not",
		"apiVersion: apiextensions.k8s.io/v1, spec: {versions: [{served: 'no'}]}": "served",
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	const x = "spec.versions[0].schema.openAPIV3Schema.properties[spec].properties[x]"
	good := withField("type: string")
	live := crdtest.Stored(crdtest.CRD(crdtest.V("v0", "")), "v0")
	live.Status.Conditions = crdtest.Decode[CRD]("{status: {conditions: [{type: Established, status: 'True'}]}}").Status.Conditions
	misnamed := good.DeepCopy()
	misnamed.Name = "gadgets.example.com"
	for name, c := range map[string]struct {
		crd, live CRD
		field     string
	}{
		"a valid one":              {good, nil, ""},
		"a stored version goes":    {good, live, ""},
		"no type":                  {withField("description: d"), nil, x + ".type"},
		"a bad default":            {withField("type: string, default: 1"), nil, x + ".default"},
		"a bad rule":               {withField("type: string, x-kubernetes-validations: [{rule: self.a}]"), nil, x + ".x-kubernetes-validations[0].rule"},
		"the wrong name":           {misnamed, nil, "metadata.name"},
		"no storage version":       {patched(good, "", "storage: false"), nil, "spec.versions"},
		"a webhook with no server": {patched(good, "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1]}}", ""), nil, "spec.conversion.webhook.clientConfig"},
		"a change of scope":        {patched(good, "scope: Namespaced", ""), live, "spec.scope"},
	} {
		got := mustRefusals(t, c.crd, c.live)
		if (len(got) == 0) != (c.field == "") || slices.ContainsFunc(got, func(p Problem) bool { return p.Field != c.field || len(p.Message) > 300 }) {
			t.Errorf("%s: got %v, want short problems at %q", name, got, c.field)
		}
	}
}
