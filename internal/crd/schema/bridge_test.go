package schema

import (
	"slices"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/crd/schema/crdtest"
)

func TestBridgeOfAField(t *testing.T) {
	const (
		open = "x-kubernetes-preserve-unknown-fields: true"
		rule = ", x-kubernetes-validations: [{rule: has(self.a)}, {rule: has(self.b)}]"
		list = "type: array, items: {type: string, maxLength: 10}, x-kubernetes-validations: [{rule: 'self.all(a, self.all(b, a == b))'}]"
	)
	for name, c := range map[string]struct{ from, to, want string }{
		"looser limits":  {"type: integer, minimum: 1, maximum: 5", "type: integer, minimum: 2, maximum: 9", "type: integer, minimum: 1, maximum: 9"},
		"both enums":     {"type: string, enum: [a, b]", "type: string, enum: [b, c]", "type: string, enum: [a, b, c]"},
		"two patterns":   {"type: string, pattern: a", "type: string, pattern: b", "type: string"},
		"a wider type":   {"type: number", "type: integer", "type: number"},
		"another type":   {"type: string", "type: integer", open},
		"a new default":  {"type: string, default: a", "type: string, default: b", "type: string, default: b"},
		"a default goes": {"type: string, default: a", "type: string", "type: string"},
		"fields of both, with their defaults": {
			"type: object, required: [a], properties: {a: {type: string, default: a}}",
			"type: object, required: [b], properties: {b: {type: string, default: b}}",
			"type: object, properties: {a: {type: string, default: a}, b: {type: string, default: b}}",
		},
		"a rule that mentions a typeless field": {
			"type: object, properties: {a: {type: string}, b: {type: string}}" + rule,
			"type: object, properties: {a: {type: integer}, b: {type: string}}" + rule,
			"type: object, properties: {a: {" + open + "}, b: {type: string}}, x-kubernetes-validations: [{rule: has(self.b)}]",
		},
		"a rule that costs too much under looser limits": {
			list + ", maxItems: 9", strings.Replace(list, "maxLength: 10", "minLength: 1", 1) + ", maxItems: 2", "type: array, items: {type: string}, maxItems: 9",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := Compare(withField(c.want), mustBridge(t, withField(c.from), withField(c.to))); !diff.Empty() {
				t.Error(texts(diff, Cosmetic))
			}
		})
	}
}

func TestBridgeOfVersions(t *testing.T) {
	v1, v2 := crdtest.V("v1", "old: {type: string}"), crdtest.V("v2", "new: {type: string}")
	const both = "old: {type: string}, new: {type: string}"
	roomy := crdtest.CRD(crdtest.V("v1", both), crdtest.V("v2", both))
	converted := crdtest.Converted(crdtest.CRD(v1, v2))
	status := patched(crdtest.CRD(v1), "", "subresources: {status: {}}")
	for name, c := range map[string]struct{ from, to, want CRD }{
		"no webhook":                  {crdtest.CRD(v1), crdtest.CRD(v2), roomy},
		"a webhook comes":             {crdtest.CRD(v1), crdtest.Converted(crdtest.CRD(v2, v1)), crdtest.CRD(v1, v2)},
		"a webhook converts and goes": {converted, crdtest.CRD(v2), converted},
		"a webhook goes unasked":      {crdtest.Converted(crdtest.CRD(v1)), crdtest.CRD(v2), crdtest.Converted(roomy)},
		"a version stays served":      {crdtest.CRD(v1, v2), crdtest.CRD(v1, crdtest.Unserved(v2)), crdtest.CRD(v1, v2)},
		"a subresource stays":         {status, crdtest.CRD(v1), status},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := Compare(c.want, mustBridge(t, c.from, c.to)); !diff.Empty() {
				t.Error(texts(diff, Cosmetic))
			}
		})
	}
}

func TestBridgeKeepsUnknownFieldsOfACRDThatNeverPruned(t *testing.T) {
	to := withField("type: string, default: a")
	bridge := mustBridge(t, patched(withField("type: string"), "preserveUnknownFields: true", ""), to)
	obj := crdtest.Widget("v1", "spec: {unknown: 1}").Object
	if kept := mustEndpoint(t, bridge, "v1").pruned(obj); encode(kept) != encode(obj) {
		t.Errorf("got %v", kept)
	}
}

func TestBridgeRefusesWhatTheServerForbids(t *testing.T) {
	from := withField("type: string")
	if _, err := Bridge(from, patched(from, "scope: Namespaced", "")); err == nil || !strings.Contains(err.Error(), "scope") {
		t.Errorf("got %v", err)
	}
}

func TestExtendKeepsItsOwnDefaults(t *testing.T) {
	crd := withField("type: string, default: a")
	wide, err := Extend(crd, crdtest.CRD(crdtest.V("v1", "x: {type: string, default: b}, z: {type: string}")))
	if err != nil {
		t.Fatal(err)
	}
	if got := texts(Compare(crd, wide), Cosmetic); !slices.Equal(got, []string{"+ spec.z"}) {
		t.Errorf("got %q", got)
	}
}
