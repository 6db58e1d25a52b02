// Package folder finds and reads the manifests of a file or folder on disk.
package folder

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/internal/source/manifest"
)

// Path is a file or folder on disk, with the name that the user knows it by.
// The two differ for what was downloaded.
type Path struct {
	Disk string
	Name string
}

// Join returns the path of something below p, given with forward slashes.
func (p Path) Join(rel string) Path {
	if rel == "" || rel == "." {
		return p
	}
	disk := filepath.Join(p.Disk, filepath.FromSlash(rel))
	if p.Name == p.Disk {
		return Path{Disk: disk, Name: disk}
	}
	return Path{Disk: disk, Name: strings.TrimSuffix(p.Name, "/") + "/" + rel}
}

// IsDir reports whether p is a folder, or a link to one.
func (p Path) IsDir() bool {
	info, err := os.Stat(p.Disk)
	return err == nil && info.IsDir()
}

// Has reports whether the folder p holds a regular file of that name.
func (p Path) Has(rel string) bool {
	info, err := os.Stat(p.Join(rel).Disk)
	return err == nil && info.Mode().IsRegular()
}

// Read returns the content of the file p, which may be a pipe.
func (p Path) Read() ([]byte, error) {
	f, err := os.Open(p.Disk)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return limit.ReadAll(f, p.Name, limit.FileBytes)
}

// Manifests reads the YAML and JSON files below the folder root, in lexical
// order. It skips hidden entries and follows links, entering no folder twice.
func Manifests(ctx context.Context, root Path) ([]manifest.File, error) {
	w := walker{entered: map[string]bool{}, tally: limit.Tally{Source: root.Name}}
	if err := w.walk(ctx, root, 0); err != nil {
		return nil, err
	}
	files := make([]manifest.File, len(w.found))
	for i, p := range w.found {
		data, err := p.Read()
		if err != nil {
			return nil, err
		}
		files[i] = manifest.File{Name: p.Name, Data: data}
	}
	return files, nil
}

// IsManifest reports whether a file's name marks it as YAML or JSON.
func IsManifest(name string) bool {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".yaml", ".yml", ".json":
		return true
	}
	return false
}

type walker struct {
	entered map[string]bool
	tally   limit.Tally
	found   []Path
}

func (w *walker) walk(ctx context.Context, dir Path, depth int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	resolved, err := filepath.Abs(dir.Disk)
	if err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	if err != nil || w.entered[resolved] {
		return err
	}
	w.entered[resolved] = true
	entries, err := os.ReadDir(dir.Disk)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if err := w.visit(ctx, dir.Join(entry.Name()), depth); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) visit(ctx context.Context, p Path, depth int) error {
	info, err := os.Stat(p.Disk)
	switch {
	case os.IsNotExist(err) && !IsManifest(p.Disk):
		return nil // A dangling link that could not have been a manifest.
	case err != nil:
		return err
	case info.IsDir():
		if err := w.tally.Add(p.Name, depth+1, 0); err != nil {
			return err
		}
		return w.walk(ctx, p, depth+1)
	case info.Mode().IsRegular() && IsManifest(p.Disk):
		w.found = append(w.found, p)
		return w.tally.Add(p.Name, depth, info.Size())
	}
	return w.tally.Add(p.Name, depth, 0)
}
