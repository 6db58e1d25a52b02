package fields_test

import (
	"testing"

	"dunnage.dev/dunnage/internal/object/fields"
)

func TestSwitch(t *testing.T) {
	const rolling = "spec: {replicas: 3, strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}}"
	for name, c := range map[string]struct{ live, body, refused, want string }{
		"the server names the old member": {rolling, "spec: {strategy: {type: Recreate}}", "spec.strategy.rollingUpdate", "spec: {replicas: 3, strategy: {type: Recreate}}"},
		"the server names the new member, in the body's item": {"spec: {volumes: [{name: a, emptyDir: {}}, {name: b, emptyDir: {}}]}", "spec: {volumes: [{name: b, secret: {}}]}",
			"spec.volumes[0].secret", "spec: {volumes: [{name: a, emptyDir: {}}, {name: b, secret: {}}]}"},
		"a field of the spec is no member":    {"spec: {selector: a, more: 1}", "spec: {selector: b}", "spec.selector", ""},
		"nor is a value that merely differs":  {"spec: {a: {b: 1}}", "spec: {a: {b: 2}}", "spec.a.b", ""},
		"nor a part that the body leaves out": {rolling, "spec: {}", "spec.strategy.rollingUpdate", ""},
		"nor an item that is not there":       {"spec: {l: [{name: a, x: 1}]}", "spec: {l: [{name: a}]}", "spec.l[4].x", ""},
	} {
		t.Run(name, func(t *testing.T) {
			live := parse(t, c.live)
			if got := fields.SwitchUnions(live, parse(t, c.body), []string{c.refused}); (got == nil) != (c.want == "") {
				t.Fatalf("got %v, want %q", got, c.want)
			} else if got != nil {
				same(t, got, c.want)
			}
			same(t, live, c.live)
		})
	}
}
