package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Route says who answers at an address of the node or of one of its Pods.
type Route struct {
	// Simulated means that no program answers, and leaves Dial nil.
	Simulated bool
	// Image is that of the simulated container which would answer.
	Image string
	Dial  func(context.Context) (net.Conn, error)
	// Ended is closed when the Pod stops. It is nil for the node itself.
	Ended <-chan struct{}
}

// Route finds the way to an address. One that is not the node's or a Pod's is an error.
func (n *Node) Route(address netip.AddrPort) (Route, error) {
	if address.Addr().String() == IP {
		return Route{Dial: func(ctx context.Context) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "unix", kubeletSocket)
		}}, nil
	}
	p, port := n.podAt(address.Addr()), int32(address.Port())
	if p == nil {
		return Route{}, fmt.Errorf("no Pod of the sandbox has the address %s, and it dials nothing else", address.Addr())
	}
	if !closed(p.chosen) || closed(p.stopped) {
		return Route{}, p.refused(port)
	}
	hasProgram, simulatedPort, imageName := false, false, p.object.Spec.Containers[0].Image
	for _, c := range p.containers {
		switch {
		case c.init && !c.sidecar():
		case !c.isSimulated():
			hasProgram = true
		case slices.ContainsFunc(c.spec.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == port }):
			simulatedPort, imageName = true, c.spec.Image
		}
	}
	// The simulated server must not answer for a program that is down.
	if hasProgram && !simulatedPort {
		return Route{Dial: func(ctx context.Context) (net.Conn, error) { return p.dial(ctx, port) }, Ended: p.stopped}, nil
	}
	return Route{Simulated: true, Image: imageName, Ended: p.stopped}, nil
}

func (n *Node) podAt(ip netip.Addr) *pod {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.byIP[ip]
}

// dial tries each container that runs, because programs without namespaces share no network.
func (p *pod) dial(ctx context.Context, port int32) (net.Conn, error) {
	for _, c := range p.containers {
		c.mu.Lock()
		dial := c.dial
		c.mu.Unlock()
		if dial == nil {
			continue
		}
		if conn, err := dial(ctx, port); err == nil {
			return conn, nil
		}
	}
	return nil, errors.Join(ctx.Err(), p.refused(port))
}

func (p *pod) refused(port int32) error {
	return fmt.Errorf("connection refused: Pod %s/%s does not listen on port %d", p.object.Namespace, p.object.Name, port)
}
