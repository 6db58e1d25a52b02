package fetch

import (
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// ImageLocation turns a reference, as in a Pod's image field, into an oci:// location.
// In such a reference, a first element with no dot or port is not a host.
func ImageLocation(ref string) string {
	first, _, hasPath := strings.Cut(ref, "/")
	isHost := first == "localhost" || strings.ContainsAny(first, ".:")
	switch {
	case !hasPath:
		ref = name.DefaultRegistry + "/library/" + ref
	case !isHost:
		ref = name.DefaultRegistry + "/" + ref
	}
	if !strings.ContainsAny(path.Base(ref), ":@") {
		ref += ":latest"
	}
	return "oci://" + ref
}
