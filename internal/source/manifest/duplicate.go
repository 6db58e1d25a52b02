package manifest

import (
	"fmt"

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
		for i := 0; i < len(node.Content); i += 2 {
			key := node.Content[i]
			if key.Kind != yaml3.ScalarNode || key.Tag == "!!merge" {
				continue
			}
			name := keyName(key)
			if first := seen[name]; first != nil {
				found = true
				d.reportDuplicate(d.lineOf(key), fmt.Sprintf("the key %q is given twice, first on line %d", name, d.lineOf(first)))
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

func (d *document) reportDuplicate(line int, summary string) {
	f := plan.Finding{Code: code.DuplicateKey, Summary: summary, Hint: duplicateHint}
	if d.file.LastKeyWins {
		f.Severity, f.Hint = plan.Warning, "The last one wins. Remove the others."
	}
	d.report(line, f)
}
