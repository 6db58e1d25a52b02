package wire

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhatAWatchSelects(t *testing.T) {
	object := &metav1.ObjectMeta{Namespace: "shop", Name: "db", Labels: map[string]string{"shard": "a"}}
	for watch, want := range map[Watch]bool{
		{}:                                   true,
		{Namespace: "shop", Labels: "shard"}: true,
		{Namespace: "other"}:                 false,
		{Labels: "shard=b"}:                  false,
		{Fields: "metadata.namespace!=shop"}: false,
		{Fields: "spec.class=fast"}:          true,
		{Fields: "spec.class=fast,metadata.name=db"}:  true,
		{Fields: "spec.class=fast,metadata.name=web"}: false,
	} {
		if got := watch.Selects(object); got != want {
			t.Errorf("%+v: got %t", watch, got)
		}
	}
}
