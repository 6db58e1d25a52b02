// Package stackfile reads a stack from its file, or from the output of "helmfile build", and writes it in other forms.
//
// Both inputs become entries (format.go), which are checked together (entries.go). A stack file is read in parse.go and
// environment.go, and a helmfile in helmfile*.go. write.go and objects.go turn entries into a stack file and into Release objects.
package stackfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/internal/source/project"
	"dunnage.dev/dunnage/plan"
)

const formatHint = "docs/guides/stacks.md has the format."

// Options are the settings of Read.
type Options struct {
	// Stdin is read if the location is "-". Paths in it are relative to the working directory.
	Stdin io.Reader
	// Environment is the one whose overrides apply. If it is empty, that is the one called "default", if there is any.
	Environment string
	// Namespace is that of a release that names none. It defaults to "default".
	Namespace string
}

// File is a stack, and what its file says of each release.
type File struct {
	*stack.Stack
	// entries has one for each of Stack.Releases, in the same order.
	entries []*entry
	// dir is where the entries' relative paths start.
	dir folder.Path
	// namespaceWasGiven is set if Options.Namespace was.
	namespaceWasGiven bool
}

// Read reads a stack file, or the output of "helmfile build". It loads no source, and makes no request.
// The findings have all that is wrong with the file. The result is nil if one of them is an error.
func Read(location string, opts Options) (*File, plan.Findings, error) {
	file := &File{Stack: &stack.Stack{}, namespaceWasGiven: opts.Namespace != ""}
	opts.Namespace = cmp.Or(opts.Namespace, "default")
	r := &reader{opts: opts, file: file}
	if err := r.open(location); err != nil {
		return nil, nil, fmt.Errorf("read the stack: %w", err)
	}
	documents, findings := manifest.ParseSettings(r.input)
	switch {
	case isUnbuiltHelmfile(r.input, documents):
		r.refuseUnbuilt(location)
		return nil, r.findings, nil
	case len(documents) == 0 && findings.Refused():
		return nil, findings, nil
	}
	r.findings = findings
	if len(documents) > 0 && isBuiltHelmfile(documents[0]) {
		r.readHelmfiles(documents)
	} else {
		r.file.DefaultNamespaces, r.file.Place = []string{opts.Namespace}, placeOf(location)
		r.readStackFile(documents)
	}
	r.makeReleases()
	findings = inOrderOfLines(r.findings)
	if findings.Refused() {
		return nil, findings, nil
	}
	return r.file, findings, nil
}

// placeOf returns a stack's Place, or "" if that is not known. A path such as /dev/stdin or /dev/fd/63 names no one file.
func placeOf(location string) string {
	info, statErr := os.Stat(location)
	path, pathErr := filepath.Abs(location)
	host, hostErr := os.Hostname()
	if location == "-" || errors.Join(statErr, pathErr, hostErr) != nil || !info.Mode().IsRegular() || strings.HasPrefix(path, "/dev/") {
		return ""
	}
	return host + ":" + path
}

// reader is the state of one Read.
type reader struct {
	opts  Options
	input manifest.File
	file  *File
	faults
	// misfits are the fields of a stack file that were left out for their key or their type.
	misfits []project.Mistake
}

func (r *reader) open(location string) (err error) {
	if location != "-" {
		r.input.Name, r.file.File, r.file.dir = location, filepath.Base(location), folder.Local(filepath.Dir(location))
		r.input.Data, err = folder.Local(location).Read()
		return err
	}
	if r.opts.Stdin == nil {
		return errors.New("there is no standard input")
	}
	r.input.Name, r.file.File, r.file.dir = "stdin", "stdin", folder.Local(".")
	r.input.Data, err = limit.ReadAll(r.opts.Stdin, "stdin", limit.FileBytes)
	return err
}

// whole is the place of what concerns the file and no line of it.
func (r *reader) whole() place {
	return place{locate: func(string) bundle.Origin { return bundle.Origin{File: r.input.Name} }}
}

// place is a field of a document.
type place struct {
	locate func(field string) bundle.Origin
	field  string
}

func (p place) key(name string) place {
	if p.field != "" && name != "" {
		name = "." + name
	}
	return place{p.locate, p.field + name}
}

func (p place) item(i int) place { return place{p.locate, fmt.Sprintf("%s[%d]", p.field, i)} }

func (p place) origin() bundle.Origin { return p.locate(p.field) }

// faults collects findings. None may quote a chart's value or a login.
type faults struct {
	findings plan.Findings
}

func (f *faults) refuse(at place, summary, hint string) { f.report(plan.Error, at, summary, hint) }

func (f *faults) report(severity plan.Severity, at place, summary, hint string) {
	f.findings = append(f.findings, plan.Finding{
		Severity: severity, Code: code.InvalidStack, Origin: at.origin(), Summary: summary, Hint: hint,
	})
}
