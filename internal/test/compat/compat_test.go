package compat

import "testing"

func TestOnlyAnAdditionKeepsAPromise(t *testing.T) {
	type item struct {
		Size int `json:"size"`
	}
	type items struct {
		Items []item `json:"items,omitempty"`
	}
	type name struct {
		Name string `json:"name"`
	}
	type original struct {
		name
		items
	}
	promised := Surface{}
	promised.JSON("doc", original{})
	promised = parse(promised.beyond(nil))

	for change, c := range map[string]struct {
		now    any
		broken string
	}{
		"none": {original{}, ""},
		"added": {struct {
			original
			More bool `json:"more"`
		}{}, ""},
		"always there": {struct {
			name
			Items []item `json:"items"`
		}{}, ""},
		"dropped": {items{}, "doc: name:string\n"},
		"renamed": {struct {
			items
			Name string
		}{}, "doc: name:string\n"},
		"retyped": {struct {
			items
			Name []string `json:"name"`
		}{}, "doc: name:string\n"},
		"sometimes absent": {struct {
			items
			Name string `json:"name,omitempty"`
		}{}, "doc: name:string\n"},
		"dropped below": {struct {
			name
			Items []name `json:"items,omitempty"`
		}{}, "doc .items[]: size:integer\n"},
	} {
		now := Surface{}
		if now.JSON("doc", c.now); promised.beyond(now) != c.broken {
			t.Errorf("%s: got %q, want %q", change, promised.beyond(now), c.broken)
		}
	}
}
