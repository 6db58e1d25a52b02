package runtime

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// keeper is process 1 of a Node.
type keeper struct {
	network Network
	// program is this program on a read-only mount. A container can start /proc/self/exe, and must not be able to change
	// the user's copy through it.
	program *os.File
}

var errUnexpected = errors.New("unexpected request")

func runKeeper(parent *link) error {
	k := &keeper{}
	parent.serve(func(r request, caller *link, _ []int) error {
		switch {
		case r.Network != nil:
			if err := k.setUp(*r.Network); err != nil {
				return err
			}
			return caller.send(reply{})
		case r.Socket != 0:
			return sendSocket(r.Socket, caller)
		case r.Pod != nil:
			return k.keepPod(*r.Pod, caller)
		}
		return errUnexpected
	})
	return nil
}

func (k *keeper) setUp(network Network) error {
	k.network = network
	// The user's shell may have left descriptors open, which Go would pass on.
	if err := unix.CloseRange(parentFD, math.MaxInt32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("close inherited files: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("mount in a user namespace: %w", err)
	}
	// Go maps a child's user through /proc, where the child must have the number that this process knows it by.
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if k.program, err = cloneTree(self, unix.MOUNT_ATTR_RDONLY); err != nil {
		return err
	}
	return setUpNodeNetwork(network)
}

func sendSocket(kind int, caller *link) error {
	socket, err := unix.Socket(unix.AF_INET, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeAll(socket)
	// A Service can be made again at an address whose last connections are still closing.
	if err := unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
		return err
	}
	return caller.send(reply{}, socket)
}

// keepPod gives a thread the Pod's namespaces, and serves the Pod's requests on it.
func (k *keeper) keepPod(spec PodSpec, caller *link) error {
	inside := newThread()
	defer inside.end()
	if err := inside.do(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC); err != nil {
			return fmt.Errorf("make namespaces: %w", err)
		}
		return unix.Sethostname([]byte(spec.Hostname))
	}); err != nil {
		return err
	}
	disconnect, err := connectPod(k.network, spec.IP, inside)
	if err != nil {
		return err
	}
	defer disconnect()
	if err := caller.send(reply{}); err != nil {
		return err
	}
	caller.serve(func(r request, caller *link, fds []int) error {
		switch {
		case r.Socket != 0:
			return inside.do(func() error { return sendSocket(r.Socket, caller) })
		case r.Init != nil && len(fds) == 2:
			return k.keepInit(*r.Init, caller, inside, os.NewFile(uintptr(fds[0]), "link"), os.NewFile(uintptr(fds[1]), "output"))
		}
		return errUnexpected
	})
	return nil
}

// keepInit starts a container's init, and kills it once the caller has no more to say.
func (k *keeper) keepInit(as user, caller *link, inside *thread, parent, output *os.File) error {
	process := &exec.Cmd{
		Path: fmt.Sprintf("/proc/self/fd/%d", parentFD+1), Args: []string{initRole}, Env: []string{"GOMAXPROCS=2"},
		Stderr: output, ExtraFiles: []*os.File{parent, k.program},
		SysProcAttr: &syscall.SysProcAttr{
			Setsid:      true,
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWCGROUP,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: as.UID, HostID: 0, Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: as.GID, HostID: 0, Size: 1}},
			AmbientCaps: initCapabilities(), // Otherwise a user other than root would lose them as the program starts.
		},
	}
	err := inside.do(process.Start)
	_, _ = parent.Close(), output.Close()
	if err != nil {
		return fmt.Errorf("make the container's namespaces: %w", err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, caller.conn)
		_ = process.Process.Kill()
	}()
	_ = caller.send(reply{}) // If the caller has gone, the process is killed.
	_ = process.Wait()
	return caller.send(reply{})
}
