package fields_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

func configMap(text string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"kind": "ConfigMap", "metadata": map[string]any{"uid": "u"}, "data": map[string]any{"file": text},
	}}
}

func TestLongValuesGetADiffThatHasNoSecret(t *testing.T) {
	key := func(body string) string {
		return "-----BEGIN PRIVATE KEY-----\n" + body + "\n" + body + "\n-----END PRIVATE KEY-----\n"
	}
	packed := func(more string) string {
		return `{"text":"` + strings.Repeat("x ", 300) + `","panels":[{"id":1,` + more + `}]}`
	}
	for name, c := range map[string]struct{ before, after, want string }{
		"one line of many": {"a\nb\nc\nd\ne\nf\n", "a\nb\nc\nd\ne\nF\n", "@@ -3,4 +3,4 @@\n c\n d\n e\n-f\n+F\n"},
		"only a password": {"user: a\npassword: Zq7old\n", "user: a\npassword: Zq7new\n",
			"@@ -1,2 +1,2 @@\n user: a\n-password: (hidden)\n+password: (hidden)\n"},
		"beside a password": {"[db]\npassword = Zq7old\ntls = on", "[db]\npassword = Zq7old\ntls = off",
			"@@ -1,3 +1,3 @@\n [db]\n password = (hidden)\n-tls = on\n+tls = off\n"},
		"a token below its key": {"tokens:\n- Zq7a81Kd02Lx\n", "tokens:\n- Zq7a81Kd02Lx\n- Zq7b93Je71Mc\n",
			"@@ -1,2 +1,3 @@\n tokens:\n - (hidden)\n+- (hidden)\n"},
		"a private key":      {key("Zq7old"), key("Zq7new"), "\\ Hidden lines differ too\n"},
		"packed JSON":        {packed(`"unit":"s"`), packed(`"unit":"ms"`), "-panels[0].unit: s\n+panels[0].unit: ms\n"},
		"a password in JSON": {packed(`"password":"Zq7old"`), packed(`"password":"Zq7new"`), `+   "password": "(hidden)"`},
		"beside a password in JSON": {packed(`"password":"Zq7old","unit":"s"`), packed(`"password":"Zq7old","unit":"ms"`),
			"-panels[0].unit: s\n+panels[0].unit: ms\n"},
		"a password and more in JSON": {packed(`"password":"Zq7old","unit":"s"`), packed(`"password":"Zq7new","unit":"ms"`),
			`+   "password": "(hidden)"`},
		"a key twice, in JSON": {packed(`"a":1,"b":1`), packed(`"a":9,"a":1,"b":2`), `+   "a": 9,`},
	} {
		got := fields.Show(fields.Diff(configMap(c.before), configMap(c.after)), nil)
		if len(got) != 1 || !strings.Contains(got[0].Diff, c.want) || strings.Contains(fmt.Sprint(got), "Zq7") {
			t.Errorf("%s: got %q, want the diff %q", name, got, c.want)
		}
	}
}

func TestASecretInTheKeyOfAnItemIsHidden(t *testing.T) {
	secrets := redact.New(parse(t, "kind: Secret, stringData: {a: correcthorsebattery}"))
	for _, list := range []string{
		"[{path: /hook/correcthorsebattery, port: %d}, {path: /, port: 1}]",
		"[{name: correcthorsebattery, size: %d}]",
		"[{host: Y29ycmVjdGhvcnNlYmF0dGVyeQ==, size: %d}]",
	} {
		changes := fields.Diff(parse(t, "l: "+fmt.Sprintf(list, 1)), parse(t, "l: "+fmt.Sprintf(list, 2)))
		got := fmt.Sprint(fields.Show(changes, secrets), fields.Excerpts(changes, secrets))
		if strings.Contains(got, "horse") || strings.Contains(got, "Y29y") {
			t.Errorf("%s: got %s", list, got)
		}
	}
}

func TestRulesThatDifferInASecretAreNotCalledTheSame(t *testing.T) {
	const role = `apiVersion: rbac.authorization.k8s.io/v1, kind: Role, ` +
		`rules: [{apiGroups: [""], resources: [pods], verbs: [get], resourceNames: [%s]}]`
	secrets := redact.New(parse(t, "kind: Secret, stringData: {a: Zq7-old, b: Zq7-new}"))
	got := fields.Show(fields.Diff(parse(t, fmt.Sprintf(role, "Zq7-old")), parse(t, fmt.Sprintf(role, "Zq7-new"))), secrets)
	if len(got) != 1 || got[0].Diff != "\\ The rules differ in what is hidden\n" {
		t.Errorf("got %q", got)
	}
}

