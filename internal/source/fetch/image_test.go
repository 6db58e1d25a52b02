package fetch

import (
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
)

func TestAnImageIsReadAsAPodsIs(t *testing.T) {
	for ref, want := range map[string]string{
		"app":                  name.DefaultRegistry + "/library/app:latest",
		"team/app:1":           name.DefaultRegistry + "/team/app:1",
		"localhost/app:1":      "localhost/app:1",
		"registry:5000/app":    "registry:5000/app:latest",
		"example.com/team/app": "example.com/team/app:latest",
	} {
		if got := ImageLocation(ref); got != "oci://"+want {
			t.Errorf("%s: got %s, want oci://%s", ref, got, want)
		}
	}
}
