package manifest

import (
	"fmt"
	"slices"

	yaml2 "go.yaml.in/yaml/v2"
	yaml3 "go.yaml.in/yaml/v3"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

const duplicateHint = `Keep one of them. If they belong to two objects, put "---" between those.`

// reportDuplicates reports each key that a map below node has twice, and whether there was one.
func (d *document) reportDuplicates(node *yaml3.Node) (found bool) {
	if node == nil {
		return false
	}
	if node.Kind == yaml3.MappingNode {
		seen := map[string]*yaml3.Node{}
		losesObject := countKey(node, "kind") > 1 && countKey(node, "metadata") > 1
		for i := 0; i < len(node.Content); i += 2 {
			key := node.Content[i]
			if key.Kind != yaml3.ScalarNode || key.Tag == "!!merge" {
				continue
			}
			name := keyName(key)
			if first := seen[name]; first != nil {
				found = true
				d.reportDuplicate(d.lineOf(key), fmt.Sprintf("the key %q is given twice, first on line %d", name, d.lineOf(first)), losesObject)
				continue
			}
			seen[name] = key
		}
	}
	for _, child := range node.Content {
		found = d.reportDuplicates(child) || found
	}
	return found
}

// keyName returns a key as the object has it: to YAML 1.1, both "on" and "yes" are "true".
func keyName(key *yaml3.Node) string {
	var resolved any
	mayResolve := key.Tag != "!!str" || len(key.Value) <= len("yes")
	if key.Style == 0 && mayResolve && yaml2.Unmarshal([]byte(key.Value), &resolved) == nil {
		if name, ok := keyText(resolved); ok {
			return name
		}
	}
	return key.Value
}

func countKey(mapping *yaml3.Node, name string) (count int) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == name {
			count++
		}
	}
	return count
}

// reportDuplicate lets the last key of a manifest win, as kubectl does. But two objects that lack
// the "---" between them are refused: the first would be dropped, and an upgrade would prune it.
func (d *document) reportDuplicate(line int, summary string, losesObject bool) {
	f := plan.Finding{Code: code.DuplicateKey, Summary: summary, Hint: duplicateHint}
	isHarmless := d.isManifest && !losesObject
	if isHarmless || d.file.LastKeyWins {
		f.Severity, f.Hint = plan.Warning, "The last one wins. Remove the others."
	}
	d.report(line, f)
}
