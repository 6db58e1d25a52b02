package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"dunnage.dev/dunnage/internal/sandbox/relay"
	"dunnage.dev/dunnage/internal/sandbox/runtime"
)

// The sandbox's addresses exist only in its own network namespaces, and are never dialled on the user's machine.
const (
	// IP is the node's address, at which Pods find cluster DNS.
	IP = "198.18.0.1"
	// ServiceRange has the cluster IPs.
	ServiceRange = "10.96.0.0/16"
	// APIServerIP is the cluster IP of the Service default/kubernetes.
	APIServerIP = "10.96.0.1"
	// ClusterDomain ends the DNS name of every Service.
	ClusterDomain = "cluster.local"

	podRange   = "198.18.0.0/15" // It is reserved for benchmarks.
	firstPodIP = 198<<24 | 18<<16 | 2
)

// OnNetwork names the function that offers Services and DNS to the Pods, once one needs a network. Call it before Start.
func (n *Node) OnNetwork(serve func(*runtime.Node) error) { n.serveNetwork = serve }

func (n *Node) startNetwork() (*runtime.Node, error) {
	network, err := n.host.startNetwork(runtime.Network{
		Gateway: netip.MustParseAddr(IP), Ranges: []netip.Prefix{netip.MustParsePrefix(podRange), netip.MustParsePrefix(ServiceRange)},
	})
	if err != nil {
		return nil, err
	}
	listener, err := network.Listen(netip.AddrPortFrom(netip.MustParseAddr(APIServerIP), 443))
	if err != nil {
		return nil, err
	}
	go relay.Serve(listener, n.dialAPIServer)
	return network, n.serveNetwork(network)
}

func (n *Node) apiServerAddress() string { return strings.TrimPrefix(n.config.Host, "https://") }

func (n *Node) dialAPIServer() (net.Conn, error) { return net.Dial("tcp", n.apiServerAddress()) }

// podNetwork is a Pod's network namespace. It is made when the first container needs it.
type podNetwork struct {
	pod *pod

	mu         sync.Mutex
	namespaces *runtime.Pod
	apiServer  net.Listener
}

func (w *podNetwork) open() (*runtime.Pod, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.namespaces != nil {
		return w.namespaces, nil
	}
	network, err := w.pod.node.network()
	if err != nil {
		return nil, err
	}
	namespaces, err := network.AddPod(runtime.PodSpec{IP: w.pod.ip, Hostname: w.pod.hostname()})
	if err != nil {
		return nil, err
	}
	// A local program has a kubeconfig, or its user's, that names the API server by its address on the user's loopback.
	if slices.ContainsFunc(w.pod.containers, func(c *container) bool { _, ok := c.runner.(*program); return ok }) {
		if w.apiServer, err = namespaces.Listen(netip.MustParseAddrPort(w.pod.node.apiServerAddress())); err != nil {
			namespaces.Close()
			return nil, err
		}
		go relay.Serve(w.apiServer, w.pod.node.dialAPIServer)
	}
	w.namespaces = namespaces
	return namespaces, nil
}

func (w *podNetwork) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.apiServer != nil {
		_ = w.apiServer.Close()
	}
	if w.namespaces != nil {
		w.namespaces.Close()
	}
}

// dial connects to the Pod's address. As in a cluster, that does not reach a program which listens only on loopback.
func (w *podNetwork) dial(ctx context.Context, port int32) (net.Conn, error) {
	return w.dialAt(ctx, w.pod.ip, port)
}

// dialEither also tries loopback, on which a local program may listen because it expects to be on the user's machine.
func (w *podNetwork) dialEither(ctx context.Context, port int32) (net.Conn, error) {
	if conn, err := w.dial(ctx, port); err == nil {
		return conn, nil
	}
	return w.dialAt(ctx, netip.MustParseAddr("127.0.0.1"), port)
}

func (w *podNetwork) dialAt(ctx context.Context, ip netip.Addr, port int32) (net.Conn, error) {
	w.mu.Lock()
	namespaces := w.namespaces
	w.mu.Unlock()
	if namespaces == nil {
		return nil, w.pod.refused(port)
	}
	return namespaces.Dial(ctx, netip.AddrPortFrom(ip, uint16(port)))
}

func (p *pod) hostname() string {
	const longestLabel = 63
	name := cmp.Or(p.object.Spec.Hostname, p.object.Name)
	return strings.TrimRight(name[:min(len(name), longestLabel)], "-.")
}

// mountsOnNetwork returns the container's volumes, and the files by which it resolves names.
// hasFile reports whether the container's root has a file at a path.
func (c *container) mountsOnNetwork(variables map[string]string, hasFile func(path string) bool) ([]runtime.Mount, error) {
	spec, names := c.pod.object.Spec, c.pod.hostname()
	domain := c.pod.object.Namespace + ".svc." + ClusterDomain
	if spec.Subdomain != "" {
		names = fmt.Sprintf("%s.%s.%s %[1]s", names, spec.Subdomain, domain)
	}
	hosts := fmt.Sprintf("127.0.0.1 localhost\n::1 localhost\n%s %s\n", c.pod.ip, names)
	for _, alias := range spec.HostAliases {
		hosts += alias.IP + " " + strings.Join(alias.Hostnames, " ") + "\n"
	}
	volumes, err := c.mounts(variables)
	var mounts []runtime.Mount
	for name, text := range map[string]string{
		"hosts": hosts, "hostname": c.pod.hostname() + "\n",
		"resolv.conf": fmt.Sprintf("search %s svc.%s %[2]s\nnameserver %s\noptions ndots:5\n", domain, ClusterDomain, IP),
	} {
		file := filepath.Join(c.pod.dir, c.spec.Name+"."+name)
		err = errors.Join(err, os.WriteFile(file, []byte(text), 0o644))
		mounts = append(mounts, runtime.Mount{Source: file, Target: "/etc/" + name})
	}
	// A hostPath with no type may be a file on a node, as /etc/localtime is. The sandbox's empty folder could not cover one.
	volumes = slices.DeleteFunc(volumes, func(volume runtime.Mount) bool {
		isOurs := slices.ContainsFunc(mounts, func(m runtime.Mount) bool { return m.Target == volume.Target })
		coversFile := isOurs || hasFile(volume.Target)
		return coversFile && c.pod.volumes.isUntypedHostPath(volume)
	})
	return append(mounts, volumes...), err
}

// NoteOutsideName puts into the report that the Pod at an address asked DNS for a name outside the sandbox.
func (n *Node) NoteOutsideName(from netip.Addr, name string) {
	if p := n.podAt(from); p != nil {
		n.notes.outsideName(p.object, name)
	}
}
