package record

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kinds are stored as "Kind.group", since schema.GroupKind has no JSON form of its own.
type Kinds []schema.GroupKind

// MarshalJSON implements json.Marshaler.
func (k Kinds) MarshalJSON() ([]byte, error) {
	names := make([]string, len(k))
	for i, kind := range k {
		names[i] = kind.String()
	}
	return json.Marshal(names)
}

// UnmarshalJSON implements json.Unmarshaler.
func (k *Kinds) UnmarshalJSON(data []byte) error {
	var names []string
	err := json.Unmarshal(data, &names)
	*k = nil
	for _, name := range names {
		*k = append(*k, schema.ParseGroupKind(name))
	}
	return err
}
