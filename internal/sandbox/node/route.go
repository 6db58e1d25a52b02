package node

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// Route says who answers at an address of the node or of one of its Pods.
type Route struct {
	// Simulated means that no program answers, and leaves Network and Address empty.
	Simulated        bool
	Network, Address string
	// Ended is closed when the Pod stops. It is nil for the node itself.
	Ended <-chan struct{}
}

// Route finds the way to ip and port. An address that is not the node's or a Pod's is an error.
func (n *Node) Route(ip string, port int32) (Route, error) {
	if ip == nodeIP {
		return Route{Network: "unix", Address: kubeletSocket}, nil
	}
	n.mu.Lock()
	p := n.byIP[ip]
	n.mu.Unlock()
	if p == nil {
		return Route{}, fmt.Errorf("no Pod of the sandbox has the address %s, and it dials nothing else", ip)
	}
	refused := fmt.Errorf("connection refused: Pod %s/%s does not listen on port %d", p.object.Namespace, p.object.Name, port)
	if closed(p.stopped) {
		return Route{}, refused
	}
	hasProgram, simulatedPort := false, false
	for _, c := range p.containers {
		if c.init && !c.sidecar() {
			continue
		}
		if address, ok := c.address(port); ok {
			return Route{Network: "tcp", Address: address, Ended: p.stopped}, nil
		}
		if c.command != nil {
			hasProgram = true
		} else if slices.ContainsFunc(c.spec.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == port }) {
			simulatedPort = true
		}
	}
	// The simulated server must not answer for a program that is down.
	if hasProgram && !simulatedPort {
		return Route{}, refused
	}
	return Route{Simulated: true, Ended: p.stopped}, nil
}

// address returns where the container's program listens for a port of the Pod.
func (c *container) address(port int32) (string, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	local, ok := c.ports[port]
	return loopback(local), ok && c.status.State.Running != nil
}

func loopback(port int32) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(int(port)))
}
