package helm

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template/parse"

	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/generated"
)

const (
	enterFunc = "dunnageEnter"
	leaveFunc = "dunnageLeave"
)

var (
	unrepeatableName = regexp.MustCompile(`^(` + unrepeatable + `)$`)
	siteSuffix       = regexp.MustCompile(`\b(` + unrepeatable + `)_[0-9a-f]{12}\b`)
	templateFile     = regexp.MustCompile(`^(charts/[^/]+/)*templates/`)
)

// site is one place where a template calls an unrepeatable function.
type site struct{ Name, Alias string }

// callsTemplate is false for a template that is sure to execute no other.
func callsTemplate(text []byte) bool {
	isInText := func(word string) bool { return bytes.Contains(text, []byte(word)) }
	return slices.ContainsFunc([]string{"include", "template", "block", "tpl"}, isInText)
}

func anyRandom(sites []site) bool {
	return slices.ContainsFunc(sites, func(s site) bool { return generated.IsRandom(s.Name) })
}

// markSites returns the files with a function name of its own for each unrepeatable call, and
// with marks around each template. A function cannot tell where it is called
// from, and with a count alone, one call that a lookup skips would hand its
// password to the next. No line moves.
func markSites(files []folder.File) ([]folder.File, []site) {
	marked := slices.Clone(files)
	var sites []site
	var mayCall []int
	for i, f := range marked {
		if !templateFile.MatchString(f.Rel) {
			continue
		}
		calls, err := unrepeatableCalls(string(f.Data))
		if err != nil {
			continue // Helm reports it.
		}
		var text strings.Builder
		isPartial, done := strings.HasPrefix(path.Base(f.Rel), "_"), 0
		if !isPartial {
			fmt.Fprintf(&text, "{{%s %q .}}", enterFunc, f.Rel)
		}
		for _, call := range calls {
			s := site{call.Ident, fmt.Sprintf("%s_%.6x", call.Ident, sha256.Sum256(fmt.Append(nil, f.Rel, call.Pos)))}
			text.Write(f.Data[done:call.Pos])
			text.WriteString(s.Alias)
			sites, done = append(sites, s), int(call.Pos)+len(call.Ident)
		}
		text.Write(f.Data[done:])
		if !isPartial {
			text.WriteString("{{" + leaveFunc + "}}")
		}
		marked[i].Data = []byte(text.String())
		if len(calls) > 0 || callsTemplate(f.Data) {
			mayCall = append(mayCall, i)
		}
	}
	if anyRandom(sites) {
		for _, i := range mayCall {
			marked[i].Data = []byte(markBlocks(marked[i].Rel, string(marked[i].Data)))
		}
	}
	return marked, sites
}

// unrepeatableCalls returns the calls in a template, in the order of its text.
func unrepeatableCalls(text string) ([]*parse.IdentifierNode, error) {
	trees := map[string]*parse.Tree{}
	root := parse.New("")
	root.Mode = parse.SkipFuncCheck
	if _, err := root.Parse(text, "", "", trees); err != nil {
		return nil, err
	}
	var calls []*parse.IdentifierNode
	for _, tree := range trees {
		calls = appendCalls(calls, tree.Root)
	}
	slices.SortFunc(calls, func(a, b *parse.IdentifierNode) int { return int(a.Pos - b.Pos) })
	return calls, nil
}

func appendCalls(calls []*parse.IdentifierNode, node parse.Node) []*parse.IdentifierNode {
	var children []parse.Node
	branch := func(b *parse.BranchNode) { children = []parse.Node{b.Pipe, b.List, b.ElseList} }
	switch n := node.(type) {
	case *parse.IdentifierNode:
		if unrepeatableName.MatchString(n.Ident) {
			return append(calls, n)
		}
	case *parse.ListNode:
		if n != nil {
			children = n.Nodes
		}
	case *parse.PipeNode:
		for i := 0; n != nil && i < len(n.Cmds); i++ {
			children = append(children, n.Cmds[i].Args...)
		}
	case *parse.ActionNode:
		children = []parse.Node{n.Pipe}
	case *parse.TemplateNode:
		children = []parse.Node{n.Pipe}
	case *parse.ChainNode:
		children = []parse.Node{n.Node}
	case *parse.IfNode:
		branch(&n.BranchNode)
	case *parse.RangeNode:
		branch(&n.BranchNode)
	case *parse.WithNode:
		branch(&n.BranchNode)
	}
	for _, child := range children {
		calls = appendCalls(calls, child)
	}
	return calls
}
