package archive

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/limit"
)

// Admit returns an entry's path below the root, and counts it. It refuses an
// entry that leaves the root or passes a limit.
func Admit(e Entry, tally *limit.Tally) (string, error) {
	rel := path.Clean(strings.ReplaceAll(e.Path, `\`, "/")) // Windows tools write backslashes.
	if !filepath.IsLocal(filepath.FromSlash(rel)) {
		return "", refusal.Escape(tally.Source, e.Path)
	}
	return rel, tally.Add(tally.Source+"/"+rel, strings.Count(rel, "/"), e.Size)
}

// Unpack writes entries into the empty folder dir. A link that leads out of it
// is refused if it is in the subfolder used, and left out otherwise: a
// repository or an image contains much that is not the bundle's.
func Unpack(dir folder.Path, used string, each func(visit func(Entry) error) error) error {
	root, err := os.OpenRoot(dir.Disk)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	t := tree{root: root, tally: limit.Tally{Source: dir.Name}, used: path.Clean(used)}
	if err := each(t.add); err != nil {
		return err
	}
	return t.link()
}

type tree struct {
	root  *os.Root
	tally limit.Tally
	used  string
	links []Entry
}

func (t *tree) add(e Entry) (err error) {
	if e.Path, err = Admit(e, &t.tally); err != nil {
		return err
	}
	if e.Type == fs.ModeDir || strings.HasPrefix(e.Path, "__MACOSX/") || strings.HasPrefix(path.Base(e.Path), "._") {
		return nil // The last two are what macOS adds to an archive.
	}
	if err := t.root.MkdirAll(path.Dir(e.Path), 0o700); err != nil {
		return err
	}
	switch {
	case e.Type == fs.ModeSymlink:
		if e.Link == "" {
			target, err := io.ReadAll(io.LimitReader(e.Body, linkBytes))
			if err != nil {
				return err
			}
			e.Link = string(target)
		}
		t.links = append(t.links, e)
	case e.Type == 0 && e.Link != "":
		if !filepath.IsLocal(filepath.FromSlash(e.Link)) {
			return refusal.Escape(t.tally.Source, e.Path)
		}
		return t.root.Link(e.Link, e.Path)
	case e.Type == 0:
		f, err := t.root.OpenFile(e.Path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(f, e.Body)
		return errors.Join(err, f.Close())
	}
	return nil
}

// link creates the symbolic links after all files, so that nothing is written through
// one. It checks them once all exist, since one may lead through another.
func (t *tree) link() error {
	for _, e := range t.links {
		if err := t.root.Symlink(e.Link, e.Path); errors.Is(err, fs.ErrExist) {
			return refusal.Escape(t.tally.Source, e.Path) // Other entries were meant to go through it.
		} else if err != nil {
			return err
		}
	}
	var bad []string
	for _, e := range t.links {
		_, err := t.root.Stat(e.Path)
		if err == nil {
			continue
		}
		inUse := t.used == "." || strings.HasPrefix(e.Path+"/", t.used+"/") || strings.HasPrefix(t.used, e.Path+"/")
		if inUse && !errors.Is(err, fs.ErrNotExist) {
			return refusal.Escape(t.tally.Source, e.Path)
		}
		if !inUse {
			bad = append(bad, e.Path)
		}
	}
	for _, rel := range bad {
		if err := t.root.Remove(rel); err != nil {
			return err
		}
	}
	return nil
}
