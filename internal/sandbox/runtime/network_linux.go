package runtime

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Package netlink and the files under /proc/sys/net act on the network namespace of the thread that uses them.

const podInterface = "eth0"

// setUpNodeNetwork makes the Node forward between its Pods, and answer for every other address in its ranges.
func setUpNodeNetwork(network Network) error {
	loopback, err := bringUp("lo")
	if err != nil {
		return err
	}
	for _, prefix := range append(network.Ranges, single(network.Gateway)) {
		if err := netlink.RouteAdd(&netlink.Route{
			LinkIndex: loopback.Attrs().Index, Dst: ipNet(prefix), Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST,
		}); err != nil {
			return fmt.Errorf("add a route to %s: %w", prefix, err)
		}
	}
	return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0)
}

// connectPod joins the network of a Pod's thread to the Node's.
func connectPod(network Network, ip netip.Addr, inside *thread) (disconnect func(), err error) {
	var threadID int
	if err := inside.do(func() error { threadID = unix.Gettid(); return nil }); err != nil {
		return nil, err
	}
	attributes := netlink.NewLinkAttrs()
	attributes.Name = fmt.Sprintf("pod%x", ip.As4())
	pair := &netlink.Veth{LinkAttrs: attributes, PeerName: podInterface, PeerNamespace: netlink.NsPid(threadID)}
	if err := netlink.LinkAdd(pair); err != nil {
		return nil, fmt.Errorf("add a veth pair: %w", err)
	}
	disconnect = func() { _ = netlink.LinkDel(pair) } // At the latest it goes with the Pod's namespace.
	err = errors.Join(setUpNodeSide(attributes.Name, network, ip), inside.do(func() error { return setUpPodSide(network, ip) }))
	if err != nil {
		disconnect()
		return nil, err
	}
	return disconnect, nil
}

func setUpNodeSide(name string, network Network, ip netip.Addr) error {
	device, err := setUpEnd(name, network.Gateway, ip)
	if err != nil {
		return err
	}
	// The local table comes first, and says that the whole range is the Node's own.
	return netlink.RouteAdd(&netlink.Route{
		LinkIndex: device.Attrs().Index, Dst: ipNet(single(ip)), Table: unix.RT_TABLE_LOCAL, Scope: netlink.SCOPE_LINK,
	})
}

// setUpPodSide adds no default route, so a call to any other address fails at once with "network is unreachable".
func setUpPodSide(network Network, ip netip.Addr) error {
	if _, err := bringUp("lo"); err != nil {
		return err
	}
	device, err := setUpEnd(podInterface, ip, network.Gateway)
	if err != nil {
		return err
	}
	for _, prefix := range network.Ranges {
		route := &netlink.Route{LinkIndex: device.Attrs().Index, Dst: ipNet(prefix), Gw: network.Gateway.AsSlice()}
		if err := netlink.RouteAdd(route); err != nil {
			return fmt.Errorf("add a route to %s: %w", prefix, err)
		}
	}
	// As under containerd, any user may listen on any port.
	return os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)
}

// setUpEnd sets up one end of a veth pair.
func setUpEnd(name string, own, peer netip.Addr) (netlink.Link, error) {
	device, err := bringUp(name)
	if err != nil {
		return nil, err
	}
	if err := netlink.AddrAdd(device, &netlink.Addr{IPNet: ipNet(single(own)), Peer: ipNet(single(peer))}); err != nil {
		return nil, fmt.Errorf("give %s the address %s: %w", name, own, err)
	}
	return device, nil
}

func bringUp(name string) (netlink.Link, error) {
	device, err := netlink.LinkByName(name)
	if err == nil {
		err = netlink.LinkSetUp(device)
	}
	if err != nil {
		return nil, fmt.Errorf("bring up %s: %w", name, err)
	}
	return device, nil
}

func single(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, ip.BitLen()) }

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}
