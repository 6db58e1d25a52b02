package manifest

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"unicode/utf8"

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

// quoteKeys puts the keys that YAML does not read as text into quotes, and reports whether there were any.
// The parser takes 8080 and "8080" for two keys, and does not say which came last. Quoted, they are one key given twice.
func (d *document) quoteKeys() (changed bool) {
	type position struct{ line, column int }
	keys := map[position]*yaml3.Node{}
	var collect func(node *yaml3.Node)
	collect = func(node *yaml3.Node) {
		for i, child := range node.Content {
			isPlainKey := node.Kind == yaml3.MappingNode && i%2 == 0 && child.Kind == yaml3.ScalarNode && child.Style == 0
			if isPlainKey && isNumberOrBool(child) {
				keys[position{child.Line, child.Column}] = child
			}
			collect(child)
		}
	}
	if d.tree() != nil {
		collect(d.tree())
	}
	var text []byte
	at := position{1, 1}
	for rest := d.text; len(rest) > 0; {
		if key := keys[at]; key != nil && bytes.HasPrefix(rest, []byte(key.Value)) {
			text, rest, changed = strconv.AppendQuote(text, keyName(key)), rest[len(key.Value):], true
			at.column += len(key.Value)
			continue
		}
		char, size := utf8.DecodeRune(rest)
		text, rest = append(text, rest[:size]...), rest[size:]
		at.column++
		if char == '\n' {
			at = position{at.line + 1, 1}
		}
	}
	if changed {
		d.text, d.root, d.treeOnce = text, nil, sync.Once{}
	}
	return changed
}

func isNumberOrBool(key *yaml3.Node) bool {
	return key.Tag == "!!int" || key.Tag == "!!float" || key.Tag == "!!bool" || keyName(key) != key.Value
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
