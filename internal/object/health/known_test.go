package health

import (
	"testing"

	"dunnage.dev/dunnage/internal/object/health/rule"
)

func TestTheRulesOfKnownKindsCompile(t *testing.T) {
	for _, known := range knownKinds() {
		for _, text := range []string{known.static, known.failing, known.progressing, known.ready} {
			if _, err := rule.Compile(text); text != "" && err != nil {
				t.Errorf("%v %v: %v", known.groups, known.kinds, err)
			}
		}
		if known.failing+known.progressing != "" && known.shows == "" {
			t.Errorf("%v %v: no field explains the verdict", known.groups, known.kinds)
		}
	}
}
