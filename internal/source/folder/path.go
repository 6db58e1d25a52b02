package folder

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"

	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/limit"
)

// Path is a file or folder on disk, with the name that the user knows it by.
// The two differ for what was downloaded.
type Path struct {
	Disk string
	Name string
	// Root, if set, is the folder of the download that contains Disk. Nothing in
	// it may refer to a file outside it.
	Root string
	// Packed marks the one folder of an archive, as "helm package" writes it.
	Packed bool
}

// Local returns the path of a file that the user named.
func Local(name string) Path { return Path{Disk: name, Name: name} }

// Join returns the path of something below p, given with forward slashes.
func (p Path) Join(rel string) Path {
	if rel == "" || rel == "." {
		return p
	}
	disk := filepath.Join(p.Disk, filepath.FromSlash(rel))
	if p.Name == p.Disk {
		return Path{Disk: disk, Name: disk, Root: p.Root}
	}
	return Path{Disk: disk, Name: Below(p.Name, rel), Root: p.Root}
}

// Below appends a relative path to a location. A "?ref=" query stays at the end.
func Below(location, rel string) string {
	base, ref, pinned := strings.Cut(location, "?ref=")
	name := strings.TrimSuffix(base, "/") + "/" + strings.TrimPrefix(rel, "./")
	if pinned {
		name += "?ref=" + ref
	}
	return name
}

// Resolve returns the path that a file in the folder p refers to, and refuses
// one that leaves the download.
func (p Path) Resolve(ref string) (Path, error) {
	target := p.Join(ref)
	if filepath.IsAbs(ref) {
		target = Local(ref)
	}
	if p.Root == "" {
		return target, nil
	}
	if filepath.IsAbs(ref) || !Within(p.Root, target.Disk) {
		return Path{}, refusal.Escape(p.Name, ref)
	}
	return target, nil
}

// Within reports whether path is the folder root or lies below it, by its text alone.
func Within(root, path string) bool {
	rel, err := filepath.Rel(root, path)
	return err == nil && filepath.IsLocal(rel)
}

// Exists reports whether there is anything at p.
func (p Path) Exists() bool {
	_, err := os.Stat(p.Disk)
	return err == nil
}

// IsDir reports whether p is a folder, or a link to one.
func (p Path) IsDir() bool {
	info, err := os.Stat(p.Disk)
	return err == nil && info.IsDir()
}

// IsFile reports whether p is a regular file, or a link to one.
func (p Path) IsFile() bool {
	info, err := os.Stat(p.Disk)
	return err == nil && info.Mode().IsRegular()
}

// Has reports whether the folder p contains a regular file of that name.
func (p Path) Has(rel string) bool { return p.Join(rel).IsFile() }

// Read returns the content of the file p, which may be a pipe.
func (p Path) Read() ([]byte, error) {
	f, err := os.Open(p.Disk)
	if missing, ok := err.(*os.PathError); ok { //nolint:errorlint // os.Open returns it unwrapped.
		missing.Path = p.Name
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	var data bytes.Buffer
	if info, err := f.Stat(); err == nil {
		data.Grow(int(min(info.Size(), limit.FileBytes)) + bytes.MinRead)
	}
	if _, err := data.ReadFrom(limit.Reader(f, p.Name, limit.FileBytes)); err != nil {
		return nil, err
	}
	return data.Bytes(), nil
}
