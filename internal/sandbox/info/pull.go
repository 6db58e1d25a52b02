package info

import (
	"regexp"
	"slices"
	"strings"
)

// Pull says which images the node pulls and runs. The zero value picks none.
type Pull struct {
	// Installed picks the Pods of the workloads and hooks that an installer wrote, and none that an operator creates.
	Installed bool
	// Patterns pick images by name, whoever creates their Pods. See Match.
	Patterns []string
}

// Any reports whether some image may be pulled.
func (p Pull) Any() bool { return p.Installed || len(p.Patterns) > 0 }

// Names reports whether one of the patterns matches an image.
func (p Pull) Names(image string) bool {
	return slices.ContainsFunc(p.Patterns, func(pattern string) bool { return Match(pattern, image) })
}

// Match reports whether a pattern matches an image's name as a Pod gives it. "*" stands for any text, slashes
// included. A pattern without a tag or digest matches every tag and digest.
func Match(pattern, image string) bool {
	whole := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "?")), `\*`, ".*") + "$")
	repository, tag, digest := split(image)
	return slices.ContainsFunc([]string{image, repository, repository + ":" + tag, repository + "@" + digest}, whole.MatchString)
}
