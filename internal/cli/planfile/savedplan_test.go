package planfile

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/api/equality"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

const golden = "testdata/format2.json"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func bundleOf(documents ...string) *bundle.Bundle {
	b := &bundle.Bundle{}
	for _, object := range fixture.Objects(strings.Join(documents, "\n---\n")) {
		b.Objects = append(b.Objects, bundle.Object{Unstructured: object})
	}
	return b
}

const settings = `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {mode: fast}}`

func secret(data string) string {
	return `{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {` + data + `}}`
}

// sample sets every field of format 2.
func sample() File {
	f := format1Sample()
	f.Sources.Regenerate, f.Settings.KeepVolumes = []string{"keys/key"}, true
	f.Bundle.Digest, f.Bundle.Salt = "hmac-sha256:41c7", "SALT"
	f.Bundle.Seals = []Seal{{Anchor: "Namespace default", Key: []byte("key"), Check: []byte("check")}}
	finding, step := &f.Plan.Findings[0], &f.Plan.Steps[0]
	finding.Field, finding.Count, finding.Digest = "spec.colour", 21, "5d1c"
	finding.Remedies = []plan.Remedy{{Action: "Keep them", Setting: "instances", Value: "keep"}, {Setting: "allow", Permit: f.Settings.Allow[0]}}
	step.Digest, step.Takes, step.Changes[0].BeforeDigest = "77ab", []plan.KindCount{{Group: "apps", Kind: "ReplicaSet", Count: 3}}, "90ef"
	return f
}

// format1Sample sets every field that format 1 has.
func format1Sample() File {
	ref, origin := bundle.Ref{Group: "example.com", Kind: "Widget", Namespace: "shop", Name: "front"}, bundle.Origin{File: "all.yaml", Line: 7}
	return File{
		Format:  format,
		Cluster: Cluster{Server: "https://k8s.example.com", ID: "7c1d6f0e-51a1-4b0c-9d55-0d0c3b1f2a44"},
		Sources: Sources{Locations: []string{"shop"}, Repo: "https://charts.example.com", Version: "1.4.0", ValueFiles: []string{"größe.yaml"}, WatchNamespaces: []string{"a"}, ReuseValues: true, ResetValues: true},
		Settings: Settings{Adopt: true, NoWait: true, NoHooks: true, Scope: "skip-crds", Instances: "keep", BackupDir: "backups",
			Allow: []plan.Permit{{Code: "field-in-use", Object: "widgets.example.com"}}},
		Bundle: must(PinOf(bundleOf(settings, secret("key: a")), bundleOf(settings, secret("key: b")))),
		Plan: &plan.Plan{Release: plan.Release{Namespace: "shop", Name: "shop"}, Operation: plan.OpUpgrade, From: 3, To: 4,
			Findings: plan.Findings{{Severity: plan.Accepted, Code: "field-in-use", Ref: ref, Origin: origin, Summary: "summary", Details: []string{"detail"}, Affected: []bundle.Ref{ref}, Hint: "hint"}},
			Steps: []plan.Step{{ID: "apply:Widget.example.com/shop/front", Action: plan.Update, Ref: ref, Origin: origin, Title: "title", Notes: []string{"note"}, Count: 2,
				Changes: []plan.Change{{Field: "spec.mode", Before: "slow", After: "fast"}}, After: []plan.Edge{{Step: "step", Reason: "its CRD", Soft: true}}}}},
	}
}

func saved(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "shop.plan")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFormat2IsWrittenAsItAlwaysWas(t *testing.T) {
	path := filepath.Join(t.TempDir(), "shop.plan")
	if err := Write(path, sample()); err != nil {
		t.Fatal(err)
	}
	var got, want any
	if err := errors.Join(json.Unmarshal(must(os.ReadFile(path)), &got), json.Unmarshal(must(os.ReadFile(golden)), &want)); err != nil {
		t.Fatal(err)
	}
	if !equality.Semantic.DeepDerivative(want, got) { // It may have more fields.
		t.Errorf("it lacks a part of %s:\n%s", golden, must(os.ReadFile(path)))
	}
}

func TestFormat1OpensWhole(t *testing.T) {
	const path = "testdata/format1.json"
	if got, err := Read(path); err != nil || !reflect.DeepEqual(got, format1Sample()) {
		t.Errorf("got %+v, %v", got, err)
	}
	for summary, want := range map[string]plan.Finding{
		"the new schema drops spec.colour, which 25 of 212 objects set":          {Field: "spec.colour", Count: 25},
		"the new schema rejects the object as a whole in 1 of 3 objects":         {Field: "the object as a whole", Count: 1},
		"2 of 9 objects set fields that version v2 lacks, and a rewrite would …": {Count: 2},
		"cannot be changed in place, and is deleted and created anew":            {},
	} {
		text := strings.Replace(string(must(os.ReadFile(path))), `"summary": "summary"`, `"summary": "`+summary+`"`, 1)
		got := must(Read(saved(t, text))).Plan.Findings[0]
		if got.Field != want.Field || got.Count != want.Count {
			t.Errorf("%s: got the field %q and the count %d", summary, got.Field, got.Count)
		}
	}
}

