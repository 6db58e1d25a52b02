package fields_test

import (
	"errors"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/object/fields"
)

func TestStringDataWinsOverData(t *testing.T) {
	object := parse(t, "data: {a: b2xk, b: b2xk}, stringData: {b: new, c: null}")
	if err := fields.MoveStringData(object); err != nil {
		t.Fatal(err)
	}
	same(t, object, "data: {a: b2xk, b: bmV3, c: ''}")
}

func TestABadSecretIsNamedByItsFieldAlone(t *testing.T) {
	for text, field := range map[string]string{"data: {a: 12345!}": "data.a", "stringData: {a: 12345}": "stringData.a", "data: [12345]": "data"} {
		var bad *fields.SecretError
		if err := fields.MoveStringData(parse(t, text)); !errors.As(err, &bad) || bad.Field != field || strings.Contains(err.Error(), "12345") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
