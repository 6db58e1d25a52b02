package image

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

const (
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
	// maxLinks and maxPathBytes are Linux's own limits.
	maxLinks     = 40
	maxPathBytes = 4096
	maxDepth     = 128
)

// tree is an image's files while its layers are applied. Every access goes through root, so nothing can escape it.
type tree struct {
	root   *os.Root
	limits Limits
	// entries and bytes count what has been written, and streamed the bytes of the archives.
	entries, bytes, streamed int64
	// written has the paths of the current layer, and the folders above them. A whiteout hides only lower layers.
	written map[string]bool
	// leftOut has the paths of the devices and pipes.
	leftOut map[string]bool
	// folders remembers where the name of a folder leads, until something is removed or a link is made.
	folders map[string]string
}

// apply writes the entries of one layer.
func (t *tree) apply(layer io.Reader) error {
	t.written, t.folders = map[string]bool{}, map[string]string{}
	archive := tar.NewReader(layer)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := t.count(header.Size); err != nil {
			return err
		}
		if len(header.Name) > maxPathBytes || len(header.Linkname) > maxPathBytes {
			return fmt.Errorf("a path is longer than the limit of %d bytes", maxPathBytes)
		}
		if err := t.add(header, archive); err != nil {
			return fmt.Errorf("%q: %w", header.Name, err)
		}
	}
}

// count refuses an entry that passes a limit, before it is written.
func (t *tree) count(size int64) error {
	t.entries++
	if t.entries > t.limits.Files {
		return fmt.Errorf("the image has more files than the limit of %d", t.limits.Files)
	}
	if size > t.limits.Bytes-t.bytes {
		return tooLarge(t.limits.Bytes)
	}
	t.bytes += max(0, size)
	return nil
}

func (t *tree) add(header *tar.Header, content io.Reader) error {
	name, err := t.locate(header.Name)
	if err != nil || name == "." || header.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	dir, base := path.Dir(name), path.Base(name)
	if base == opaqueWhiteout {
		t.mark(dir)
		return t.hideLower(dir)
	}
	if hidden, ok := strings.CutPrefix(base, whiteoutPrefix); ok {
		if hidden == "" || hidden == "." || hidden == ".." {
			return errors.New("it is a whiteout that names no file")
		}
		return t.hideLower(path.Join(dir, hidden))
	}
	t.mark(name)
	existing, err := t.root.Lstat(name)
	isFolder := header.Typeflag == tar.TypeDir
	staysFolder := err == nil && existing.IsDir() && isFolder
	// A file is replaced and never rewritten, since a lower layer may have a hard link to it.
	if err == nil && !staysFolder {
		if err := t.remove(name); err != nil {
			return err
		}
	}
	if isFolder {
		return t.addFolder(name, header)
	}
	return t.addFile(name, header, content)
}

// addFolder gives the owner every permission, so that later layers can write there and the cache can remove the image.
func (t *tree) addFolder(name string, header *tar.Header) error {
	if err := t.root.Mkdir(name, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return t.root.Chmod(name, header.FileInfo().Mode()&(fs.ModePerm|fs.ModeSticky)|0o700)
}

// addFile leaves out devices and pipes, owners, extended attributes and set-ID bits.
func (t *tree) addFile(name string, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeSymlink:
		clear(t.folders)
		return t.root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		target, err := t.locate(header.Linkname)
		if err != nil {
			return err
		}
		err = t.root.Link(target, name)
		if errors.Is(err, fs.ErrNotExist) && t.leftOut[target] {
			t.leftOut[name] = true
			return nil
		}
		return err
	case tar.TypeReg, tar.TypeGNUSparse:
		file, err := t.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		if err := errors.Join(err, file.Chmod(header.FileInfo().Mode().Perm()|0o400), file.Close()); err != nil {
			return err
		}
		return t.root.Chtimes(name, header.ModTime, header.ModTime) // Python's compiled files depend on it.
	}
	t.leftOut[name] = true
	return nil
}

func (t *tree) mark(name string) {
	for ; !t.written[name]; name = path.Dir(name) {
		t.written[name] = true
	}
}

// hideLower removes a path and all below it, but for what the current layer has written.
func (t *tree) hideLower(name string) error {
	if !t.written[name] {
		return t.remove(name)
	}
	info, err := t.root.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // It was a device.
	}
	if err != nil || !info.IsDir() {
		return err
	}
	children, err := fs.ReadDir(t.root.FS(), name)
	for _, child := range children {
		if err := t.hideLower(path.Join(name, child.Name())); err != nil {
			return err
		}
	}
	return err
}

func (t *tree) remove(name string) error {
	clear(t.folders)
	return t.root.RemoveAll(name)
}

// locate returns where an entry goes, and makes the folders above it.
func (t *tree) locate(entry string) (string, error) {
	dir, base := path.Split(path.Clean("/" + entry))
	if _, known := t.folders[dir]; !known {
		found, err := t.makeFolder(dir)
		if err != nil {
			return "", err
		}
		t.folders[dir] = found
	}
	return path.Join(t.folders[dir], base), nil
}

// makeFolder follows links as a container would: "/" and ".." lead no higher than the image's root. os.Root alone
// would refuse a link such as /var/run -> /run.
func (t *tree) makeFolder(dir string) (string, error) {
	current, rest, links := ".", strings.Split(dir, "/"), 0
	for len(rest) > 0 {
		next := path.Join(".", path.Join("/", current, rest[0]))
		rest = rest[1:]
		if strings.Count(next, "/") >= maxDepth {
			return "", fmt.Errorf("folders are nested deeper than the limit of %d", maxDepth)
		}
		info, err := t.root.Lstat(next)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			if err := errors.Join(t.count(0), t.addFolder(next, &tar.Header{Mode: 0o755})); err != nil {
				return "", err
			}
		case err != nil:
			return "", err
		case info.Mode()&fs.ModeSymlink != 0:
			target, err := t.root.Readlink(next)
			if err != nil {
				return "", err
			}
			links++
			if links > maxLinks {
				return "", syscall.ELOOP
			}
			next, rest = current, append(strings.Split(target, "/"), rest...)
			if path.IsAbs(target) {
				next = "."
			}
		case !info.IsDir():
			return "", fmt.Errorf("%q is not a folder", next)
		}
		current = next
	}
	return current, nil
}
