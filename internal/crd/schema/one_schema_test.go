package schema_test

import (
	"testing"

	"dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/crd/schema/crdtest"
	"dunnage.dev/dunnage/internal/object/meta"
)

func TestOnlyAPromotionWithNoChangeHasOneSchema(t *testing.T) {
	old := crdtest.V("v1", "a: {type: string}")
	promoted := func(properties string) *meta.CRD { return crdtest.CRD(crdtest.V("v2", properties), old) }
	for name, test := range map[string]struct {
		to   *meta.CRD
		want bool
	}{
		"the same":      {promoted("a: {type: string}"), true},
		"a description": {promoted("a: {type: string, description: new}"), true},
		"a default":     {promoted("a: {type: string, default: x}"), false},
		"a limit":       {promoted("a: {type: string, maxLength: 3}"), false},
		"another field": {promoted("a: {type: string}, b: {type: string}"), false},
		"a webhook":     {crdtest.Converted(promoted("a: {type: string}")), false},
	} {
		if got := schema.OneSchema(crdtest.CRD(old), test.to); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
