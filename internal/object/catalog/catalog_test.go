package catalog

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestOfTwoResourcesWithOneKindTheStoredOneCounts(t *testing.T) {
	groups := []*metav1.APIGroup{{Name: "example.com", Versions: []metav1.GroupVersionForDiscovery{{GroupVersion: "example.com/v1", Version: "v1"}}}}
	computed := metav1.APIResource{Name: "processedtemplates", Kind: "Template", Verbs: []string{"create"}}
	stored := metav1.APIResource{Name: "templates", Kind: "Template", Verbs: []string{"create", "list", "delete"}}
	for _, resources := range [][]metav1.APIResource{{computed, stored}, {stored, computed}} {
		kinds := New(groups, []*metav1.APIResourceList{{GroupVersion: "example.com/v1", APIResources: resources}}, nil).Kinds
		if got := kinds[schema.GroupKind{Group: "example.com", Kind: "Template"}]; got.Plural != "templates" || !got.Stored || !slices.Equal(got.Versions, []string{"v1"}) {
			t.Errorf("with %s first: got %+v", resources[0].Name, got)
		}
	}
}
