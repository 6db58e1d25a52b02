package schema

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/crd/schema/crdtest"
)

// verdict returns the harms to an object, then the gaps, as "lost spec.x, gap v2".
func verdict(t *testing.T, j *Judge, views ...*unstructured.Unstructured) string {
	t.Helper()
	before := encode(views)
	harms, err := j.Object(t.Context(), views...)
	if err != nil || encode(views) != before {
		t.Fatalf("got %v, or the object changed", err)
	}
	var words []string
	for _, h := range harms {
		words = append(words, map[HarmKind]string{Lost: "lost ", Invalid: "invalid ", Defaulted: "defaulted ", DefaultDiffers: "differs "}[h.Kind]+h.Field)
	}
	for _, gap := range j.Gaps() {
		words = append(words, "gap "+gap.Version)
	}
	return strings.Join(words, ", ")
}

func mustJudge(t *testing.T, from, to CRD, opts JudgeOptions) *Judge {
	t.Helper()
	j, err := NewJudge(from, to, opts)
	if err != nil {
		t.Fatal(err)
	}
	return j
}

func TestJudgeFields(t *testing.T) {
	const (
		text   = "x: {type: string}"
		byA    = "x: {type: string, default: a}"
		byB    = "x: {type: string, default: b}"
		limits = "x: {type: integer, maximum: 5}, z: {type: integer}"
		inner  = "{type: object, properties: {a: {type: string}}}"
	)
	rule := func(r string) string { return "x: {type: string, x-kubernetes-validations: [" + r + "]}" }
	for name, c := range map[string]struct{ from, to, spec, want string }{
		"a used field goes":                {text, "", "x: a", "lost spec.x"},
		"an unused field goes":             {text, "", "", ""},
		"false is a value":                 {"x: {type: boolean}", "", "x: false", "lost spec.x"},
		"so is an empty object":            {"x: {type: object}", "", "x: {}", "lost spec.x"},
		"null is not":                      {"x: {type: string, nullable: true}", text, "x: null", ""},
		"in a list":                        {"x: {type: array, items: " + inner + "}", "x: {type: array, items: {type: object}}", "x: [{a: a}, {a: b}]", "lost spec.x[*].a"},
		"in a map":                         {"x: {type: object, additionalProperties: " + inner + "}", "x: {type: object, additionalProperties: {type: object}}", "x: {k: {a: a}}", "lost spec.x.*.a"},
		"unknown fields are pruned":        {"x: {type: object, x-kubernetes-preserve-unknown-fields: true}", "x: " + inner, "x: {a: a, b: b}", "lost spec.x.b"},
		"only a default goes":              {byA, "", "x: a", ""},
		"nested defaults go":               {"x: {type: object, default: {}, properties: {a: {type: number, default: 1.0}}}", "", "x: {a: 1}", ""},
		"more than a default goes":         {byA, "", "x: b", "lost spec.x"},
		"a default comes":                  {text, byA, "", "defaulted spec.x"},
		"it comes to a set field":          {text, byA, "x: b", ""},
		"a default changes":                {byA, byB, "x: a", "differs spec.x"},
		"a default is taken away":          {byA, text, "x: a", "differs spec.x"},
		"it changes on a set field":        {byA, byB, "x: c", ""},
		"another type":                     {text, "x: {type: integer}", "x: a", "invalid spec.x"},
		"a limit that is met":              {limits, "x: {type: integer, maximum: 3}", "x: 3", ""},
		"a limit that is not":              {limits, "x: {type: integer, maximum: 3}", "x: 4", "invalid spec.x"},
		"invalid already":                  {limits, "x: {type: integer, maximum: 3}", "x: 9", ""},
		"and now in another field":         {limits, "x: {type: integer, maximum: 5}, z: {type: integer, minimum: 1}", "x: 9, z: 0", "invalid spec.z"},
		"and now by another limit":         {limits, "x: {type: integer, maximum: 5, multipleOf: 2}", "x: 9", "invalid spec.x"},
		"by a pattern that changes":        {"x: {type: string, pattern: ^b}", "x: {type: string, pattern: ^c}", "x: a", ""},
		"by a limit that is exclusive now": {limits, "x: {type: integer, maximum: 5, exclusiveMaximum: true}", "x: 9", ""},
		"by a rule that stays":             {rule(`{rule: "self != 'a'"}`), rule(`{rule: "self != 'a'"}, {rule: "self != 'b'"}`), "x: a", ""},
		"and now by a second rule":         {rule(`{rule: "self != 'a'"}`), rule(`{rule: "self != 'a'"}, {rule: "size(self) > 1"}`), "x: a", "invalid spec.x"},
		"and now by its type":              {limits, text, "x: 9", "invalid spec.x"},
		"a list becomes a set":             {"x: {type: array, items: {type: string}}", "x: {type: array, items: {type: string}, x-kubernetes-list-type: set}", "x: [a, a]", "invalid spec.x[*]"},
		"a rule":                           {text, rule(`{rule: "self != 'a'"}`), "x: a", "invalid spec.x"},
		"a field turns immutable":          {text, rule("{rule: self == oldSelf}"), "x: a", ""},
		"a rule spares old objects":        {text, rule(`{rule: "oldSelf.hasValue() || self != 'a'", optionalOldSelf: true}`), "x: a", ""},
	} {
		t.Run(name, func(t *testing.T) {
			j := mustJudge(t, crdtest.CRD(crdtest.V("v1", c.from)), crdtest.CRD(crdtest.V("v1", c.to)), JudgeOptions{})
			if got := verdict(t, j, crdtest.Widget("v1", "spec: {"+c.spec+"}")); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestADefaultThatAWriteStoredDoesNotChange(t *testing.T) {
	from := withField("type: string, default: a")
	from.ObjectMeta = crdtest.Decode[CRD]("{metadata: {generation: 2, managedFields: [{time: '2030-01-02T00:00:00Z', fieldsV1: {'f:spec': {}}}]}}").ObjectMeta
	j := mustJudge(t, from, withField("type: string, default: b"), JudgeOptions{})
	for day, want := range map[string]string{"01": "differs spec.x", "02": "differs spec.x", "03": ""} {
		obj := crdtest.Widget("v1", "spec: {x: a}, metadata: {managedFields: [{apiVersion: example.com/v1, time: '2030-01-"+day+"T00:00:00Z'}]}")
		if got := verdict(t, j, obj); got != want {
			t.Errorf("written on day %s: got %q, want %q", day, got, want)
		}
	}
}

func TestJudgeVersions(t *testing.T) {
	crd, hook, stored, off := crdtest.CRD, crdtest.Converted, crdtest.Stored, crdtest.Unserved
	// A version has a string field for each letter; one in upper case is required.
	v := func(name, letters string) crdVersion {
		spec := props{Type: "object", Properties: map[string]props{}}
		for _, letter := range strings.Split(letters, "") {
			lower := strings.ToLower(letter)
			if spec.Properties[lower] = (props{Type: "string"}); lower != letter {
				spec.Required = append(spec.Required, lower)
			}
		}
		return crdtest.WithSpec(name, spec)
	}
	moved := stored(crd(v("v2", "b"), v("v1", "ab")), "v1", "v2")
	converts := hook(stored(crd(v("v2", "b"), v("v1", "a")), "v1", "v2"))
	for _, c := range []struct {
		name     string
		from, to CRD
		rewrites bool
		// writer is the version that the object was written through. Views are the
		// fields that it shows in each version that must be read.
		writer, views, want string
	}{
		{"storage moves to a version without the field", crd(v("v1", "ab")), crd(v("v2", "b"), v("v1", "ab")), false, "v1", "v1=ab", "lost spec.a"},
		{"storage moves to one with it", crd(v("v1", "a")), crd(v("v2", "ab")), false, "v1", "v1=a", ""},
		{"storage moves to one that wants more", crd(v("v1", "a")), crd(v("v2", "aB")), false, "v1", "v1=a", "invalid spec.b"},
		{"a stored version goes with a field that storage hides", moved, crd(v("v2", "b")), false, "v1", "v1=ab", "lost spec.a"},
		{"it stops being served", moved, crd(v("v2", "b"), off(v("v1", "ab"))), false, "v1", "v1=ab", "lost spec.a"},
		{"it stays, and the change is about something else", moved, crd(v("v2", "B"), v("v1", "ab")), false, "v1", "v1=ab", ""},
		{"two versions show half each", stored(crd(v("v2", "B"), v("v1", "a")), "v1", "v2"), crd(v("v2", "B")), false, "v2", "v1= v2=b", ""},
		{"the version that may store it drops a field", stored(crd(v("v2", "a"), v("v1", "a")), "v1", "v2"), crd(v("v2", "a"), v("v1", "")), false, "v2", "v2=a", "lost spec.a"},
		{"but it is rewritten first", stored(crd(v("v2", "a"), v("v1", "a")), "v1", "v2"), crd(v("v2", "a"), v("v1", "")), true, "v2", "v2=a", ""},
		{"a version that cannot store it drops a field", stored(crd(v("v2", "ab"), v("v1", "a")), "v1", "v2"), crd(v("v2", "ab"), v("v1", "")), false, "v2", "v2=ab", ""},
		{"the version that it is written through drops a field", crd(v("v1", "a"), v("v2", "a")), crd(v("v1", "a"), v("v2", "")), false, "v2", "v1=a", "lost spec.a"},
		{"a version that nobody writes through does", crd(v("v1", "a"), v("v1beta1", "a")), crd(v("v1", "a"), v("v1beta1", "B")), false, "v1", "v1=a", ""},
		{"the version that kubectl prefers does", crd(v("v1", "a"), v("v2", "a")), crd(v("v1", "a"), v("v2", "B")), false, "v1", "v1=a", "lost spec.a"},
		{"it comes without the field", crd(v("v1", "ab")), crd(v("v1", "ab"), v("v2", "b")), false, "v1", "v1=ab", "lost spec.a"},
		{"it starts being served", crd(v("v1", "ab"), off(v("v2", "b"))), crd(v("v1", "ab"), v("v2", "b")), false, "v1", "v1=ab", "lost spec.a"},
		{"it lacked the field before", crd(v("v1", "ab"), v("v2", "b")), crd(v("v1", "aB"), v("v2", "b")), false, "v1", "v1=ab", ""},
		{"an unserved stored version is seen through another", stored(crd(v("v2", "a"), off(v("v1", "a"))), "v1", "v2"), crd(v("v2", "")), false, "v1", "v2=a", "lost spec.a"},
		{"it is not, and goes", stored(crd(v("v2", "b"), off(v("v1", "ab"))), "v1", "v2"), crd(v("v2", "b")), false, "v1", "v2=b", "gap v1"},
		{"it is not, and stays", stored(crd(v("v2", "b"), off(v("v1", "ab"))), "v1", "v2"), crd(v("v2", "B"), off(v("v1", "ab"))), false, "v1", "v2=b", ""},
		{"nothing is served", crd(off(v("v1", "a"))), crd(v("v1", "A")), false, "v1", "", "gap v1"},

		{"a webhook comes with a new shape", crd(v("v1", "a")), hook(crd(v("v2", "B"), v("v1", "a"))), false, "v1", "v1=a", "gap v2"},
		{"and the old version drops a field", crd(v("v1", "a")), hook(crd(v("v2", "b"), v("v1", ""))), false, "v1", "v1=a", "lost spec.a, gap v2"},
		{"a webhook comes, and storage stays", crd(v("v1", "a")), hook(crd(v("v1", "a"), v("v2", "B"))), false, "v1", "v1=a", ""},

		{"a webhook stays, and a stored version goes", converts, hook(crd(v("v2", "b"))), false, "v1", "v2=b v1=a", ""},
		{"the storage version drops a field", converts, hook(crd(v("v2", ""), v("v1", "a"))), false, "v1", "v2=b v1=a", "lost spec.b"},
		{"the old version drops one", converts, hook(crd(v("v2", "b"), v("v1", ""))), false, "v2", "v2=b v1=a", "lost spec.a"},
		{"storage moves to a version that it does not know yet", converts, hook(crd(v("v3", "C"), v("v2", "b"))), false, "v1", "v2=b v1=a", "gap v3"},
		{"an unserved stored version drops a field", hook(stored(crd(v("v2", "b"), off(v("v1", "a"))), "v1", "v2")), hook(crd(v("v2", "b"), off(v("v1", "")))), false, "v1", "v2=b", "gap v1"},

		{"a webhook converts back, and goes", converts, crd(v("v1", "a")), false, "v2", "v2=b v1=a", ""},
		{"to a version that drops a field", converts, crd(v("v1", "")), false, "v2", "v2=b v1=a", "lost spec.a"},
		{"it goes, and leaves a client of another shape", converts, crd(v("v2", "b"), v("v1", "a")), false, "v1", "v2=b v1=a", "lost spec.b"},
		{"it goes, and that version is not served", converts, crd(v("v2", "b"), off(v("v1", "a"))), false, "v1", "v2=b v1=a", ""},
		{"it goes without knowing the new storage version", converts, crd(v("v3", "b")), false, "v1", "v2=b v1=a", "lost spec.a"},
		{"it goes, and the new storage version cannot be read", hook(crd(v("v2", "b"), off(v("v1", "a")))), crd(v("v1", "a")), false, "v2", "v2=b", "gap v1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			j := mustJudge(t, c.from, c.to, JudgeOptions{Rewrites: c.rewrites})
			var versions []string
			var views []*unstructured.Unstructured
			for view := range strings.FieldsSeq(c.views) {
				version, letters, _ := strings.Cut(view, "=")
				spec := ""
				for _, letter := range letters {
					spec += string(letter) + ": set, "
				}
				versions = append(versions, version)
				views = append(views, crdtest.Widget(version, "spec: {"+spec+"}, metadata: {managedFields: [{apiVersion: example.com/"+c.writer+"}]}"))
			}
			if !slices.Equal(slices.Sorted(slices.Values(j.Versions())), slices.Sorted(slices.Values(versions))) {
				t.Errorf("reads %v, want %v", j.Versions(), versions)
			}
			if got := verdict(t, j, views...); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestJudgeSeesObjectsAsTheRunLeavesThem(t *testing.T) {
	from := withField("type: string")
	to := crdtest.CRD(crdtest.V("v1", "z: {type: integer, maximum: 1}"))
	for want, projected := range map[string]*unstructured.Unstructured{
		"":               nil,
		"invalid spec.z": crdtest.Widget("v1", "spec: {z: 2}"),
		"lost spec.x":    crdtest.Widget("v1", "spec: {x: a, z: 1}"),
	} {
		j := mustJudge(t, from, to, JudgeOptions{Project: func(*unstructured.Unstructured) *unstructured.Unstructured { return projected }})
		if got := verdict(t, j, crdtest.Widget("v1", "spec: {x: a}")); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRewrites(t *testing.T) {
	crd, hook := crdtest.CRD, crdtest.Converted
	v1, same, wider := crdtest.V("v1", "a: {type: string}"), crdtest.V("v2", "a: {type: string}"), crdtest.V("v2", "a: {type: string}, b: {type: string}")
	resumed := crdtest.Stored(crd(wider, crdtest.V("v1", "a: {type: string}, b: {type: string}")), "v1", "v2")
	for name, c := range map[string]struct {
		from, to CRD
		want     bool
	}{
		"a stored version goes":           {crd(v1), crd(same), true},
		"another version goes":            {crd(v1, same), crd(v1), false},
		"storage moves":                   {crd(v1), crd(same, v1), false},
		"to a version with a new field":   {crd(v1), crd(wider, v1), true},
		"with a webhook":                  {crd(v1), hook(crd(wider, v1)), false},
		"a bridge has made room for it":   {resumed, crd(wider, v1), true},
		"it moved long ago":               {crdtest.Stored(crd(wider, v1), "v1", "v2"), crd(wider, v1), false},
		"a stored version's webhook goes": {hook(crd(v1, same)), crd(same, v1), true},
	} {
		if got := Rewrites(c.from, c.to); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
