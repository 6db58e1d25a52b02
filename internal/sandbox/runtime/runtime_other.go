//go:build !linux

package runtime

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
)

type (
	// Node exists only on Linux.
	Node struct{}
	// Pod exists only on Linux.
	Pod struct{}
	// Container exists only on Linux.
	Container struct{}
)

// Child does nothing on this system.
func Child() {}

// Check returns ErrUnavailable, with what to do.
func Check() error {
	return fmt.Errorf("%w: that needs Linux\nRun Dunnage in a Linux virtual machine", ErrUnavailable)
}

// Start returns the error of Check.
func Start(Network) (*Node, error) { return nil, Check() }

// Close does nothing on this system.
func (*Node) Close() {}

// Listen returns the error of Check.
func (*Node) Listen(netip.AddrPort) (net.Listener, error) { return nil, Check() }

// ListenPacket returns the error of Check.
func (*Node) ListenPacket(netip.AddrPort) (net.PacketConn, error) { return nil, Check() }

// AddPod returns the error of Check.
func (*Node) AddPod(PodSpec) (*Pod, error) { return nil, Check() }

// Close does nothing on this system.
func (*Pod) Close() {}

// Listen returns the error of Check.
func (*Pod) Listen(netip.AddrPort) (net.Listener, error) { return nil, Check() }

// Dial returns the error of Check.
func (*Pod) Dial(context.Context, netip.AddrPort) (net.Conn, error) { return nil, Check() }

// Start returns the error of Check.
func (*Pod) Start(Spec, *os.File) (*Container, error) { return nil, Check() }

// Wait returns at once on this system.
func (*Container) Wait() Exit { return Exit{Code: Killed} }

// Signal does nothing on this system.
func (*Container) Signal(syscall.Signal) {}

// Kill does nothing on this system.
func (*Container) Kill() {}

// Exec returns the error of Check.
func (*Container) Exec(context.Context, []string, *os.File) (Exit, error) { return Exit{}, Check() }
