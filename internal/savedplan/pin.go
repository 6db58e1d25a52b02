package savedplan

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"dunnage.dev/dunnage/bundle"
)

// Pin identifies the rendered objects of a bundle.
type Pin struct {
	Digest string `json:"digest"`
	// Drawn lists the fields that a chart draws anew each time until it has been
	// applied, such as a generated key. The digest leaves them out.
	Drawn []Field `json:"drawn,omitempty"`
}

// Field is a field of the bundle's nth object.
type Field struct {
	Object int      `json:"object"`
	Path   []string `json:"path"`
}

// PinOf pins a bundle, given a second load of the same sources.
func PinOf(b, again *bundle.Bundle) Pin {
	var pin Pin
	for i := range min(len(b.Objects), len(again.Objects)) {
		differences(b.Objects[i].Object, again.Objects[i].Object, nil, func(path []string) {
			pin.Drawn = append(pin.Drawn, Field{i, slices.Clone(path)})
		})
	}
	pin.Digest = pin.digest(b)
	return pin
}

// Holds reports whether a bundle is the one that was pinned.
func (p Pin) Holds(b *bundle.Bundle) bool { return p.digest(b) == p.Digest }

// differences finds the plain values that differ. A difference in shape stays in the digest.
func differences(a, b any, path []string, found func([]string)) {
	switch a := a.(type) {
	case map[string]any:
		b, _ := b.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(a)) {
			differences(a[key], b[key], append(path, key), found)
		}
	case []any:
		b, _ := b.([]any)
		for i := range min(len(a), len(b)) {
			differences(a[i], b[i], append(path, strconv.Itoa(i)), found)
		}
	default:
		if !reflect.DeepEqual(a, b) {
			found(path)
		}
	}
}

func (p Pin) digest(b *bundle.Bundle) string {
	drawn := map[int][][]string{}
	for _, field := range p.Drawn {
		drawn[field.Object] = append(drawn[field.Object], field.Path)
	}
	sums := make([]string, len(b.Objects))
	for i, object := range b.Objects {
		content := object.Object
		if len(drawn[i]) > 0 {
			content = object.DeepCopy().Object
		}
		for _, path := range drawn[i] {
			blank(content, path)
		}
		data, _ := json.Marshal(content) // It came from JSON.
		sums[i] = fmt.Sprintf("%x", sha256.Sum256(data))
	}
	slices.Sort(sums)
	return fmt.Sprintf("sha256:%x", sha256.Sum256(fmt.Append(nil, sums, b.RuntimeKinds)))
}

// blank returns node with the plain value at a path taken out.
func blank(node any, path []string) any {
	switch node := node.(type) {
	case map[string]any:
		if len(path) > 0 && node[path[0]] != nil {
			node[path[0]] = blank(node[path[0]], path[1:])
		}
		return node
	case []any:
		for i := range node {
			if len(path) > 0 && path[0] == strconv.Itoa(i) {
				node[i] = blank(node[i], path[1:])
			}
		}
		return node
	}
	if len(path) > 0 {
		return node
	}
	return ""
}
