package fields

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

func TestJoinKnowsOwnersAsTheServerDoes(t *testing.T) {
	const apply, update = metav1.ManagedFieldsOperationApply, metav1.ManagedFieldsOperationUpdate
	for name, c := range map[string]struct {
		a, b entry
		want int
	}{
		"updates through one version":  {entry{Operation: update, APIVersion: "v1"}, entry{Operation: update, APIVersion: "v1"}, 1},
		"updates through two versions": {entry{Operation: update, APIVersion: "v1"}, entry{Operation: update, APIVersion: "v2"}, 2},
		"applies through two versions": {entry{Operation: apply, APIVersion: "v1"}, entry{Operation: apply, APIVersion: "v2"}, 1},
		"an apply and an update":       {entry{Operation: apply}, entry{Operation: update}, 2},
		"a subresource":                {entry{Operation: apply}, entry{Operation: apply, Subresource: "scale"}, 2},
		"two managers":                 {entry{Manager: "a"}, entry{Manager: "b"}, 2},
	} {
		a, b := fieldpath.NewSet(fieldpath.MakePathOrDie("a")), fieldpath.NewSet(fieldpath.MakePathOrDie("b"))
		got := AddToEntry(AddToEntry(nil, c.a, a), c.b, b)
		if len(got) != c.want || !ownedBy(got, func(entry) bool { return true }).Equals(a.Union(b)) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
