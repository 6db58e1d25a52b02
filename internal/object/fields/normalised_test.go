package fields_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/object/fields"
)

func TestKeepNormalised(t *testing.T) {
	for name, c := range map[string]struct {
		earlier, body, live, manager string
		kept                         bool
	}{
		"a duration":                    {"1h", "1h", "1h0m0s", "operator", true},
		"a quantity":                    {"1024Mi", "1024Mi", "1Gi", "operator", true},
		"a number as a quantity":        {"0.5", "0.5", "500m", "operator", true},
		"a time":                        {"''", "'2030-01-01T01:00:00+01:00'", "'2030-01-01T00:00:00Z'", "operator", true},
		"a version":                     {"v1.2.3-rc.1", "v1.2.3-rc.1", "1.2.3-rc.1", "operator", true},
		"a short version":               {"'1.2'", "'1.2'", "1.2.0", "operator", true},
		"a tag that has gained its v":   {"1.2.3", "v1.2.3", "1.2.3", "operator", false},
		"a later version":               {"v1.2.3", "v1.2.3", "1.2.4", "operator", false},
		"a person's spelling":           {"1h", "1h", "1h0m0s", "kubectl-edit", false},
		"another amount":                {"1h", "1h", "2h0m0s", "operator", false},
		"another version":               {"'1.10'", "'1.10'", "'1.1'", "operator", false},
		"a hash that looks like a sum":  {"'1e999999999'", "'1e999999999'", "abc", "operator", false},
		"a list with defaults":          {"[{a: 1h}]", "[{a: 1h}]", "[{a: 1h0m0s, b: 1}]", "operator", true},
		"a list whose item has lost b":  {"[{a: 1h, b: 1}]", "[{a: 1h}]", "[{a: 1h0m0s, b: 1}]", "operator", false},
		"a list that has one more item": {"[a]", "[a]", "[a, b]", "operator", false},
	} {
		t.Run(name, func(t *testing.T) {
			spec := func(value string) string { return "spec: {x: " + value + "}" }
			body, live := parse(t, spec(c.body)), parse(t, spec(c.live), by(c.manager, `{"f:spec":{"f:x":{}}}`))
			want := c.body
			if c.kept {
				want = c.live
			}
			same(t, fields.KeepNormalised(body, live, []*unstructured.Unstructured{parse(t, spec(c.earlier))}), spec(want))
			same(t, body, spec(c.body))
		})
	}
}

func TestKeepNormalisedRestoresWhatWasRemovedWithItsZeros(t *testing.T) {
	body := parse(t, "spec: {paused: false, tls: {port: 1, verify: false}, users: [{name: a, admin: false}, {name: b, admin: false}]}")
	live := parse(t, "spec: {x: 1, users: [{name: a}, {name: c}]}", by("dunnage", `{}`), by("operator", `{"f:spec":{"f:x":{}}}`))
	same(t, fields.KeepNormalised(body, live, []*unstructured.Unstructured{body}),
		"spec: {tls: {port: 1, verify: false}, users: [{name: a}, {name: b, admin: false}]}")
}
