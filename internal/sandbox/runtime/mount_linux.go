package runtime

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A tree is a copy of a mount, and of those below it, that is attached nowhere yet. It is held as a file.

// cloneTree returns the tree at a path, with further attributes such as MOUNT_ATTR_RDONLY.
func cloneTree(path string, attributes uint64) (*os.File, error) {
	place, err := os.OpenFile(path, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	return cloneTreeAt(place, attributes)
}

// cloneTreeAt is cloneTree for an open file, which it closes.
func cloneTreeAt(place *os.File, attributes uint64) (*os.File, error) {
	defer func() { _ = place.Close() }()
	fd, err := unix.OpenTree(int(place.Fd()), "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return nil, &fs.PathError{Op: "open_tree", Path: place.Name(), Err: err}
	}
	tree := os.NewFile(uintptr(fd), place.Name())
	if err := setAttributes(tree, unix.AT_RECURSIVE, attributes); err != nil {
		return nil, errors.Join(err, tree.Close())
	}
	return tree, nil
}

func setAttributes(tree *os.File, flags uint, attributes uint64) error {
	if err := unix.MountSetattr(int(tree.Fd()), "", unix.AT_EMPTY_PATH|flags, &unix.MountAttr{Attr_set: attributes}); err != nil {
		return &fs.PathError{Op: "mount_setattr", Path: tree.Name(), Err: err}
	}
	return nil
}

// cloneSource returns the tree that a Mount shows. Another container may have put a link at the subPath, so the kernel
// resolves that, and refuses to leave the source.
func cloneSource(m Mount) (*os.File, error) {
	const attributes = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	if m.SubPath == "" {
		return cloneTree(m.Source, attributes)
	}
	source, err := os.OpenRoot(m.Source)
	if err != nil {
		return nil, err
	}
	defer func() { _ = source.Close() }()
	if _, err := source.Lstat(m.SubPath); errors.Is(err, fs.ErrNotExist) {
		if err := source.MkdirAll(m.SubPath, 0o777); err != nil {
			return nil, err
		}
	}
	folder, err := source.Open(".")
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_MAGICLINKS}
	fd, err := unix.Openat2(int(folder.Fd()), m.SubPath, how)
	if errors.Is(err, unix.EXDEV) {
		return nil, fmt.Errorf("subPath %s leads out of its volume", m.SubPath)
	}
	if err != nil {
		return nil, fmt.Errorf("subPath %s: %w", m.SubPath, err)
	}
	return cloneTreeAt(os.NewFile(uintptr(fd), m.SubPath), attributes)
}

// attach mounts a tree at a path, which it creates if it is missing.
func attach(tree *os.File, path string) error {
	info, err := tree.Stat()
	if err != nil {
		return err
	}
	if _, err := os.Lstat(path); err != nil {
		if err := create(path, info.IsDir()); err != nil {
			return err
		}
	}
	if err := unix.MoveMount(int(tree.Fd()), "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return &fs.PathError{Op: "mount", Path: path, Err: err}
	}
	return nil
}

func create(path string, folder bool) error {
	if folder {
		return os.MkdirAll(path, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o644)
}

// bind shows one path at another.
func bind(source, target string, attributes uint64) error {
	tree, err := cloneTree(source, attributes)
	if err != nil {
		return err
	}
	return errors.Join(attach(tree, target), tree.Close())
}

// mountNew mounts a new file system at a folder, which it creates if it is missing.
func mountNew(kind, path, options string) error {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(kind, path, kind, unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount %s: %w", kind, err)
	}
	return nil
}

// entry is a name in one of the machine's folders, ready to be shown in another place.
type entry struct {
	name string
	link string   // The target of a symbolic link.
	tree *os.File // Anything else.
}

// entriesOf leaves out what the user may not open, and what has gone meanwhile.
func entriesOf(folder string) ([]entry, error) {
	names, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	var entries []entry
	for _, name := range names {
		path := filepath.Join(folder, name.Name())
		if link, err := os.Readlink(path); err == nil {
			entries = append(entries, entry{name: name.Name(), link: link})
		} else if tree, err := cloneTree(path, 0); err == nil {
			entries = append(entries, entry{name: name.Name(), tree: tree})
		}
	}
	return entries, err
}

// show puts the entries in a folder, and closes their trees.
func show(entries []entry, folder string) (err error) {
	for _, e := range entries {
		if path := filepath.Join(folder, e.name); e.tree == nil {
			err = errors.Join(err, os.Symlink(e.link, path))
		} else {
			err = errors.Join(err, attach(e.tree, path), e.tree.Close())
		}
	}
	return err
}
