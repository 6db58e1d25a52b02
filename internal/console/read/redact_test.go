package read

import (
	"strings"
	"testing"
)

func TestTextThatHoldsASecretOrCannotBeLookedIntoIsHidden(t *testing.T) {
	aliases := "kind: NoSecret\ns: &s " + strings.Repeat("x", 1<<16) + "\nx: [" + strings.Repeat("*s,", 100) + "]\n"
	for name, c := range map[string]struct {
		text string
		hide bool
	}{
		"prose":               {"the kind Secret is built in", false},
		"a reference":         {"{kind: Secret, name: a}", false},
		"a later document":    {"a: b\n---\n{kind: Secret, data: {a: b}}", true},
		"JSON inside YAML":    {`a: '{"kind":"Secret","stringData":{"a":"b"}}'`, true},
		"aliases past limits": {aliases, true},
	} {
		if got := redact(c.text) == hidden; got != c.hide {
			t.Errorf("%s: hidden is %t", name, got)
		}
	}
}
