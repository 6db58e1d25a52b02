package backend

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// Refuse is the dialer for every address that is not a Service's.
func Refuse(_ context.Context, _, address string) (net.Conn, error) {
	return nil, fmt.Errorf("the sandbox does not dial %s: it reaches only its own Pods", address)
}

// Dial connects to the node or to one of its Pods, and to nothing else.
func (b *Backends) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	target, err := netip.ParseAddrPort(address)
	if err != nil {
		return Refuse(ctx, network, address)
	}
	route, err := b.node.Route(target)
	if err != nil {
		return nil, err
	}
	var conn net.Conn
	if route.Simulated {
		conn, err = (&net.Dialer{}).DialContext(ctx, "unix", simulatedSocket)
	} else {
		conn, err = route.Dial(ctx)
	}
	if err != nil {
		return nil, err
	}
	// The API server keeps connections open. Close this one with its Pod, or the simulated server would go on answering.
	closed := make(chan struct{})
	go func() {
		select {
		case <-route.Ended:
			_ = conn.Close()
		case <-closed:
		}
	}()
	return podConn{conn, sync.OnceFunc(func() { close(closed) })}, nil
}

type podConn struct {
	net.Conn
	onClose func()
}

func (c podConn) Close() error {
	c.onClose()
	return c.Conn.Close()
}

// ResolveEndpoint picks a ready Pod behind a Service.
func (b *Backends) ResolveEndpoint(namespace, name string, port int32) (*url.URL, error) {
	address, err := b.pick(namespace, name, port)
	if err != nil {
		return nil, err
	}
	return &url.URL{Scheme: "https", Host: address.String()}, nil
}

func (b *Backends) pick(namespace, name string, port int32) (netip.AddrPort, error) {
	endpoints, err := b.endpoints(namespace, name, port)
	if err != nil {
		return netip.AddrPort{}, err
	}
	endpoints = slices.DeleteFunc(endpoints, func(e endpoint) bool { return !e.ready })
	if len(endpoints) == 0 {
		return netip.AddrPort{}, fmt.Errorf("no endpoints available for service %q", name)
	}
	return endpoints[rand.IntN(len(endpoints))].AddrPort, nil
}

type endpoint struct {
	netip.AddrPort
	ready bool
}

func (b *Backends) endpoints(namespace, name string, port int32) ([]endpoint, error) {
	service, err := b.shared.Core().V1().Services().Lister().Services(namespace).Get(name)
	if err != nil {
		return nil, err
	}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return nil, fmt.Errorf("the sandbox does not dial %s, the external name of service %q", service.Spec.ExternalName, name)
	}
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port && p.Protocol == corev1.ProtocolTCP })
	if i < 0 {
		return nil, fmt.Errorf("no service port %d found for service %q", port, name)
	}
	all, err := b.endpointSlices(service)
	var found []endpoint
	for _, slice := range all {
		for _, p := range slice.Ports {
			if p.Port == nil || ptr.Deref(p.Name, "") != service.Spec.Ports[i].Name {
				continue
			}
			for _, e := range slice.Endpoints {
				if ip, err := netip.ParseAddr(e.Addresses[0]); err == nil {
					found = append(found, endpoint{netip.AddrPortFrom(ip, uint16(*p.Port)), ptr.Deref(e.Conditions.Ready, true)})
				}
			}
		}
	}
	return found, err
}

func (b *Backends) endpointSlices(service *corev1.Service) ([]*discoveryv1.EndpointSlice, error) {
	ofService := labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: service.Name})
	return b.shared.Discovery().V1().EndpointSlices().Lister().EndpointSlices(service.Namespace).List(ofService)
}

// simulates reports whether a Pod behind the Service, ready or not, has no program.
func (b *Backends) simulates(namespace, name string, port *int32) bool {
	endpoints, _ := b.endpoints(namespace, name, ptr.Deref(port, 443))
	return slices.ContainsFunc(endpoints, func(e endpoint) bool {
		route, err := b.node.Route(e.AddrPort)
		return err == nil && route.Simulated
	})
}
