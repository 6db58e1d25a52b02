package provenance

import (
	"reflect"
	"testing"

	"dunnage.dev/dunnage/bundle"
)

// The sections as release 0.1.0 stores them.
const (
	chartSection = `"chart/shop":{"release":"web","overrides":{"db":{"password":"given"}},"input":"1a","output":"2b","revision":3,` +
		`"draws":{"9f":"generated"},"made":["Secret./db","Secret./other/db"]}`
	operatorSection = `"olm/op":{"ca":{"cert":"Yw==","key":"aw=="},"kinds":[{"group":"example.com","kind":"Widget","displayName":"A widget"}]}`
)

func TestParse(t *testing.T) {
	charts := []Chart{{
		Release: "web", Overrides: map[string]any{"db": map[string]any{"password": "given"}}, Objects: []string{"Secret./db", "Secret./other/db"},
	}}
	operators := []Operator{{Kinds: []KindName{{Group: "example.com", Kind: "Widget", DisplayName: "A widget"}}}}
	for name, c := range map[string]struct {
		memo string
		want Provenance
	}{
		"plain manifests":         {``, Provenance{}},
		"damaged":                 {`{"chart/`, Provenance{}},
		"a chart and an operator": {`{` + chartSection + `,` + operatorSection + `}`, Provenance{charts, operators}},
		"an operator alone":       {`{` + operatorSection + `}`, Provenance{Operators: operators}},
		"an unknown form that sorts first, with the same fields": {
			`{"catalog/x":{"release":"other","kinds":[{"kind":"Other"}]},"catalog/y":7,` + chartSection + `}`, Provenance{Charts: charts},
		},
		"reformatted": {"{\n  " + chartSection + "\n}", Provenance{Charts: charts}},
	} {
		if got := Parse([]byte(c.memo)); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestAMemoIsEncodedAsItWasStored(t *testing.T) {
	for _, stored := range []string{``, `{` + chartSection + `,` + operatorSection + `}`} {
		memo, err := DecodeMemo([]byte(stored))
		if err != nil {
			t.Fatal(err)
		}
		if again, err := memo.Encode(); string(again) != stored || err != nil {
			t.Errorf("got %s and %v, want %s", again, err, stored)
		}
	}
}

func TestMayHaveGenerated(t *testing.T) {
	p := Parse([]byte(`{` + chartSection + `}`))
	for _, c := range []struct {
		namespace, value string
		want             bool
	}{
		{"shop", "generated", true},
		{"other", "generated", true},
		{"third", "generated", false},
		{"shop", "given", false},
		{"shop", "", false},
	} {
		if got := p.MayHaveGenerated(bundle.Ref{Kind: "Secret", Namespace: c.namespace, Name: "db"}, "shop", c.value); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
