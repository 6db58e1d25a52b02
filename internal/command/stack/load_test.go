package stack

import (
	"context"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/source/load"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

func TestAReleaseIsRenderedAgainOnlyForAKindThatItAskedFor(t *testing.T) {
	crd := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": map[string]any{"name": "tills.shop.test"},
		"spec": map[string]any{
			"group": "shop.test", "names": map[string]any{"kind": "Till", "plural": "tills"},
			"versions": []any{map[string]any{"name": "v1", "served": true}},
		},
	}}
	answers := make([][]target.APIs, 3)
	asking := func(i int, api string, objects ...bundle.Object) *Release {
		return &Release{Load: func(_ context.Context, options load.Options) (*bundle.Bundle, plan.Findings, error) {
			answers[i] = append(answers[i], options.Upcoming.APIs(func(other string) bool { return other == api }))
			return &bundle.Bundle{Objects: objects}, nil, nil
		}}
	}
	members := membersOf([]*Release{asking(0, "shop.test/v1", bundle.Object{Unstructured: crd}), asking(1, "shop.test/v1"), asking(2, "other/v1")})
	if _, err := loadAll(t.Context(), members, load.Options{}, nil); err != nil {
		t.Fatal(err)
	}
	if len(answers[0]) != 1 || len(answers[1]) != 2 || len(answers[2]) != 1 || !answers[1][1].Has("shop.test/v1") {
		t.Fatalf("the releases got the answers %v", answers)
	}
}
