package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
)

// The root is put together in memory, on a file system that covers /proc. Nothing else is needed from there.
const (
	stage      = "/proc"
	stagedRoot = stage + "/root"
)

// root is a container's root while it is built.
type root struct {
	// ours has the devices of the file systems that exist only for this container.
	ours []uint64
	// volumes are the places of the Mounts so far.
	volumes []string
}

// buildRoot moves this process into the container's root and working directory.
//
// The order is what keeps an image's links harmless. No path of the image is followed until the machine's root has gone,
// so no link leads there. And /proc comes last, because its links lead to the trees that this process holds.
func buildRoot(spec Spec) (err error) {
	if err := mountNew("tmpfs", stage, fmt.Sprintf("mode=755,size=%d", MaxWritten)); err != nil {
		return err
	}
	var held []*os.File
	defer func() {
		for _, tree := range held {
			err = errors.Join(err, tree.Close())
		}
	}()
	mounts := slices.SortedStableFunc(slices.Values(spec.Mounts), func(a, b Mount) int { return depth(a.Target) - depth(b.Target) })
	for _, m := range mounts {
		tree, err := cloneSource(m)
		if err != nil {
			return fmt.Errorf("mount %s: %w", m.Target, err)
		}
		held = append(held, tree)
	}
	volumes := held
	dev, proc, err := stageKernelFolders(spec.Trusted)
	if err != nil {
		return err
	}
	held = append(held, dev, proc)

	r := &root{}
	if err := errors.Join(stageRoot(spec), r.own(stagedRoot)); err != nil {
		return err
	}
	if err := enter(stagedRoot); err != nil {
		return err
	}
	if err := attachKernelFolder(dev, "/dev"); err != nil {
		return err
	}
	if !spec.Trusted {
		if err := r.own("/dev"); err != nil {
			return err
		}
	}
	for _, folder := range spec.Writable {
		if err := r.keepWritable(folder); err != nil {
			return fmt.Errorf("mount %s: %w", folder, err)
		}
	}
	for i, m := range mounts {
		if err := r.addVolume(volumes[i], m.Target); err != nil {
			return fmt.Errorf("mount %s: %w", m.Target, err)
		}
	}
	if err := r.changeDirectory(cmp.Or(spec.Dir, "/")); err != nil {
		return fmt.Errorf("working directory: %w", err)
	}
	if err := attachKernelFolder(proc, "/proc"); err != nil {
		return err
	}
	// Until now a volume had to take the mount points of those below it.
	for i, m := range mounts {
		if m.ReadOnly {
			err = errors.Join(err, setAttributes(volumes[i], 0, unix.MOUNT_ATTR_RDONLY))
		}
	}
	if spec.ReadOnlyRoot {
		err = errors.Join(err, unix.MountSetattr(unix.AT_FDCWD, "/", 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
	}
	return err
}

func depth(path string) int { return strings.Count(filepath.Clean("/"+path), "/") }

// stageRoot mounts the image under a layer in memory, and adds the parts of the machine that the container may see.
func stageRoot(spec Spec) error {
	if spec.Trusted {
		return stageMachine()
	}
	const lower, upper, work = stage + "/lower", stage + "/upper", stage + "/work"
	err := errors.Join(os.Mkdir(lower, 0o755), os.Mkdir(upper, 0o755), os.Mkdir(work, 0o755))
	if spec.Image != "" {
		// The options of a mount could not name a folder with a colon or comma in its path.
		err = errors.Join(err, bind(spec.Image, lower, unix.MOUNT_ATTR_RDONLY))
	} else {
		err = errors.Join(err, os.Mkdir(lower+"/tmp", 0o777))
	}
	if err != nil {
		return err
	}
	if err := mountNew("overlay", stagedRoot, "userxattr,lowerdir="+lower+",upperdir="+upper+",workdir="+work); err != nil {
		return err
	}
	if spec.Image != "" {
		return nil
	}
	for _, path := range spec.System {
		err := bind(path, stagedRoot+path, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func stageMachine() error {
	entries, err := entriesOf("/")
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		comesLater := e.name == "dev" || e.name == "proc"
		if comesLater {
			_ = e.tree.Close()
		}
		return comesLater
	})
	if err := mountNew("tmpfs", stagedRoot, "mode=755"); err != nil {
		return err
	}
	return show(entries, stagedRoot)
}

// enter makes a mount the root, and drops the old one.
func enter(path string) error {
	if err := os.Chdir(path); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("drop the machine's root: %w", err)
	}
	return os.Chdir("/")
}

// attachKernelFolder mounts /dev or /proc, also where the image has a link or a file.
func attachKernelFolder(tree *os.File, path string) error {
	if info, err := os.Lstat(path); err == nil && !info.IsDir() {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return attach(tree, path)
}

func (r *root) addVolume(tree *os.File, target string) error {
	path, err := r.makeRoom(target)
	if err != nil {
		return err
	}
	r.volumes = append(r.volumes, path)
	return attach(tree, path)
}

// keepWritable makes a folder a mount of its own, so that it does not turn read-only with the root.
func (r *root) keepWritable(folder string) error {
	path, err := r.makeFolder(folder)
	if err != nil {
		return err
	}
	return bind(path, path, 0)
}

func (r *root) changeDirectory(dir string) error {
	path, err := r.makeFolder(dir)
	if err != nil {
		return err
	}
	return os.Chdir(path)
}

func (r *root) makeFolder(folder string) (string, error) {
	path, err := r.makeRoom(folder)
	if err != nil {
		return "", err
	}
	return path, os.MkdirAll(path, 0o755)
}

// makeRoom resolves the links in a path, such as /var/run, even if they lead to nothing yet. It then sees to it that
// the path can be created without a write to the machine's own folders.
func (r *root) makeRoom(target string) (string, error) {
	path, err := securejoin.SecureJoin("/", target)
	if err != nil {
		return "", err
	}
	var parent unix.Stat_t
	existing := path
	for unix.Lstat(existing, &parent) != nil && existing != "/" {
		existing = filepath.Dir(existing)
	}
	inVolume := slices.ContainsFunc(r.volumes, func(volume string) bool { return strings.HasPrefix(path, volume+"/") })
	isFolder := parent.Mode&unix.S_IFMT == unix.S_IFDIR
	if existing == path || inVolume || !isFolder || slices.Contains(r.ours, parent.Dev) {
		return path, nil
	}
	return path, r.shadow(existing)
}

// shadow covers one of the machine's folders with one in memory that has the same entries.
func (r *root) shadow(folder string) error {
	entries, err := entriesOf(folder)
	if err != nil {
		return err
	}
	if err := mountNew("tmpfs", folder, "mode=755,size=1m"); err != nil {
		return err
	}
	return errors.Join(show(entries, folder), r.own(folder))
}

func (r *root) own(folder string) error {
	var info unix.Stat_t
	err := unix.Stat(folder, &info)
	r.ours = append(r.ours, info.Dev)
	return err
}
