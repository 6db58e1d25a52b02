// Package guard decides where a source that is not trusted may make the process connect.
package guard

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
)

// attempt is how long one address of several is tried.
const attempt = 10 * time.Second

var hostPattern = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// Network resolves names and makes connections. The zero value uses the system's resolver and dialer.
type Network struct {
	Resolve func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
}

// Guard is a dialer that refuses hosts that are not allowed, and special addresses, such as a cloud's metadata service.
type Guard struct {
	allowed []pattern
	network Network
	// trusted is set for an administrator's sources, which may be on loopback.
	trusted bool
}

// pattern is a host or "*.DOMAIN". An empty port matches any.
type pattern struct{ host, port string }

// New returns a guard for the hosts, each HOST or *.DOMAIN with an optional :PORT. None means all.
// Loopback can be reached only through a HOST that is listed.
func New(hosts []string, network Network) (*Guard, error) {
	if network.Resolve == nil {
		network.Resolve = net.DefaultResolver.LookupNetIP
	}
	if network.Dial == nil {
		network.Dial = new(net.Dialer).DialContext
	}
	g := &Guard{network: network}
	for _, text := range hosts {
		host, port, err := net.SplitHostPort(text)
		if err != nil {
			host = strings.Trim(text, "[]")
		}
		host = canonical(host)
		_, notAddress := netip.ParseAddr(host)
		validHost := notAddress == nil || hostPattern.MatchString(host)
		validPort := strings.Trim(port, "0123456789") == ""
		if !validHost || !validPort {
			return nil, fmt.Errorf("%q is not a host to allow: want HOST or *.DOMAIN, with an optional :PORT and no scheme or path", text)
		}
		g.allowed = append(g.allowed, pattern{host, port})
	}
	return g, nil
}

// ForAdministrator returns a copy of the guard that also lets sources be on loopback.
func (g *Guard) ForAdministrator() *Guard {
	return &Guard{allowed: g.allowed, network: g.network, trusted: true}
}

// names reports whether a host is listed by its own name. Whoever controls a name under a *.DOMAIN could point it anywhere.
func (g *Guard) names(host, port string) bool {
	return slices.ContainsFunc(g.allowed, func(p pattern) bool { return p.host == host && p.matches(host, port) })
}

func canonical(host string) string {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap().String()
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

func (p pattern) matches(host, port string) bool {
	if p.port != "" && p.port != port {
		return false
	}
	if domain, ok := strings.CutPrefix(p.host, "*"); ok {
		_, notAddress := netip.ParseAddr(host)
		return notAddress != nil && strings.HasSuffix(host, domain)
	}
	return p.host == host
}

// DialContext connects to an address that it has itself resolved and checked,
// so a name cannot change its meaning in between.
func (g *Guard) DialContext(ctx context.Context, network, hostPort string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	if len(g.allowed) > 0 && !slices.ContainsFunc(g.allowed, func(p pattern) bool { return p.matches(canonical(host), port) }) {
		return nil, refusal.New(code.SourceForbidden, hostPort, "is not among the hosts that sources may come from",
			"Publish the source on an allowed host, or have this one added to the controller's --allow-source.")
	}
	addresses, err := g.resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(addresses, MayLeadToCredentials) {
		return nil, refusal.New(code.SourceForbidden, hostPort, "is a link-local, metadata or other special address",
			"Publish the source on an ordinary server.")
	}
	if slices.ContainsFunc(addresses, loopback) && !g.trusted && !g.names(canonical(host), port) {
		return nil, refusal.New(code.SourceForbidden, hostPort, "is on the controller's own loopback address",
			"Publish the source on another server, or have this one named in the controller's --allow-source.")
	}
	err = errors.New("it has no address")
	for _, address := range addresses {
		limited, cancel := context.WithTimeout(ctx, attempt)
		var conn net.Conn
		conn, err = g.network.Dial(limited, network, net.JoinHostPort(address.Unmap().String(), port))
		cancel()
		if err == nil {
			return conn, nil
		}
	}
	return nil, err
}

func (g *Guard) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}, nil
	}
	return g.network.Resolve(ctx, "ip", host)
}
