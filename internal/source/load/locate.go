package load

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/form"
	"dunnage.dev/dunnage/internal/source/helm"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/internal/source/project"
)

// entry is a location with its settings, and the place that names it.
type entry struct {
	project.Source
	// dir is the folder of the dunnage.yaml that names the location. It is the zero value if the caller names it.
	dir    folder.Path
	origin bundle.Origin
	// depth counts the dunnage.yaml files through which the location was reached.
	depth int
	// hasOwnSettings is set if the settings were given for this source alone. A command's flags are shared by all sources.
	hasOwnSettings bool
	// valueTexts are values files that are given in memory.
	valueTexts     []ValueText
	regenerateOnce []string
	ownNamespace   bool
}

// refuse returns a refusal at the place that names the entry.
func (e entry) refuse(summary, hint string) error {
	refused := refusal.New(code.InvalidSource, "", summary, hint)
	refused.Finding.Origin = e.origin
	return refused
}

// addNamed adds a location that the caller named.
func (l *loader) addNamed(ctx context.Context, location string) error {
	if isStdin(location) {
		data, err := l.readFile(ctx, folder.Path{}, location)
		if err != nil {
			return err
		}
		l.local = append(l.local, bundle.Source{Location: location})
		return l.addPart(ctx, "stdin", form.Plain, manifests{[]manifest.File{{Name: "stdin", Data: data}}})
	}
	e := entry{Source: project.Source{Location: location, Version: l.opts.Chart.Version}}
	// As in Helm, with a repository a bare name is a chart even if a folder has that name too.
	if !strings.ContainsAny(location, `/\`) && location != "." && !folder.Local(location).IsFile() {
		e.Repo = l.opts.Chart.Repo
		l.repoUsed = l.repoUsed || e.Repo != ""
	}
	return l.add(ctx, e)
}

// add fetches and unpacks what an entry names, recognises its form, and reads it.
func (l *loader) add(ctx context.Context, e entry) error {
	p, err := l.locate(ctx, e)
	if err == nil {
		p, err = l.fetcher.Expand(p)
	}
	if err != nil {
		return err
	}
	found, p := form.Of(p)
	if found == form.Project && e.depth > 0 && p.Disk == e.dir.Disk {
		found = form.IgnoringProject(p) // The dunnage.yaml names its own folder as a source.
	}
	return l.addAs(ctx, found, p, e)
}

// locate returns what an entry names, fetched if it is remote.
func (l *loader) locate(ctx context.Context, e entry) (folder.Path, error) {
	if e.Repo != "" {
		return helm.Find(ctx, &l.fetcher, helm.Reference{Repo: e.Repo, Name: e.Location, Version: e.Version})
	}
	p, err := l.find(ctx, e.dir, e.Location, e.Version)
	if errors.Is(err, fs.ErrNotExist) && !l.fetcher.Confined() {
		if ref, ok := helm.Named(e.Location); ok {
			ref.Version = e.Version
			return helm.Find(ctx, &l.fetcher, ref)
		}
	}
	if err == nil && p.Root == "" && e.depth == 0 {
		l.local = append(l.local, bundle.Source{Location: e.Location})
	}
	return p, err
}

// find returns the file or folder at a location, and downloads it if the location is a URL.
// A relative path starts at dir or, if that is the zero value, at the working directory.
func (l *loader) find(ctx context.Context, dir folder.Path, location, version string) (p folder.Path, err error) {
	p = folder.Local(location)
	if dir.Disk != "" {
		p, err = dir.Resolve(location)
	}
	switch {
	case err != nil || p.Exists():
		return p, err
	case dir.Root != "" && fetch.IsOnDisk(location):
		return p, refusal.Escape(dir.Name, location)
	case fetch.IsRemote(location):
		return l.fetcher.Get(ctx, location, version)
	}
	_, err = p.Read() // Only for the system's own error message.
	return p, fmt.Errorf("read source: %w", err)
}

// readFile returns the content of a single file, a URL or standard input.
func (l *loader) readFile(ctx context.Context, dir folder.Path, location string) ([]byte, error) {
	if isStdin(location) && dir.Disk == "" {
		if l.opts.Stdin == nil {
			return nil, errors.New("there is no standard input")
		}
		return limit.ReadAll(l.opts.Stdin, "stdin", limit.FileBytes)
	}
	p, err := l.find(ctx, dir, location, "")
	if err != nil {
		return nil, err
	}
	return p.Read()
}
