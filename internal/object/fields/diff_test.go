package fields_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	"dunnage.dev/dunnage/internal/crd/schema/crdtest"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

func TestDiff(t *testing.T) {
	const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
	for name, c := range map[string]struct{ before, after, want string }{
		"what the server sets":        {"metadata: {name: a, uid: x, generation: 2}, status: {a: 1}", "metadata: {name: a}", ""},
		"changed, removed and added":  {"spec: {a: 1, b: x}", "spec: {a: 2, c: {d: true}}", "spec.a 1>2; spec.b x>; spec.c.d >true"},
		"empty is not absent":         {"spec: {}", "spec: {a: '', b: {}, c: []}", `spec.a >""; spec.b >{}; spec.c >[]`},
		"items by name":               {"l: [{name: a, v: 1}, {name: b}]", "l: [{name: c}, {name: a, v: 2}]", `l[a].v 1>2; l[b] {"name":"b"}>; l[c] >{"name":"c"}`},
		"items by position":           {"l: [1, 2]", "l: [1, 3]", "l[1] 2>3"},
		"a name given twice":          {"l: [{name: a, v: 1}, {name: a, v: 2}]", "l: [{name: a, v: 3}, {name: a, v: 2}]", "l[0].v 1>3"},
		"another length":              {"l: [1]", "l: [1, 2]", "l [1]>[1,2]"},
		"another order":               {"l: [{name: a}, {name: b}]", "l: [{name: b}, {name: a}]", `l (order) ["a","b"]>["b","a"]`},
		"a change beside a new order": {"l: [{name: a, v: 1}, {name: b}]", "l: [{name: b}, {name: a, v: 2}]", `l[a].v 1>2; l (order) ["a","b"]>["b","a"]`},
		"items that have moved":       {"l: [a, b, c]", "l: [z, a, b]", `l ["a","b","c"]>["z","a","b"]`},
		"mounts of one volume": {"l: [{name: v, mountPath: /a}, {name: v, mountPath: /b}]", "l: [{name: v, mountPath: /b, readOnly: true}]",
			`l[/a] {"mountPath":"/a","name":"v"}>; l[/b].readOnly >true`},
		"one port with two protocols": {"l: [{port: 53, protocol: TCP}]", "l: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]",
			`l[53/UDP] >{"port":53,"protocol":"UDP"}`},
		"a lone claim template": {"l: [{kind: PersistentVolumeClaim, metadata: {name: data}, v: 1}]",
			"l: [{kind: PersistentVolumeClaim, metadata: {name: data}, v: 2}]", "l[data].v 1>2"},
		"a port that changes in place": {"l: [{port: 80}]", "l: [{port: 81}]", "l[0].port 80>81"},
		"a key that is a secret": {"l: [{host: a}]", "l: [{host: a}, {host: 'https://u:Zq7pw@b'}]",
			`l [{"host":"a"}]>[{"host":"a"},{"host":"https://u:(hidden)@b"}]`},
		"another type":      {"a: {b: 1}", "a: [1]", `a {"b":1}>[1]`},
		"lines stay on one": {`a: "x\ny"`, "a: x", `a "x\ny">x`},
		"a Secret": {secret + "type: a, data: {k: b2xk}, metadata: {labels: {l: a}}", secret + "type: b, data: {k: bmV3, m: bmV3}, metadata: {labels: {l: b}, annotations: {copy: new}}",
			"data.k (hidden)>(hidden); data.m >(hidden); metadata.annotations.copy >(hidden); metadata.labels.l a>b; type a>b"},
		"kubectl's copy": {"metadata: {annotations: {" + lastApplied + ": x}}", "metadata: {}", "metadata.annotations." + lastApplied + " (hidden)>"},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, change := range fields.Show(fields.Diff(parse(t, c.before), parse(t, c.after)), nil) {
				got = append(got, fmt.Sprintf("%s %s>%s", change.Field, change.Before, change.After))
			}
			if strings.Join(got, "; ") != c.want {
				t.Errorf("got  %s\nwant %s", strings.Join(got, "; "), c.want)
			}
		})
	}
}

