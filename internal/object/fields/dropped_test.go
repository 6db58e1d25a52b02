package fields_test

import (
	"fmt"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/object/fields"
)

func TestFindDropped(t *testing.T) {
	const (
		item      = "spec: {l: [{name: a, v: 1}]}"
		wholeItem = `{"f:spec":{"f:l":{"k:{\"name\":\"a\"}":{".":{},"f:name":{},"f:v":{}}}}}`
		x         = `{"f:spec":{"f:x":{}}}`
	)
	for name, c := range map[string]struct{ earlier, body, live, theirs, want string }{
		"never in the bundle":       {"spec: {}", "spec: {}", "spec: {x: 1}", x, ""},
		"still in the bundle":       {"spec: {x: 1}", "spec: {x: 2}", "spec: {x: 1}", x, ""},
		"with the bundle's value":   {"spec: {x: 1}", "spec: {}", "spec: {x: 1}", x, "spec.x true"},
		"with another value":        {"spec: {x: 1}", "spec: {}", "spec: {x: 2}", x, "spec.x false"},
		"handed over to be ignored": {"spec: {x: 1}", "metadata: {annotations: {dunnage.dev/ignore-fields: spec.x}}", "spec: {x: 1}", x, ""},
		"a replica count":           {"spec: {replicas: 5}", "spec: {}", "spec: {replicas: 5}", `{"f:spec":{"f:replicas":{}}}`, ""},
		"a finalizer": {"metadata: {finalizers: [a]}", "spec: {}", "metadata: {finalizers: [a]}",
			`{"f:metadata":{"f:finalizers":{"v:\"a\"":{}}}}`, ""},
		"an item that they added": {item, "spec: {l: []}", item, wholeItem, `spec.l[name="a"] true`},
		"an item that they edited": {item, "spec: {l: []}", "spec: {l: [{name: a, v: 2}]}",
			`{"f:spec":{"f:l":{"k:{\"name\":\"a\"}":{"f:v":{}}}}}`, ""},
		"a map that has more of theirs": {"spec: {m: {a: 1}}", "spec: {}", "spec: {m: {a: 1, b: 2}}",
			`{"f:spec":{"f:m":{"f:a":{},"f:b":{}}}}`, "spec.m false"},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, field := range fields.FindDropped(parse(t, c.body), parse(t, c.live, by("other", c.theirs)), parse(t, c.earlier)) {
				got = append(got, fmt.Sprint(field.Field(), " ", field.Reclaimable))
			}
			if strings.Join(got, ", ") != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
