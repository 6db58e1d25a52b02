package manifest

import (
	"fmt"
	"sync"

	yaml3 "go.yaml.in/yaml/v3"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

// document is one YAML document or JSON value, with the objects and findings that parsing it gave.
type document struct {
	file   *File
	text   []byte
	isJSON bool
	start  int // The line of the file on which text starts; comments before it are cut off.
	// isManifest is false for a file of settings, such as a dunnage.yaml.
	isManifest bool

	treeOnce sync.Once
	root     *yaml3.Node

	objects  []bundle.Object
	findings plan.Findings
	// pastLimit is set once a finding says that the document is past a limit.
	pastLimit bool
}

// tree returns the document with positions, or nil if it is broken. Most
// documents never need it.
func (d *document) tree() *yaml3.Node {
	d.treeOnce.Do(func() {
		var node yaml3.Node
		if yaml3.Unmarshal(d.text, &node) == nil && len(node.Content) == 1 {
			d.root = node.Content[0]
		}
	})
	return d.root
}

// lineOf returns the line of the file that a node of the tree is on.
func (d *document) lineOf(node *yaml3.Node) int {
	return d.start + node.Line - 1
}

func (d *document) origin(line int) bundle.Origin {
	if d.file.Generated {
		line = 0
	}
	return bundle.Origin{File: d.file.Name, Line: line}
}

// report records a finding on a line of the file. It is an error unless it says otherwise.
func (d *document) report(line int, f plan.Finding) {
	if f.Severity == "" {
		f.Severity = plan.Error
	}
	f.Origin = d.origin(line)
	d.pastLimit = d.pastLimit || f.Code == code.LimitExceeded
	if d.file.Generated {
		f.Summary += fmt.Sprintf(" (line %d of the rendered text)", line)
	}
	d.findings = append(d.findings, f)
}