func TestAnExcerptShowsWhereLongValuesPart(t *testing.T) {
	long := strings.Repeat("é", 500)
	changes := fields.Excerpts(fields.Diff(parse(t, "a: "+long+"old"+long), parse(t, "a: "+long+"new"+long)), nil)
	if len(changes) != 1 {
		t.Fatalf("got %v", changes)
	}
	for word, text := range map[string]string{"old": changes[0].Before, "new": changes[0].After} {
		if !strings.Contains(text, word) || !utf8.ValidString(text) || utf8.RuneCountInString(text) > 130 {
			t.Errorf("want a short text with %q, got %q", word, text)
		}
	}
}

func TestASecretIsHiddenBeforeAValueIsCut(t *testing.T) {
	value, filler := strings.Repeat("Zq7", 60), strings.Repeat("x ", 100)
	secrets := redact.New(parse(t, secret+"stringData: {a: "+value+"1, b: "+value+"2}"))
	got := fields.Excerpts(fields.Diff(parse(t, "a: "+filler+value+"1 "+filler), parse(t, "a: "+filler+value+"2 "+filler)), secrets)[0]
	if strings.Contains(fmt.Sprint(got), "Zq7") || !strings.Contains(got.After, redact.Hidden) {
		t.Errorf("got %+v", got)
	}
}

func TestAHiddenOldValueIsKnownOnlyWithItsObject(t *testing.T) {
	change := func(uid, old string) fields.Change {
		return fields.Diff(parse(t, "metadata: {uid: "+uid+"}, password: "+old), parse(t, "metadata: {}, password: new"))[0]
	}
	shown := change("a", "summer").Show(nil)
	if !change("a", "summer").Replaces(shown) || change("a", "winter").Replaces(shown) || change("b", "summer").Replaces(shown) {
		t.Errorf("%+v does not stand for exactly that value of that object", shown)
	}
	inFormat1 := plan.Change{Field: "password", Before: "summer", After: "new"}
	if !change("a", "summer").Replaces(inFormat1) || change("a", "winter").Replaces(inFormat1) {
		t.Error("a plan that showed the value is not held to it")
	}
}

// anyValue draws from so few values that two are often alike.
func anyValue(t *rapid.T, depth int) any {
	switch rapid.IntRange(0, 2*min(depth, 1)).Draw(t, "shape") {
	case 1:
		list := []any{}
		for range rapid.IntRange(0, 2).Draw(t, "items") {
			list = append(list, anyValue(t, depth-1))
		}
		return list
	case 2:
		object := map[string]any{}
		for _, key := range rapid.SliceOfN(rapid.SampledFrom([]string{"name", "k"}), 0, 3).Draw(t, "keys") {
			object[key] = anyValue(t, depth-1)
		}
		if object["name"] == "classified" {
			object["name"] = "a" // An item's name is a part of the path, not a value.
		}
		return object
	}
	return rapid.SampledFrom([]any{"classified", "", int64(1), false}).Draw(t, "value")
}

func TestDiffFindsEveryDifferenceAndShowsNoSecret(t *testing.T) {
	crdtest.Check(t, 1000, func(t *rapid.T) {
		draw := func() *unstructured.Unstructured {
			return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "data": anyValue(t, 3)}}
		}
		a, b := draw(), draw()
		changes := fields.Show(fields.Diff(a, b), nil)
		if (len(changes) == 0) != reflect.DeepEqual(a, b) || strings.Contains(fmt.Sprint(changes), "classified") {
			t.Fatalf("%v and %v differ in %v", a, b, changes)
		}
		if changes := fields.Diff(a, a.DeepCopy()); len(changes) > 0 {
			t.Fatalf("%v differs from itself in %v", a, changes)
		}
	})
}
