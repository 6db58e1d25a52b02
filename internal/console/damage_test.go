package console

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestADamagedReleaseIsNamedBesideTheOthers(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	for _, name := range []string{"intact", "shop"} {
		s.release.Name = name
		s.install(bundleOf(s.objects(`{apiVersion: v1, kind: ConfigMap, metadata: {name: of-` + name + `, namespace: $NS}}`)...))
	}
	_, err := s.kube.Core.CoreV1().Secrets(s.Namespace).Patch(s.Context(), "dunnage.record.shop", types.MergePatchType,
		[]byte(`{"stringData":{"summary":"?","record":"?"}}`), metav1.PatchOptions{})
	s.check(err)
	s.await("/", "/releases/$NS/intact", "$NS/dunnage.record.shop", "dunnage forget shop -n $NS")
	s.await("/releases/$NS/shop", "of-shop", "The record is damaged")
}
