package image

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	sandboxinfo "dunnage.dev/dunnage/internal/sandbox/info"
	"dunnage.dev/dunnage/internal/source/fetch"
)

// From takes an image from somewhere other than the registry that it names. ParseFrom makes one.
type From struct {
	image, location string
	onDisk          bool
}

// ParseFrom reads IMAGE=LOCATION. An IMAGE without a tag or digest stands for all of them. LOCATION is a tarball, a
// folder with an OCI layout, or another name in a registry. If both end in "*", one prefix replaces the other.
func ParseFrom(text string) (From, error) {
	image, location, _ := strings.Cut(text, "=")
	if len(strings.Fields(image)) != 1 || location == "" {
		return From{}, fmt.Errorf("%q is not IMAGE=LOCATION", text)
	}
	from := From{image: strings.TrimSpace(image)}
	_, missing := os.Stat(location)
	if missing == nil {
		var err error
		from.location, err = filepath.Abs(location)
		from.onDisk = true
		return from, err
	}
	if looksLikePath(location) {
		return From{}, missing
	}
	from.location = strings.TrimPrefix(location, "oci://")
	if strings.HasSuffix(from.location, "*") && strings.Index(from.image, "*") != len(from.image)-1 {
		return From{}, fmt.Errorf("if the location ends in *, the image %q must end in its only *", from.image)
	}
	if _, _, err := (fetch.Route{}).Reference(fetch.ImageLocation(strings.Replace(from.location, "*", "name", 1))); err != nil {
		return From{}, fmt.Errorf("the location of %s is neither a file, a folder nor the name of an image", from.image)
	}
	return from, nil
}

func looksLikePath(location string) bool {
	switch path.Ext(location) {
	case ".tar", ".tgz", ".gz", ".zst":
		return true
	}
	return filepath.IsAbs(location) || strings.HasPrefix(location, ".") || strings.HasPrefix(location, "~")
}

// locate returns where an image is to be had: a path, or a name in a registry. Of the entries that match, the longest wins.
func locate(entries []From, name string) (location string, onDisk bool) {
	var best From
	for _, from := range entries {
		if sandboxinfo.Match(from.image, name) && len(from.image) > len(best.image) {
			best = from
		}
	}
	newPrefix, isPrefix := strings.CutSuffix(best.location, "*")
	switch {
	case best.image == "":
		return name, false
	case best.onDisk:
		return best.location, true
	case isPrefix:
		return newPrefix + strings.TrimPrefix(name, strings.TrimSuffix(best.image, "*")), false
	case versionOf(best.location) == "":
		return best.location + versionOf(name), false
	}
	return best.location, false
}

// versionOf returns the end of an image's name that has its tag, its digest or both, such as ":1.2".
func versionOf(name string) string {
	last := path.Base(name)
	if start := strings.IndexAny(last, ":@"); start >= 0 {
		return last[start:]
	}
	return ""
}
