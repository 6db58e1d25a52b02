package fetch

import (
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// ImageLocation reads a reference as a Pod's image is read: unlike in an oci:// location, a first element with no dot or port is no host.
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
