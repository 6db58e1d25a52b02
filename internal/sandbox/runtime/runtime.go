// Package runtime runs containers in Linux namespaces, with no daemon and no privilege.
//
// It starts this program again in two roles. The keeper, of which a Node has one, owns a user, PID and network
// namespace. That network has no way out of the machine, and each Pod's network hangs on it by a veth pair. A container's
// init, which the keeper starts, is process 1 of further user, mount and PID namespaces. It builds the container's root,
// starts the program and its probes without its own capabilities, and watches their memory.
//
// A socket stays in the network namespace in which it was made. So the keeper makes sockets and passes them out, and
// with those the caller serves Pods and connects to them.
//
// The keeper ends when the caller does, however that happens, and the kernel then kills every container and drops what
// they wrote outside their volumes.
package runtime

import (
	"errors"
	"net/netip"
)

// ErrUnavailable means that this system does not let Dunnage confine a Pod.
var ErrUnavailable = errors.New("this system does not let the sandbox confine Pods")

// The bounds of a container.
const (
	// MaxMemory is the most that a container's processes may have in memory, in bytes.
	MaxMemory = 4 << 30
	// MaxThreads bounds the threads of all its processes together.
	MaxThreads = 2048
	// MaxWritten is the most that it may write outside its volumes, in bytes.
	MaxWritten = 1 << 30
)

// Killed is the exit code of a process that SIGKILL ended.
const Killed = 128 + 9

// Network has the addresses of a Node.
type Network struct {
	// Gateway is the Node's own address.
	Gateway netip.Addr
	// Ranges are all that a Pod has a route to. The Node answers for each address in them that no Pod has.
	Ranges []netip.Prefix
}

// PodSpec describes what the containers of a Pod share.
type PodSpec struct {
	IP       netip.Addr
	Hostname string
}

// Spec describes a container.
type Spec struct {
	// Image is a folder that becomes the root, and is never written. Without one the root starts empty.
	Image string
	// System lists files and folders of this machine that the container can read at the same paths, if they exist.
	System []string
	// Trusted gives the container all of this machine's files and devices in place of Image and System, and lifts the
	// bounds and the filter on system calls.
	Trusted bool
	// Mounts never create or change a file of the image or of this machine, other than under their own sources.
	Mounts       []Mount
	ReadOnlyRoot bool
	// Writable lists folders that ReadOnlyRoot leaves writable. They are created if they are missing.
	Writable []string

	// UID and GID are the only IDs that exist in the container. Every file is theirs. A user namespace can map only its
	// creator's own IDs without a set-UID helper and a range in /etc/subuid, which many machines lack.
	UID, GID  int
	Argv, Env []string
	// Dir is the working directory, which is created if it is missing.
	Dir string
	// Memory lowers MaxMemory, unless it is zero.
	Memory int64
}

// Mount shows a file or folder in a container.
type Mount struct {
	Source string
	// SubPath picks a part of Source, and is created as a folder if it is missing. It cannot lead out of Source.
	SubPath  string
	Target   string
	ReadOnly bool
}

// Exit is how a process ended.
type Exit struct {
	// Code is 128 plus the signal's number if a signal ended the process.
	Code int
	// OutOfMemory and TooManyThreads say that the container was killed for passing a bound.
	OutOfMemory, TooManyThreads bool
}
