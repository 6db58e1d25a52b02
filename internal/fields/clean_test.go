package fields_test

import (
	"errors"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/fields"
)

func TestScrub(t *testing.T) {
	// The values are "hunter2", "hunter2-admin\n" and "1".
	const data = "data: {a: aHVudGVyMg==, b: aHVudGVyMi1hZG1pbgo=, c: MQ==}"
	for name, c := range map[string]struct{ object, message, want string }{
		"a value":                  {secret + data, `denied: "hunter2" and hunter2`, `denied: "(hidden)" and (hidden)`},
		"an encoded value":         {secret + data, "got aHVudGVyMg==", "got (hidden)"},
		"a value that has another": {secret + data, "got hunter2-admin", "got (hidden)"},
		"a very short value":       {secret + data, "line 1", "line 1"},
		"another kind":             {"apiVersion: v1, kind: ConfigMap, " + data, "got hunter2", "got hunter2"},
	} {
		if got := fields.Scrub(c.message, parse(t, c.object)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if got := fields.Scrub("text", nil); got != "text" {
		t.Errorf("with no object: got %q", got)
	}
}

func TestStringDataWinsOverData(t *testing.T) {
	object := parse(t, "data: {a: b2xk, b: b2xk}, stringData: {b: new, c: null}")
	if err := fields.FoldStringData(object); err != nil {
		t.Fatal(err)
	}
	same(t, object, "data: {a: b2xk, b: bmV3, c: ''}")
}

func TestABadSecretIsNamedByItsFieldAlone(t *testing.T) {
	for text, field := range map[string]string{"data: {a: 12345!}": "data.a", "stringData: {a: 12345}": "stringData.a", "data: [12345]": "data"} {
		var bad *fields.SecretError
		if err := fields.FoldStringData(parse(t, text)); !errors.As(err, &bad) || bad.Field != field || strings.Contains(err.Error(), "12345") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
