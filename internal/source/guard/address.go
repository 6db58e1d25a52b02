package guard

import (
	"net/netip"
	"slices"
)

// MayLeadToCredentials reports whether an address may lead to the credentials of the machine.
func MayLeadToCredentials(a netip.Addr) bool {
	a = a.WithZone("").Unmap() // No prefix contains an address with a zone.
	if !a.IsValid() || a.IsUnspecified() || a.IsLinkLocalUnicast() || a.IsMulticast() {
		return true
	}
	inner, carries := carried(a)
	if carries && MayLeadToCredentials(inner) {
		return true
	}
	return within(a,
		"100.100.100.200/32",     // Alibaba Cloud
		"168.63.129.16/32",       // Azure
		"192.0.0.192/32",         // Oracle Cloud
		"fd00:c1::a9fe:a9fe/128", // Oracle Cloud
		"fd00:ec2::/32",          // AWS
		"fd20:ce::254/128",       // Google Cloud
		"fd00:42::42/128",        // Scaleway
		"fd00:a9fe:a9fe::1/128",  // Akamai
		"2001::/32",              // Teredo, which hides an IPv4 address
	)
}

// loopback reports whether an address leads to this machine, where a sidecar or a local proxy may trust whoever connects.
func loopback(a netip.Addr) bool {
	a = a.WithZone("").Unmap()
	inner, _ := carried(a)
	return a.IsLoopback() || inner.IsLoopback()
}

// carried returns the IPv4 address that is embedded in an IPv6 address, and that a gateway would connect to.
func carried(a netip.Addr) (netip.Addr, bool) {
	bytes := a.As16()
	switch {
	case within(a, "2002::/16"): // 6to4
		return netip.AddrFrom4([4]byte(bytes[2:6])), true
	case within(a, "64:ff9b::/96", "64:ff9b:1::/48", "::/96", "::ffff:0:0:0/96"): // NAT64, and two older forms
		return netip.AddrFrom4([4]byte(bytes[12:])), true
	}
	return a, false
}

func within(a netip.Addr, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(a) })
}
