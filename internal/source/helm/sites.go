package helm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"text/template/parse"

	"k8s.io/client-go/util/workqueue"

	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/generated"
)

const (
	enterFunc = "dunnageEnter"
	leaveFunc = "dunnageLeave"
)

var (
	siteSuffix   = regexp.MustCompile(`\b(` + unrepeatable + `)_[0-9a-f]{12}\b`)
	templateFile = regexp.MustCompile(`^(charts/[^/]+/)*templates/`)
)

// site is one place where a template calls an unrepeatable function.
type site struct{ Name, Alias string }

func isUnrepeatable(function string) bool {
	return strings.Contains("|"+unrepeatable+"|", "|"+function+"|")
}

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
	sitesOf, mayCall := make([][]site, len(files)), make([]bool, len(files))
	eachInParallel(len(files), func(i int) {
		f := files[i]
		if !templateFile.MatchString(f.Rel) {
			return
		}
		calls, err := unrepeatableCalls(string(f.Data))
		if err != nil {
			return // Helm reports it.
		}
		marked[i].Data, sitesOf[i] = markCalls(f, calls)
		mayCall[i] = len(calls) > 0 || callsTemplate(f.Data)
	})
	sites := slices.Concat(sitesOf...)
	if anyRandom(sites) {
		eachInParallel(len(files), func(i int) {
			if mayCall[i] {
				marked[i].Data = markBlocks(marked[i].Rel, string(marked[i].Data))
			}
		})
	}
	return marked, sites
}

// eachInParallel calls work with each index below count, on all processors.
func eachInParallel(count int, work func(index int)) {
	workqueue.ParallelizeUntil(context.Background(), runtime.GOMAXPROCS(0), count, work)
}

func markCalls(f folder.File, calls []*parse.IdentifierNode) (text []byte, sites []site) {
	const roomForMarks = 256
	text = make([]byte, 0, len(f.Data)+roomForMarks)
	isPartial, done := strings.HasPrefix(path.Base(f.Rel), "_"), 0
	if !isPartial {
		text = fmt.Appendf(text, "{{%s %q .}}", enterFunc, f.Rel)
	}
	for _, call := range calls {
		s := site{call.Ident, fmt.Sprintf("%s_%.6x", call.Ident, sha256.Sum256(fmt.Append(nil, f.Rel, call.Pos)))}
		text = append(append(text, f.Data[done:call.Pos]...), s.Alias...)
		sites, done = append(sites, s), int(call.Pos)+len(call.Ident)
	}
	text = append(text, f.Data[done:]...)
	if !isPartial {
		text = append(text, "{{"+leaveFunc+"}}"...)
	}
	return text, sites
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
		if isUnrepeatable(n.Ident) {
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
