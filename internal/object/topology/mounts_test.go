package topology

import (
	"slices"
	"testing"

	"dunnage.dev/dunnage/internal/test/fixture"
)

func TestTheSecretOfAVolumesDriverIsMounted(t *testing.T) {
	pod := fixture.Objects(`{apiVersion: v1, kind: Pod, metadata: {name: app, namespace: shop}, spec: {volumes: [
  {name: a, csi: {driver: vault.example.com, nodePublishSecretRef: {name: vault-login}}},
  {name: b, csi: {driver: open.example.com}},
  {name: c, azureFile: {shareName: files, secretName: share-key}}]}}`)[0]
	var names []string
	for _, ref := range WorkloadOf(pod).Mounts() {
		names = append(names, ref.Kind+" "+ref.Name)
	}
	if want := []string{"Secret vault-login", "Secret share-key"}; !slices.Equal(names, want) {
		t.Errorf("got %v, want %v", names, want)
	}
}
