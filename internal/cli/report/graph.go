package report

import (
	"fmt"
	"strings"
	"unicode"

	"dunnage.dev/dunnage/plan"
)

// Dot returns every step and edge of a plan in the language of Graphviz.
func Dot(p *plan.Plan) string {
	// Graphviz reads both backslash escapes and HTML entities in a label.
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")
	quote := func(text string) string { return `"` + escape.Replace(Safe(text)) + `"` }
	var b strings.Builder
	fmt.Fprintf(&b, "digraph %s {\n  rankdir=LR;\n  node [shape=box];\n", quote(p.Release.String()))
	index := indexes(p)
	for i, s := range p.Steps {
		style := ""
		if !s.Action.Writes() {
			style = ", style=rounded, color=gray"
		}
		fmt.Fprintf(&b, "  s%d [label=%s%s];\n", i, quote(nodeLabel(s)), style)
		for _, e := range s.After {
			style := ""
			if e.Soft {
				style = ", style=dashed"
			}
			fmt.Fprintf(&b, "  s%d -> s%d [label=%s%s];\n", index[e.Step], i, quote(e.Reason), style)
		}
	}
	return b.String() + "}\n"
}

// Mermaid returns every step and edge of a plan as a Mermaid flowchart.
func Mermaid(p *plan.Plan) string {
	var b strings.Builder
	b.WriteString("flowchart LR\n")
	index := indexes(p)
	for i, s := range p.Steps {
		shape := "  s%d[%s]\n"
		if !s.Action.Writes() {
			shape = "  s%d(%s)\n"
		}
		fmt.Fprintf(&b, shape, i, mermaidText(nodeLabel(s)))
		for _, e := range s.After {
			arrow := "-->"
			if e.Soft {
				arrow = "-.->"
			}
			if e.Reason != "" {
				arrow += "|" + mermaidText(e.Reason) + "|"
			}
			fmt.Fprintf(&b, "  s%d %s s%d\n", index[e.Step], arrow, i)
		}
	}
	return b.String()
}

// mermaidText quotes a label. Mermaid reads HTML, Markdown and directives even
// inside quotes, so all but plain punctuation becomes an entity.
func mermaidText(text string) string {
	var b strings.Builder
	for _, r := range Safe(text) {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" .,/-'", r) {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return `"` + b.String() + `"`
}

func indexes(p *plan.Plan) map[string]int {
	index := make(map[string]int, len(p.Steps))
	for i, s := range p.Steps {
		index[s.ID] = i
	}
	return index
}

func nodeLabel(s plan.Step) string {
	switch s.Action {
	case plan.Gate:
		return subject(s.Title, s.Ref)
	case plan.None:
		return "unchanged " + subject(s.Title, s.Ref)
	default:
		return words(s.Action).todo + " " + subject(s.Title, s.Ref)
	}
}
