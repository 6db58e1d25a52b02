// Package folder finds and reads the files of a source on disk.
package folder

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/internal/source/manifest"
)

// File is the content of a file, and its path below a folder with forward slashes.
type File struct {
	Rel  string
	Data []byte
}

// Filter says whether to read a file or enter a folder, given as in File.Rel.
type Filter func(rel string, info fs.FileInfo) bool

// Visible is the filter that leaves out hidden entries.
func Visible(rel string, _ fs.FileInfo) bool { return !strings.HasPrefix(path.Base(rel), ".") }

// VisibleManifests is the filter that takes the YAML and JSON files that are not hidden.
func VisibleManifests(rel string, info fs.FileInfo) bool {
	mayHaveObjects := info.IsDir() || IsManifest(rel)
	return mayHaveObjects && Visible(rel, info)
}

// IsManifest reports whether a file's name marks it as YAML or JSON.
func IsManifest(name string) bool {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".yaml", ".yml", ".json":
		return true
	}
	return false
}

// Manifests reads the YAML and JSON files below the folder root, except for the file at the relative path except.
func Manifests(ctx context.Context, root Path, except string) ([]manifest.File, error) {
	found, err := Files(ctx, root, &limit.Tally{Source: root.Name}, func(rel string, info fs.FileInfo) bool {
		return rel != except && VisibleManifests(rel, info)
	})
	files := make([]manifest.File, len(found))
	for i, f := range found {
		files[i] = manifest.File{Name: root.Join(f.Rel).Name, Data: f.Data}
	}
	return files, err
}

// Files reads the files below the folder root, in lexical order. It follows
// links, but not into a folder that it is already in. A source that is past a
// limit is refused before any of it is read.
func Files(ctx context.Context, root Path, tally *limit.Tally, keep Filter) ([]File, error) {
	w := walker{root: root, keep: keep, tally: tally, inside: map[string]bool{}}
	if err := w.walk(ctx, ".", 0); err != nil {
		return nil, err
	}
	for i, f := range w.found {
		var err error
		if w.found[i].Data, err = root.Join(f.Rel).Read(); err != nil {
			return nil, err
		}
	}
	return w.found, nil
}

type walker struct {
	root   Path
	keep   Filter
	tally  *limit.Tally
	inside map[string]bool
	found  []File
}

func (w *walker) walk(ctx context.Context, dir string, depth int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	resolved, err := filepath.Abs(w.root.Join(dir).Disk)
	if err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	if err != nil || w.inside[resolved] {
		return err
	}
	w.inside[resolved] = true
	defer delete(w.inside, resolved)
	entries, err := os.ReadDir(resolved)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := w.visit(ctx, path.Join(dir, entry.Name()), depth); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) visit(ctx context.Context, rel string, depth int) error {
	p := w.root.Join(rel)
	info, err := os.Stat(p.Disk)
	if err != nil {
		// A dangling link matters only if it would have been read.
		if link, linkErr := os.Lstat(p.Disk); linkErr != nil || w.keep(rel, link) {
			return err
		}
		return nil
	}
	switch {
	case !w.keep(rel, info):
	case info.IsDir():
		if err := w.tally.Add(p.Name, depth+1, 0); err != nil {
			return err
		}
		return w.walk(ctx, rel, depth+1)
	case info.Mode().IsRegular():
		w.found = append(w.found, File{Rel: rel})
		return w.tally.Add(p.Name, depth, info.Size())
	}
	return w.tally.Add(p.Name, depth, 0)
}
