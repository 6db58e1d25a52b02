package manifest

import (
	"bytes"
	"fmt"
	"math"

	yaml3 "go.yaml.in/yaml/v3"

	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/limit"
)

// CheckBounds refuses a file that is past a limit, before a library without
// limits parses it. What else is wrong with the file is left to that library.
func CheckBounds(file File) error {
	budget := limit.AliasBytes + limit.AliasFactor*int64(len(file.Data))
	for _, d := range split(&file, limit.Documents) {
		mayHaveAliases := bytes.IndexByte(d.text, '&') >= 0 && bytes.IndexByte(d.text, '*') >= 0
		if d.fits() && mayHaveAliases && d.tree() != nil {
			budget -= expandedSize(d.tree(), map[*yaml3.Node]int64{})
			if budget < 0 {
				d.reportAliases()
			}
		}
		d.root = nil // Frees the tree before the next one is built.
		if d.pastLimit {
			return refusal.First(d.findings)
		}
	}
	return nil
}

// fits reports whether the document is small enough to parse, and records a finding if not.
// A parser takes some hundred bytes for each value, so the number of values has a limit of its own.
func (d *document) fits() bool {
	switch {
	case len(d.text) > limit.DocumentBytes:
		d.reportLimit(fmt.Sprintf("the document is larger than the limit of %d MiB", limit.DocumentBytes>>20))
	case len(d.text) > limit.Separators && separators(d.text) > limit.Separators:
		d.reportLimit(fmt.Sprintf("the document has more values than the limit of %d separators allows", limit.Separators))
	}
	return !d.pastLimit
}

// separators counts the characters of which each key or value needs one.
func separators(text []byte) (n int) {
	for _, separator := range []string{",", ":", "[", "{", "- ", "-\n", "-\t", "?"} {
		n += bytes.Count(text, []byte(separator))
	}
	return n
}

// expandedSize is the size of a node with its aliases written out, as converter measures it.
func expandedSize(node *yaml3.Node, anchors map[*yaml3.Node]int64) int64 {
	const endless = math.MaxInt64 / 4
	if node.Kind == yaml3.AliasNode {
		return anchors[node.Alias]
	}
	if node.Anchor != "" {
		anchors[node] = endless // For an alias inside its own anchor.
	}
	size := 1 + int64(len(node.Value))
	for _, child := range node.Content {
		size = min(size+expandedSize(child, anchors), endless)
	}
	if node.Anchor != "" {
		anchors[node] = size
	}
	return size
}
