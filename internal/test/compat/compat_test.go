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
	promised = parse(promised.String())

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
		now.JSON("doc", c.now)
		if got := promised.without(now).String(); got != c.broken {
			t.Errorf("%s: got %q, want %q", change, got, c.broken)
		}
	}
}

func TestOnlyAnUpgradeStepExplainsABreak(t *testing.T) {
	const steps, mark = "## 0.2.0\n\n### Upgrade steps\n\n", "<!-- breaks doc: name?:string -->\n"
	for changelog, want := range map[string]string{
		steps + "- Read `title`. " + mark:                      "doc: name?:string\n",
		steps + "- Read `title`.\n  " + mark:                   "doc: name?:string\n",
		steps + "- Read `title`, not `name`.\n":                "",
		steps + mark:                                           "",
		steps + "- " + mark:                                    "",
		steps + "### Other changes\n\n- Read `title`. " + mark: "",
	} {
		if got := explainedIn(changelog).String(); got != want {
			t.Errorf("%q: got %q, want %q", changelog, got, want)
		}
	}
}
