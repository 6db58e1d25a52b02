package runtime

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// The name under which this program is started tells it its role.
const (
	keeperRole = "dunnage-node"
	initRole   = "dunnage-container"
)

// parentFD is the link on which the keeper or an init gets its requests.
const parentFD = 3

const remedy = `That needs Linux 5.12 or newer with the modules overlay and veth, and user namespaces that need no privilege.
On Ubuntu 24.04 or newer, allow them: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
Elsewhere, see to it that the sysctls user.max_user_namespaces and kernel.unprivileged_userns_clone are not 0.
In Docker, use --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`

// Child runs the keeper or a container's init and exits, if this process was started as one. Otherwise it returns.
func Child() {
	var role func(parent *link) error
	switch os.Args[0] {
	case keeperRole:
		role = runKeeper
	case initRole:
		role = runInit
	default:
		return
	}
	parent, err := newLink(parentFD)
	if err == nil {
		err = role(parent)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Node is a network of Pods.
type Node struct {
	sockets
	keeper *exec.Cmd
}

// Check returns nil if Start works on this system, and otherwise its error.
func Check() error {
	// These addresses are reserved for documentation, and exist only in the Node's own namespace.
	n, err := Start(Network{Gateway: netip.MustParseAddr("192.0.2.1")})
	if err == nil {
		n.Close()
	}
	return err
}

// Start returns a Node on which a container has been seen to work. Its error wraps ErrUnavailable, and says what to do.
// The program must call Child before anything else.
func Start(network Network) (*Node, error) {
	n, err := startKeeper()
	if err == nil {
		if _, err = n.link.do(request{Network: &network}); err == nil {
			err = n.try()
		}
		if err != nil {
			n.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w\n%s", ErrUnavailable, err, remedy)
	}
	return n, nil
}

func startKeeper() (*Node, error) {
	near, far, err := newPair()
	if err != nil {
		return nil, err
	}
	defer func() { _ = far.Close() }()
	keeper := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{keeperRole}, Env: []string{}, Dir: "/", ExtraFiles: []*os.File{far},
		SysProcAttr: &syscall.SysProcAttr{
			Setsid:      true, // A container must not have the user's terminal.
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: 0, HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: 0, HostID: os.Getegid(), Size: 1}},
		},
	}
	if err := keeper.Start(); err != nil {
		near.close()
		return nil, fmt.Errorf("make a user namespace: %w", err)
	}
	return &Node{sockets: sockets{near}, keeper: keeper}, nil
}

// try builds a container and runs nothing in it. A system may grant a user namespace, as Ubuntu does, and then
// refuse to mount in it.
func (n *Node) try() error {
	p, err := n.AddPod(PodSpec{IP: netip.MustParseAddr("192.0.2.2"), Hostname: "trial"})
	if err != nil {
		return err
	}
	defer p.Close()
	output, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	c, err := p.create(Spec{}, output)
	if err == nil {
		c.remove()
	}
	return err
}

// Close kills every container, and returns once they have ended.
func (n *Node) Close() {
	n.link.close()
	_ = n.keeper.Process.Kill()
	_ = n.keeper.Wait() // Process 1 of a PID namespace is the last to end.
}

// AddPod makes a Pod's network.
func (n *Node) AddPod(spec PodSpec) (*Pod, error) {
	own, _, err := n.link.call(request{Pod: &spec})
	if err != nil {
		return nil, fmt.Errorf("make the Pod's network: %w", err)
	}
	return &Pod{sockets{own}}, nil
}

// sockets makes sockets in the network of a Node or a Pod. Its addresses must be IPv4.
type sockets struct{ link *link }

// Listen accepts TCP connections in this network.
func (s sockets) Listen(address netip.AddrPort) (net.Listener, error) {
	config := net.ListenConfig{Control: s.replace(unix.SOCK_STREAM)}
	config.SetMultipathTCP(false)
	return config.Listen(context.Background(), "tcp4", address.String())
}

// ListenPacket receives UDP packets in this network.
func (s sockets) ListenPacket(address netip.AddrPort) (net.PacketConn, error) {
	config := net.ListenConfig{Control: s.replace(unix.SOCK_DGRAM)}
	return config.ListenPacket(context.Background(), "udp4", address.String())
}

// Dial makes a TCP connection from this network.
func (s sockets) Dial(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	dialer := net.Dialer{Control: s.replace(unix.SOCK_STREAM)}
	return dialer.DialContext(ctx, "tcp4", address.String())
}

// replace puts one of the keeper's sockets in the place of the one that package net has made, before net binds or
// connects it. If that fails net gives up, so it never uses this machine's network.
func (s sockets) replace(kind int) func(network, address string, socket syscall.RawConn) error {
	return func(_, _ string, socket syscall.RawConn) error {
		fds, err := s.link.do(request{Socket: kind})
		if err != nil {
			return err
		}
		defer closeAll(fds...)
		if len(fds) != 1 {
			return errors.New("too many open files")
		}
		var replaced error
		err = socket.Control(func(fd uintptr) { replaced = unix.Dup3(fds[0], int(fd), unix.O_CLOEXEC) })
		return errors.Join(err, replaced)
	}
}
