package fields

import (
	"encoding/base64"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Clean returns a copy of an object without the status and the metadata that only the server sets, which a file
// that was exported from a cluster still has. The copy shares all other values with the original.
func Clean(object *unstructured.Unstructured) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: withoutServerFields(object)}
}

// SecretError is a value of a Secret that the server would refuse. The server's
// own message would quote it.
type SecretError struct{ Field, Cause string }

func (e *SecretError) Error() string { return e.Field + " " + e.Cause }

// MoveStringData moves a Secret's stringData into its data. The server does the
// same, but then no field manager owns the data, so neither an edit nor a removal can be detected.
func MoveStringData(secret *unstructured.Unstructured) error {
	data := map[string]any{}
	for _, section := range []string{"data", "stringData"} {
		values, ok := secret.Object[section].(map[string]any)
		if !ok && secret.Object[section] != nil {
			return &SecretError{section, "is not a map of keys to values"}
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			text, ok := values[key].(string)
			if !ok && values[key] != nil {
				return &SecretError{section + "." + key, "is not a string; put it in quotes"}
			}
			if section == "stringData" {
				text = base64.StdEncoding.EncodeToString([]byte(text))
			} else if _, err := base64.StdEncoding.DecodeString(text); err != nil {
				return &SecretError{section + "." + key, "is not base64; encode it, or move it to stringData"}
			}
			data[key] = text
		}
	}
	delete(secret.Object, "stringData")
	if len(data) > 0 {
		secret.Object["data"] = data
	}
	return nil
}
