// Package fetch brings what a location names to a folder on disk: files and
// archives over HTTP, git repositories and OCI artifacts.
package fetch

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/archive"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/plan"
)

// Fetcher keeps the downloads of one load until it is closed. The zero value is ready.
type Fetcher struct {
	Route
	// Key, if set, must have signed everything that is downloaded.
	Key crypto.PublicKey
	// Sources are the locations that were fetched, each with its digest or commit.
	Sources []bundle.Source
	// Probes tell whether another load would fetch the same.
	Probes []Probe
	// Warnings are about downloads that are used all the same.
	Warnings plan.Findings

	dir      string
	count    int
	finished map[string]download
}

// download is a fetched file or folder, and its digest or commit.
type download struct {
	folder.Path
	resolved string
}

// Close removes the downloads.
func (f *Fetcher) Close() { _ = os.RemoveAll(f.dir) }

// Get fetches a remote location. Version picks the tag of an oci:// location that has none.
func (f *Fetcher) Get(ctx context.Context, location, version string) (folder.Path, error) {
	name := Redact(location)
	d, err := f.once(location+"\x00"+version, name, func() (download, error) {
		if IsOCI(location) {
			return f.pull(ctx, location, version)
		}
		if err := f.allowUnsigned(name); err != nil {
			return download{}, err
		}
		if isGit(location) {
			return f.clone(ctx, location)
		}
		return f.web(ctx, location)
	})
	if err != nil {
		return folder.Path{}, failure(name, err)
	}
	f.note(name, d.resolved)
	return d.Path, nil
}

// once fetches under a key at most once, so that one load sees one state of a location.
func (f *Fetcher) once(key, name string, fetch func() (download, error)) (download, error) {
	if d, ok := f.finished[key]; ok {
		return d, nil
	}
	f.count++
	if f.count > limit.Downloads {
		return download{}, limit.Exceeded(name, "is past the limit of %d downloads", limit.Downloads)
	}
	d, err := fetch()
	if err == nil {
		if f.finished == nil {
			f.finished = map[string]download{}
		}
		f.finished[key] = d
	}
	return d, err
}

func (f *Fetcher) note(location, resolved string) {
	if s := (bundle.Source{Location: location, Resolved: resolved}); !slices.Contains(f.Sources, s) {
		f.Sources = append(f.Sources, s)
	}
}

func (f *Fetcher) allowUnsigned(name string) error {
	if f.Key == nil {
		return nil
	}
	return refusal.New(code.Unverified, name, "cannot carry a signature",
		"With a key to verify signatures, everything that is downloaded must be a signed oci:// artifact.")
}

// newFolder returns an empty folder for a download.
func (f *Fetcher) newFolder(name string) (folder.Path, error) {
	if f.dir == "" {
		dir, err := os.MkdirTemp("", "dunnage-")
		if err != nil {
			return folder.Path{}, err
		}
		if f.dir, err = filepath.EvalSymlinks(dir); err != nil {
			return folder.Path{}, err
		}
	}
	dir, err := os.MkdirTemp(f.dir, "")
	return folder.Path{Disk: dir, Name: name, Root: dir}, err
}

// Expand returns the content of p if it is an archive, and otherwise p.
func (f *Fetcher) Expand(p folder.Path) (folder.Path, error) { return f.expand(p, "") }

func (f *Fetcher) expand(p folder.Path, sub string) (folder.Path, error) {
	if !p.IsFile() {
		return p, nil // A pipe can be read only once.
	}
	file, err := os.Open(p.Disk)
	if err != nil {
		return p, err
	}
	defer func() { _ = file.Close() }()
	head := make([]byte, archive.HeadBytes)
	if n, _ := file.ReadAt(head, 0); !archive.Is(head[:n]) {
		return p, nil
	}
	return f.unpack(file, p.Name, sub)
}

// unpack returns the part sub of an archive. Without sub, an archive that
// contains just one folder gives that folder.
func (f *Fetcher) unpack(r io.Reader, name, sub string) (folder.Path, error) {
	dir, err := f.newFolder(name)
	if err == nil {
		err = archive.Unpack(dir, sub, func(visit func(archive.Entry) error) error { return archive.Each(r, name, visit) })
	}
	if err != nil {
		return dir, err
	}
	entries, _ := os.ReadDir(dir.Disk)
	packed := sub == "" && len(entries) == 1 && entries[0].IsDir()
	if packed {
		sub = entries[0].Name()
	}
	p, err := part(dir, sub)
	p.Packed = packed
	return p, err
}

// part returns a path in a download, under the name of the download.
func part(dir folder.Path, sub string) (folder.Path, error) {
	p, err := dir.Resolve(sub)
	if err == nil && !p.Exists() {
		err = fmt.Errorf("it has no %q", sub)
	}
	p.Name = dir.Name
	return p, err
}

// failure adds the location to the error of a fetch, and removes credentials from its text.
func failure(name string, err error) error {
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		return refused
	}
	return fmt.Errorf("fetch %s: %w", name, Cause(err))
}

// Cause returns an error of a request with no credentials in its text.
func Cause(err error) error {
	if request, ok := err.(*url.Error); ok { //nolint:errorlint // An error that wraps a url.Error has context that must stay.
		err = request.Err
	}
	return redacted{err}
}

type redacted struct{ error }

func (e redacted) Unwrap() error { return e.error }

func (e redacted) Error() string {
	return strings.TrimSpace(anyURL.ReplaceAllStringFunc(e.error.Error(), Redact))
}
