package backend

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"dunnage.dev/dunnage/internal/sandbox/node"
	"dunnage.dev/dunnage/internal/sandbox/queue"
	"dunnage.dev/dunnage/internal/sandbox/relay"
	"dunnage.dev/dunnage/internal/sandbox/runtime"
	"dunnage.dev/dunnage/internal/sandbox/wire"
)

// serveNetwork does for the Pods' network what kube-proxy and CoreDNS do, for as long as the process lives.
func (b *Backends) serveNetwork(network *runtime.Node) error {
	p := &proxy{Backends: b, network: network, listeners: map[string]map[netip.AddrPort]net.Listener{}}
	services, informer := queue.New(retryDelay, p.sync), b.shared.Core().V1().Services().Informer()
	// The first Pod is about to start, and is to find the Services that came before it.
	for _, key := range informer.GetStore().ListKeys() {
		_ = p.sync(context.Background(), key) // The queue tries again.
	}
	go services.Run(context.Background(), 1)
	return errors.Join(services.Watch(informer), b.serveDNS(network))
}

// proxy listens at each TCP port of each cluster IP.
type proxy struct {
	*Backends
	network   *runtime.Node
	listeners map[string]map[netip.AddrPort]net.Listener // By the Service's key.
}

func (p *proxy) sync(_ context.Context, key string) error {
	object, _, err := p.shared.Core().V1().Services().Informer().GetStore().GetByKey(key)
	if err != nil {
		return err
	}
	service, _ := object.(*corev1.Service)
	old, current := p.listeners[key], map[netip.AddrPort]net.Listener{}
	for _, address := range addressesOf(service) {
		if listener, ok := old[address]; ok {
			current[address] = listener
			delete(old, address)
			continue
		}
		listener, failure := p.network.Listen(address)
		if failure != nil {
			err = errors.Join(err, failure) // A Service that had this address may not have been synced yet.
			continue
		}
		current[address] = listener
		go relay.Serve(listener, func() (net.Conn, error) { return p.dialService(service.Namespace, service.Name, int32(address.Port())) })
	}
	for _, listener := range old {
		_ = listener.Close()
	}
	p.listeners[key] = current
	if len(current) == 0 {
		delete(p.listeners, key)
	}
	return err
}

// addressesOf leaves out the API server's address, which the node serves.
func addressesOf(service *corev1.Service) (addresses []netip.AddrPort) {
	if service == nil || service.Spec.ClusterIP == node.APIServerIP {
		return nil
	}
	ip, err := netip.ParseAddr(service.Spec.ClusterIP)
	for _, port := range service.Spec.Ports {
		if err == nil && port.Protocol == corev1.ProtocolTCP {
			addresses = append(addresses, netip.AddrPortFrom(ip, uint16(port.Port)))
		}
	}
	return addresses
}

func (p *proxy) dialService(namespace, name string, port int32) (net.Conn, error) {
	address, err := p.pick(namespace, name, port)
	if err != nil {
		return nil, err
	}
	route, err := p.node.Route(address)
	if err != nil {
		return nil, err
	}
	if route.Simulated { // An operator that calls the database which it has created gets no further than this.
		message := fmt.Sprintf("did not answer a call from a Pod, because its image is simulated; to run it, add --pull=%s", route.Image)
		note(p.notes, p.notes.warnings, wire.Warning{Object: "Service " + namespace + "/" + name, Message: message})
	}
	// A Pod can write EndpointSlices. The node's own server shows every log, and trusts that the API server is its caller.
	if route.Simulated || address.Addr().String() == node.IP {
		return nil, errors.New("no program listens there")
	}
	return route.Dial(context.Background())
}
