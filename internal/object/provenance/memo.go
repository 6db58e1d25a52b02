package provenance

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Form is a source form that stores state in a bundle's memo. The values are part of the stored format.
type Form string

// The forms that store state.
const (
	HelmChart Form = "chart"
	OLMBundle Form = "olm"
)

// Key names the section that one source has in a memo, such as "chart/cert-manager".
type Key string

// Key returns the key of the source of this form that has the name.
func (f Form) Key(name string) Key { return Key(string(f) + "/" + name) }

// Form returns the form of the source that the key belongs to.
func (k Key) Form() Form {
	form, _, _ := strings.Cut(string(k), "/")
	return Form(form)
}

// Memo is a decoded bundle.Bundle.Memo. The loader of each form defines the content of its sections.
type Memo map[Key]json.RawMessage

// DecodeMemo splits a stored memo into its sections. A bundle of plain manifests has an empty memo.
func DecodeMemo(stored []byte) (Memo, error) {
	memo := Memo{}
	if len(stored) == 0 {
		return memo, nil
	}
	err := json.Unmarshal(stored, &memo)
	return memo, err
}

// Encode returns the memo as it is stored, which is nil if it has no sections.
func (m Memo) Encode() ([]byte, error) {
	if len(m) == 0 {
		return nil, nil
	}
	return json.Marshal(m)
}

// Keys returns the keys of the sections of one form, sorted.
func (m Memo) Keys(form Form) []Key {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(key Key) bool { return key.Form() != form })
}

// Sections decodes the sections of one form, in the order of their keys. A field that does not fit T is left empty.
func Sections[T any](memo Memo, form Form) []T {
	var sections []T
	for _, key := range memo.Keys(form) {
		var section T
		_ = json.Unmarshal(memo[key], &section) // The form's own loader reports a section that is damaged.
		sections = append(sections, section)
	}
	return sections
}