func TestARuleThatLosesAnEmptyNameGainsEveryObject(t *testing.T) {
	const role = `apiVersion: rbac.authorization.k8s.io/v1, kind: Role, rules: [{apiGroups: [""], resources: [secrets], verbs: [get]%s}]`
	got := fields.Show(fields.Diff(parse(t, fmt.Sprintf(role, `, resourceNames: [""]`)), parse(t, fmt.Sprintf(role, ""))), nil)
	if len(got) != 1 || got[0].Diff != "+get on secrets\n-get on secrets, named \"\"\n" {
		t.Errorf("got %q", got)
	}
}

func TestAValueIsShownWhole(t *testing.T) {
	long := strings.Repeat("x", 5000)
	got := fields.Show(fields.Diff(configMap("a"+long), configMap("b"+long)), nil)
	if want := (plan.Change{Field: "data.file", Before: "a" + long, After: "b" + long}); len(got) != 1 || got[0] != want {
		t.Errorf("got %.200v", got)
	}
}

func TestARoleGetsARuleDiff(t *testing.T) {
	const role = "apiVersion: rbac.authorization.k8s.io/v1, kind: Role, rules: "
	before := parse(t, role+`[{apiGroups: [""], resources: [pods, services], verbs: [get, list]}]`)
	for rules, want := range map[string]string{
		`[{apiGroups: [""], resources: [pods], verbs: [get, list, delete]}, {apiGroups: ["*"], resources: ["*"], verbs: [get]}]`: "" +
			"+get on * in every API group\n+delete on pods\n-get, list on services\n",
		`[{apiGroups: [""], resources: [services, pods], verbs: [list]}, {apiGroups: [""], resources: [pods, services], verbs: [get]}]`: "" +
			"\\ The rules are spelled differently, and allow the same\n",
	} {
		got := fields.Show(fields.Diff(before, parse(t, role+rules)), new(redact.Redactor))
		if len(got) != 1 || got[0].Diff != want {
			t.Errorf("got %q, want the diff %q", got, want)
		}
	}
}

func TestASavedPlanOfFormat1IsJudgedAsItWasWritten(t *testing.T) {
	x := func(n int) string { return strings.Repeat("x", n) }
	cut := []plan.Change{{Field: "v", Before: "..." + x(30) + "old", After: "..." + x(30) + "new"}}
	shifted := []plan.Change{{Field: "l[0]", Before: "a", After: "z"}, {Field: "l[1]", Before: "b", After: "a"}}
	for name, c := range map[string]struct {
		before, after string
		saved         []plan.Change
		want          bool
	}{
		"a cut value":                  {"v: " + x(200) + "old", "v: " + x(200) + "new", cut, true},
		"edited where it was shown":    {"v: " + x(200) + "odd", "v: " + x(200) + "new", cut, false},
		"edited before the cut":        {"v: z" + x(199) + "old", "v: " + x(200) + "new", cut, false},
		"a new value, generated again": {"v: " + x(200) + "old", "v: " + x(200) + "other", cut, true},
		"a list by position":           {"l: [a, b]", "l: [z, a]", shifted, true},
		"a list by position, edited":   {"l: [a, c]", "l: [z, a]", shifted, false},
		"a keyed list, whole":          {"l: [{port: 1}]", "l: [{port: 1}, {port: 2}]", []plan.Change{{Field: "l", Before: `[{"port":1}]`}}, true},
		"a field that it only counted": {"a: b", "", []plan.Change{{Field: "and 1 more"}}, false},
	} {
		changes := fields.Diff(parse(t, c.before), parse(t, c.after))
		if got := len(fields.ShownInFormat1(changes, c.saved, true)) == len(changes); got != c.want {
			t.Errorf("%s: all is shown: %t, want %t", name, got, c.want)
		}
	}
}

func TestAChangeOfTypeIsQuoted(t *testing.T) {
	for _, tc := range []struct {
		before, after any
		want          string
	}{
		{int64(8080), "8080", `8080 -> "8080"`}, {"true", true, `"true" -> true`}, {"80", "81", "80 -> 81"}, {int64(80), "http", "80 -> http"},
	} {
		with := func(port any) *unstructured.Unstructured {
			return &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"port": port}}}
		}
		changes := fields.Diff(with(tc.before), with(tc.after))
		for _, shown := range []plan.Change{changes[0].Show(nil), fields.Excerpts(changes, nil)[0]} {
			if got := shown.Before + " -> " + shown.After; got != tc.want || !changes[0].Replaces(shown) {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		}
	}
}
