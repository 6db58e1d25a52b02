package runtime

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// If Dunnage runs as root, then a container's user is the machine's root to the kernel's checks of file modes. So
// nothing in /dev and /proc may depend on those: what is shown is listed here, and all of it is mounted read-only.

// stageKernelFolders returns the trees for /dev and /proc.
func stageKernelFolders(trusted bool) (dev, proc *os.File, err error) {
	const stagedDev, stagedProc = stage + "/dev", stage + "/proc"
	if err := mountNew("proc", stagedProc, ""); err != nil {
		return nil, nil, err
	}
	devices, attributes := "/dev", uint64(0)
	if !trusted {
		devices, attributes = stagedDev, unix.MOUNT_ATTR_RDONLY
		if err := errors.Join(fillDev(stagedDev), maskProc(stagedProc)); err != nil {
			return nil, nil, err
		}
	}
	if dev, err = cloneTree(devices, 0); err != nil {
		return nil, nil, err
	}
	proc, err = cloneTree(stagedProc, attributes)
	return dev, proc, err
}

func fillDev(dev string) error {
	if err := mountNew("tmpfs", dev, "mode=755,size=1m"); err != nil {
		return err
	}
	err := mountNew("tmpfs", dev+"/shm", "mode=1777,size=64m")
	for _, name := range []string{"null", "zero", "full", "random", "urandom"} {
		// A device on a read-only mount can be written, but its mode cannot be changed.
		err = errors.Join(err, bind("/dev/"+name, dev+"/"+name, unix.MOUNT_ATTR_RDONLY))
	}
	for name, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		err = errors.Join(err, os.Symlink("/proc/self/fd"+target, dev+"/"+name))
	}
	return errors.Join(err, addTerminals(dev))
}

// addTerminals gives the container pseudo-terminals of its own, which programs such as expect need. /dev/tty stays
// absent, since it could lead to the user's terminal.
func addTerminals(dev string) error {
	if err := os.Mkdir(dev+"/pts", 0o755); err != nil {
		return err
	}
	if err := unix.Mount("devpts", dev+"/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,max=64"); err != nil {
		return fmt.Errorf("mount devpts: %w", err)
	}
	return os.Symlink("pts/ptmx", dev+"/ptmx")
}

// maskProc empties whatever tells more about the machine than a program needs to size itself.
func maskProc(proc string) error {
	shown := []string{"cpuinfo", "filesystems", "loadavg", "meminfo", "stat", "sys", "uptime", "version", "vmstat"}
	const emptyFile, emptyFolder = stage + "/empty-file", stage + "/empty-folder"
	entries, err := os.ReadDir(proc)
	err = errors.Join(err, create(emptyFile, false), create(emptyFolder, true))
	for _, e := range entries {
		_, notProcess := strconv.Atoi(e.Name())
		switch path := proc + "/" + e.Name(); {
		case notProcess == nil, e.Type() == os.ModeSymlink, slices.Contains(shown, e.Name()):
		case e.IsDir():
			err = errors.Join(err, bind(emptyFolder, path, 0))
		default:
			err = errors.Join(err, bind(emptyFile, path, 0))
		}
	}
	return err
}
