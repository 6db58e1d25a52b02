package toolbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// kernelStep asks what the container may do. No step changes anything outside the process, even if it is not confined.
func kernelStep(verb, a, _ string) (any, error) {
	switch verb {
	case "read-only":
		var mount unix.Statfs_t
		err := unix.Statfs(a, &mount)
		return mount.Flags&unix.ST_RDONLY != 0, err
	case "status": // A field of the process's.
		status, err := os.ReadFile("/proc/self/status")
		_, value, _ := strings.Cut(string(status), "\n"+a+":\t")
		value, _, _ = strings.Cut(value, "\n")
		return value, err
	case "routes": // Their destinations and masks, as the kernel prints them.
		table, err := os.ReadFile("/proc/net/route")
		var routes []string
		for _, line := range slices.Collect(strings.Lines(string(table)))[1:] {
			fields := strings.Fields(line)
			routes = append(routes, fields[1]+"/"+fields[7])
		}
		return routes, err
	case "open-files": // Those that have a path.
		descriptors, err := filepath.Glob("/proc/self/fd/*")
		paths := []string{}
		for _, descriptor := range descriptors {
			if path, _ := os.Readlink(descriptor); filepath.IsAbs(path) {
				paths = append(paths, path)
			}
		}
		return paths, err
	case "terminal": // The number of a new pseudo-terminal.
		master, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		defer func() { _ = master.Close() }()
		return unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	case "unshare":
		return ok, unix.Unshare(unix.CLONE_FS)
	case "keyring":
		id, err := unix.KeyctlGetKeyringID(unix.KEY_SPEC_THREAD_KEYRING, false)
		return fmt.Sprint(id), err
	}
	return nil, nil
}
