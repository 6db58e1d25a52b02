package runtime

import (
	"errors"
	"fmt"
	"os"
	goruntime "runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// rootCapabilities are what a container's root keeps, whatever its security context asks for. They reach only the
// files and processes of the container's one user.
func rootCapabilities() []uintptr {
	return []uintptr{
		unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_KILL, unix.CAP_SETGID, unix.CAP_SETUID,
	}
}

// initCapabilities are what the init needs to build a container and to measure it.
func initCapabilities() []uintptr {
	return append(rootCapabilities(), unix.CAP_SYS_ADMIN, unix.CAP_DAC_READ_SEARCH, unix.CAP_MKNOD, unix.CAP_SETPCAP, unix.CAP_SYS_PTRACE)
}

// dropCapabilities leaves this thread what the container's user may have. The kernel refuses to start a program whose
// file asks for a capability outside the bounding set, and many ask for NET_BIND_SERVICE. Here that grants nothing.
func dropCapabilities() error {
	bounding := append(rootCapabilities(), unix.CAP_NET_BIND_SERVICE, unix.CAP_NET_RAW)
	for capability := uintptr(0); ; capability++ {
		if slices.Contains(bounding, capability) {
			continue
		}
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) {
			break // The kernel has no more.
		}
		if err != nil {
			return fmt.Errorf("drop capability %d: %w", capability, err)
		}
	}
	// The inheritable set is left empty, which also empties the ambient one.
	var sets [2]unix.CapUserData
	if os.Getuid() == 0 {
		for _, capability := range rootCapabilities() {
			sets[0].Permitted |= 1 << capability
		}
		sets[0].Effective = sets[0].Permitted
	}
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}

// filterSystemCalls closes, for this thread, the ways out that namespaces leave open.
func filterSystemCalls() error {
	var architecture uint32
	changeOwner := []uint32{unix.SYS_FCHOWN, unix.SYS_FCHOWNAT}
	switch goruntime.GOARCH {
	case "amd64":
		const chown, lchown = 92, 94 // Package unix does not have them for every architecture.
		architecture, changeOwner = unix.AUDIT_ARCH_X86_64, append(changeOwner, chown, lchown)
	case "arm64":
		architecture = unix.AUDIT_ARCH_AARCH64
	default:
		return fmt.Errorf("the architecture is %s, and not amd64 or arm64", goruntime.GOARCH)
	}
	const x32Calls = 0x40000000
	program := slices.Concat(
		filter{load(architectureField), skipIf(unix.BPF_JEQ, architecture, 1, 0), fail(unix.ENOSYS)},
		filter{load(numberField), skipIf(unix.BPF_JGE, x32Calls, 0, 1), fail(unix.ENOSYS)},
		// In namespaces of its own a process could mount the user's cgroup, for one.
		answer(unix.EPERM, unix.SYS_UNSHARE, unix.SYS_SETNS),
		// A filter cannot see clone3's flags, or what io_uring does. Their callers fall back to older calls.
		answer(unix.ENOSYS, unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP),
		// Each process inherits the keyring of the user's session, which may contain Kerberos tickets.
		answer(unix.EPERM, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY),
		// These show the whole machine, and some systems allow them to anyone.
		answer(unix.EPERM, unix.SYS_SYSLOG, unix.SYS_PERF_EVENT_OPEN, unix.SYS_BPF, unix.SYS_USERFAULTFD),
		// There is no second user to give a file to. Init containers do that all the time, so it succeeds and does nothing.
		answer(0, changeOwner...),
		forCall(unix.SYS_CLONE, load(argumentField), skipIf(unix.BPF_JSET, unix.CLONE_NEWUSER, 0, 1), fail(unix.EPERM), allow()),
		// Not every family of sockets stays in its network namespace: vsock reaches a virtual machine's host.
		forCall(unix.SYS_SOCKET, load(argumentField),
			skipIf(unix.BPF_JEQ, unix.AF_UNIX, 4, 0), skipIf(unix.BPF_JEQ, unix.AF_INET, 3, 0),
			skipIf(unix.BPF_JEQ, unix.AF_INET6, 2, 0), skipIf(unix.BPF_JEQ, unix.AF_NETLINK, 1, 0), fail(unix.EAFNOSUPPORT), allow()),
		filter{allow()},
	)
	header := &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(header))); errno != 0 {
		return fmt.Errorf("filter system calls: %w", errno)
	}
	return nil
}

// filter is a program of classic BPF, which decides on the kernel's struct seccomp_data.
type filter = []unix.SockFilter

// Offsets in struct seccomp_data. The last is the lower half of the first argument.
const numberField, architectureField, argumentField = 0, 4, 16

func load(field uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: field}
}

// skipIf compares what was loaded with a value, and skips some instructions.
func skipIf(comparison uint16, value uint32, ifTrue, ifFalse uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | comparison | unix.BPF_K, K: value, Jt: ifTrue, Jf: ifFalse}
}

func allow() unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}
}

// fail ends the call with an error number. Zero is success.
func fail(errno unix.Errno) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

// forCall runs steps, which must decide, for one system call.
func forCall(number uint32, steps ...unix.SockFilter) filter {
	return append(filter{skipIf(unix.BPF_JEQ, number, 0, uint8(len(steps)))}, steps...)
}

func answer(errno unix.Errno, numbers ...uint32) (program filter) {
	for _, number := range numbers {
		program = append(program, forCall(number, fail(errno))...)
	}
	return program
}