func TestAPlanIsReadHoweverItWasSaved(t *testing.T) {
	text := string(must(os.ReadFile(golden)))
	for name, text := range map[string]string{
		"as written":       text,
		"BOM and CRLF":     "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":           must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
		"an unknown field": strings.Replace(text, "{", `{"later": 1,`, 1),
	} {
		if got, err := Read(saved(t, text)); err != nil || !reflect.DeepEqual(got, sample()) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestWhatIsNoPlanIsRefusedWithItsCause(t *testing.T) {
	text := string(must(os.ReadFile(golden)))
	huge := saved(t, "")
	if err := os.Truncate(huge, maxBytes+1); err != nil {
		t.Fatal(err)
	}
	const notOurs = "is not a file from 'dunnage plan --out'"
	for path, want := range map[string]string{
		saved(t, ""):                                notOurs,
		saved(t, text[:len(text)/2]):                notOurs,
		saved(t, text+text):                         notOurs,
		saved(t, "kind: ConfigMap"):                 notOurs,
		saved(t, `{"release": {}, "steps": []}`):    "lacks the plan or its pins",
		saved(t, `{"dunnagePlan": 3, "plan": "x"}`): "has the format 3",
		huge:        "larger than 256 MiB",
		t.TempDir(): "read the saved plan",
	} {
		if _, err := Read(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestAPinHoldsAllButTheValuesThatAreDrawn(t *testing.T) {
	pinOf := func(first, second string) Pin {
		return must(PinOf(bundleOf(settings, secret(first)), bundleOf(settings, secret(second))))
	}
	pin := pinOf("key: a, user: x", "key: b, user: x")
	if !slices.Equal(pin.Drawn, []string{"Secret keys: stringData.key"}) {
		t.Errorf("drawn are %q", pin.Drawn)
	}
	if must(PinOf(bundleOf(secret("key: c, user: x"), settings), bundleOf(secret("key: d, user: x"), settings))).Digest != pin.Digest {
		t.Error("another draw, in another order, changes the digest")
	}
	for name, other := range map[string]Pin{
		"another value":       pinOf("key: a, user: z", "key: b, user: z"),
		"a chosen value":      pinOf("key: a, user: x", "key: a, user: x"),
		"an empty value":      pinOf(`key: "", user: x`, `key: "", user: x`),
		"another drawn value": pinOf("key: a, user: x", "key: b, user: z"),
	} {
		if other.Digest == pin.Digest {
			t.Errorf("%s leaves the digest as it is", name)
		}
	}
	for _, again := range []*bundle.Bundle{bundleOf(), bundleOf(secret("other: a")), bundleOf(secret("key: a, more: b")), bundleOf(strings.Replace(secret("key: a"), "keys", "other", 1))} {
		if _, err := PinOf(bundleOf(secret("key: a")), again); err == nil {
			t.Errorf("it pinned a bundle whose second load is %v", again.Objects)
		}
	}
}

func TestASealedPinConfirmsNothingWithoutAnAnchor(t *testing.T) {
	pinOf := func(password string) Pin {
		b := bundleOf(secret("key: " + password))
		return must(PinOf(b, b))
	}
	first, second := Anchor{"Namespace default", "uid-1"}, Anchor{"Namespace shop", "uid-2"}
	saved := pinOf("summer").Seal([]Anchor{first, second})
	for name, c := range map[string]struct {
		pin          Pin
		password     string
		anchors      []Anchor
		same, opened bool
	}{
		"the planned password":          {saved, "summer", []Anchor{first, second}, true, true},
		"an account that reads one":     {saved, "summer", []Anchor{second}, true, true},
		"another password":              {saved, "winter", []Anchor{first}, false, true},
		"another cluster":               {saved, "summer", []Anchor{{first.Name, "uid-3"}}, false, false},
		"a file without its seals":      {Pin{Digest: saved.Digest}, "summer", nil, false, true},
		"format 1":                      {pinOf("summer"), "summer", nil, true, true},
		"format 1 and another password": {pinOf("summer"), "winter", nil, false, true},
	} {
		if same, opened := c.pin.Matches(pinOf(c.password), c.anchors); same != c.same || opened != c.opened {
			t.Errorf("%s: same is %t, and opened %t", name, same, opened)
		}
	}
	if pinOf("summer").Seal([]Anchor{first}).Digest == saved.Digest {
		t.Error("two plans show that their password is the same")
	}
}

func TestAClusterIsKnownByItsIDOrElseItsAddress(t *testing.T) {
	for other, want := range map[Cluster]bool{{"b", "1"}: true, {"a", "2"}: false, {"a", ""}: true, {"b", ""}: false} {
		if got := (Cluster{"a", "1"}).Is(other); got != want {
			t.Errorf("%v: got %t", other, got)
		}
	}
}
