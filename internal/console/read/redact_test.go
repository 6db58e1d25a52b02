package read

import (
	"fmt"
	"strings"
	"testing"
)

func TestASecretIsHiddenHoweverItIsEmbedded(t *testing.T) {
	for name, value := range map[string]any{
		"YAML":          "kind: Secret\r\ndata:\r\n  a: hunter2\r\n",
		"an anchor":     "kind: &k Secret\ndata: {a: hunter2}",
		"a template":    "{{- if .on }}\nkind: Secret\nstringData:\n  a: hunter2\n{{- end }}",
		"a JSON stream": `{"kind":"Service"}` + "\n" + `{"data":{"a":"hunter2"},"kind":"Secret"}`,
		"a message":     `could not send {"kind":"Secret","data":{"a":"hunter2"}} in time`,
		"quoted JSON":   `patch "{\"kind\":\"Secret\",\"data\":{\"a\":\"hunter2\"}}" failed`,
		"quoted YAML":   `{"manifest":"kind: Secret\ndata:\n  a: hunter2"}`,
		"many aliases":  "kind: Secret\ndata: &s {a: hunter2}\nx: [" + strings.Repeat("*s,", 1<<16) + "]",
		"a list's text": "kind: SecretList\nitems:\n- data: {a: hunter2}",
		"a list":        map[string]any{"kind": "SecretList", "items": []any{map[string]any{"data": map[string]any{"a": "hunter2"}}}},
	} {
		if got := fmt.Sprint(redact(value)); strings.Contains(got, "hunter2") {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestTextThatOnlyNamesASecretStays(t *testing.T) {
	for _, text := range []string{
		"the Secret is of the wrong kind, and has no data: try again",
		"metadata: {name: a}\nref: {kind: Secret, name: login}",
		"kind: SealedSecret\ndata: {a: b}",
		"kind: SecretStore\ndata: {a: b}",
	} {
		if got := redact(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}
