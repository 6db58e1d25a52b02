package fields_test

import (
	"testing"

	"dunnage.dev/dunnage/internal/object/fields"
)

func TestPredict(t *testing.T) {
	const ab = `{"f:spec":{"f:a":{},"f:b":{}}}`
	item := func(key, set string) string { return `{"f:l":{"k:{` + key + `}":{".":{},` + set + `}}}` }
	for name, c := range map[string]struct {
		live       string
		owners     owners
		body, want string
	}{
		"a field of ours that the body lacks goes": {"spec: {a: 1, b: 1}", owners{by("dunnage", ab)}, "spec: {a: 2, c: 3}", "spec: {a: 2, c: 3}"},
		"one that another owns too stays":          {"spec: {a: 1, b: 1}", owners{by("dunnage", ab), by("other", `{"f:spec":{"f:b":{}}}`)}, "spec: {}", "spec: {b: 1}"},
		"one that nobody owns stays":               {"spec: {a: 1, c: 1}", owners{by("dunnage", ab)}, "spec: {}", "spec: {c: 1}"},
		"another's is taken back":                  {"spec: {a: 1, b: 1}", owners{by("other", ab)}, "spec: {a: 2}", "spec: {a: 2, b: 1}"},
		"a map keeps another's part":               {"spec: {a: 1, c: 1}", owners{by("dunnage", ab), by("other", `{"f:spec":{"f:c":{}}}`)}, "", "spec: {c: 1}"},
		"a plain list is replaced":                 {"l: [1, 2]", owners{by("other", `{"f:l":{}}`)}, "l: [3]", "l: [3]"},
		"a keyed list keeps another's item": {"l: [{name: old}, {name: injected}]",
			owners{by("dunnage", item(`\"name\":\"old\"`, `"f:name":{}`)), by("other", item(`\"name\":\"injected\"`, `"f:name":{}`))},
			"l: [{name: new}]", "l: [{name: injected}, {name: new}]"},
		"a part of the key may be a default": {"l: [{port: 80, protocol: TCP, name: web}]",
			owners{by("dunnage", item(`\"port\":80,\"protocol\":\"TCP\"`, `"f:port":{},"f:name":{}`))}, "l: [{port: 80}]", "l: [{port: 80, protocol: TCP}]"},
	} {
		t.Run(name, func(t *testing.T) {
			live, body := parse(t, c.live, c.owners...), parse(t, c.body)
			same(t, fields.Predict(live, body), c.want)
			same(t, live, c.live)
			same(t, body, c.body)
		})
	}
}

func TestHashMovesOnlyWithOurFields(t *testing.T) {
	ours, fewer := by("dunnage", `{"f:spec":{"f:a":{},"f:b":{}}}`), by("dunnage", `{"f:spec":{"f:a":{}}}`)
	theirs := by("other", `{"f:spec":{"f:c":{}}}`)
	for _, isCRD := range []bool{false, true} {
		hash := func(text string, entries owners) string { return fields.Hash(parse(t, text, entries...), isCRD) }
		base := hash("", owners{ours})
		for name, holds := range map[string]bool{
			"another's new field is no drift":    hash("", owners{theirs, ours}) == base,
			"a field that was taken is":          hash("", owners{fewer, theirs}) != base,
			"only a CRD's generation counts":     (hash("metadata: {generation: 2}", owners{ours}) != base) == isCRD,
			"with no field of ours it is absent": hash("", owners{theirs}) == "",
		} {
			if !holds {
				t.Errorf("for a CRD %v, it does not hold that %s", isCRD, name)
			}
		}
	}
}

func TestACRDsHashLeavesOutClaimsAndTheLock(t *testing.T) {
	hash := func(annotations string) string {
		set := `{"f:metadata":{"f:annotations":{` + annotations + `},"f:labels":{"f:a":{}}}}`
		if annotations == "" {
			set = `{"f:metadata":{"f:labels":{"f:a":{}}}}`
		}
		return fields.Hash(parse(t, "", by("dunnage", set)), true)
	}
	const ofRuns, docs = `"f:claims.dunnage.dev/1":{},"f:claims.dunnage.dev/2":{},"f:dunnage.dev/held-by":{}`, `"f:docs":{}`
	if hash(ofRuns) != hash("") || hash(ofRuns+","+docs) != hash(docs) {
		t.Error("a claim or a lock counts as drift")
	}
	if hash(ofRuns+","+docs) == hash(ofRuns) {
		t.Error("the loss of the bundle's annotation does not count as drift")
	}
}
