package node

import (
	"errors"
	"maps"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// ports moves a container's ports to free ones on loopback, so that many Pods
// can use the same. It can move only those that an argument or variable names.
type ports struct {
	declared sets.Set[int32]
	moved    map[int32]int32
	fixed    []int32
}

func newPorts(spec corev1.Container) *ports {
	p := &ports{declared: sets.New[int32](), moved: map[int32]int32{}}
	for _, port := range spec.Ports {
		if port.Protocol == corev1.ProtocolTCP {
			p.declared.Insert(port.ContainerPort)
		}
	}
	if port := probePort(spec, spec.ReadinessProbe); port != 0 {
		p.declared.Insert(port)
	}
	return p
}

// rewrite changes the arguments and the NAME=VALUE variables in place.
func (p *ports) rewrite(args, env []string) error {
	for _, words := range [][]string{args, env} {
		for i, word := range words {
			name, value, joined := strings.Cut(word, "=")
			if !joined {
				name, value = words[max(0, i-1)], word
			}
			replacement, err := p.move(name, value)
			if err != nil {
				return err
			}
			words[i] = strings.TrimSuffix(word, value) + replacement
		}
	}
	p.fixed = sets.List(p.declared.Difference(sets.KeySet(p.moved)))
	return nil
}

// move returns the value, moved if it is an address or port to listen on.
func (p *ports) move(name, value string) (string, error) {
	host, number, _ := net.SplitHostPort(value) // The number is empty if the value is not HOST:PORT.
	bare := number == ""
	if bare {
		number = value
	}
	parsed, _ := strconv.ParseUint(number, 10, 16)
	port := int32(parsed)
	if number != strconv.Itoa(int(port)) || port == 0 {
		return value, nil
	}
	listens := p.isListenAddress(host, port)
	if bare {
		listens = p.declared.Has(port) && strings.Contains(strings.ToLower(name), "port")
	}
	if !listens {
		return value, nil
	}
	if p.moved[port] == 0 {
		var err error
		if p.moved[port], err = freePort(); err != nil {
			return "", err
		}
	}
	if bare {
		return strconv.Itoa(int(p.moved[port])), nil
	}
	return loopback(p.moved[port]), nil
}

// isListenAddress reports whether a program would listen on the address rather than connect to it.
func (p *ports) isListenAddress(host string, port int32) bool {
	switch host {
	case "", "0.0.0.0", "::":
		return true
	case "127.0.0.1", "localhost":
		return p.declared.Has(port)
	}
	return false
}

// routes maps the Pod's ports to the program's. It leaves out, as busy, a fixed
// port on which something else listens: a bundle must not make the API server call another program.
func (p *ports) routes() (routes map[int32]int32, busy []int32) {
	routes = maps.Clone(p.moved)
	for _, port := range p.fixed {
		if isFree(port) {
			routes[port] = port
		} else {
			busy = append(busy, port)
		}
	}
	return routes, busy
}

// freePort stays below the range from which the system takes the ports of
// outgoing connections, one of which could take it before the program listens.
func freePort() (int32, error) {
	for range 100 {
		if port := 12000 + rand.Int32N(18000); isFree(port) {
			return port, nil
		}
	}
	return 0, errors.New("no free port on loopback")
}

func isFree(port int32) bool {
	listener, err := net.Listen("tcp", loopback(port))
	return err == nil && listener.Close() == nil
}

func loopback(port int32) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(int(port)))
}
