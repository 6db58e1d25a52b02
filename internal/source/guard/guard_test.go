package guard_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/guard"
)

// dialled returns the addresses that a guard would connect to, or "refused". Nothing is sent.
func dialled(t *testing.T, allow []string, hostPort string, answers ...string) string {
	t.Helper()
	var tried []string
	g, err := guard.New(allow, guard.Network{
		Resolve: func(context.Context, string, string) (addresses []netip.Addr, _ error) {
			for _, text := range answers {
				addresses = append(addresses, netip.MustParseAddr(text))
			}
			return addresses, nil
		},
		Dial: func(_ context.Context, _, address string) (net.Conn, error) {
			tried = append(tried, address)
			return nil, net.ErrClosed
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := g.DialContext(t.Context(), "tcp", hostPort); errors.As(err, new(*refusal.Error)) {
		tried = append(tried, "refused")
	}
	return strings.Join(tried, " ")
}

func TestSpecialAddressesAreRefusedInEveryForm(t *testing.T) {
	for _, address := range strings.Fields(`169.254.169.254 169.254.0.1 100.100.100.200 168.63.129.16 192.0.0.192 0.0.0.0 224.0.0.1
		fe80::1 fe80::1%eth0 :: ff02::1 fd00:ec2::254 fd00:ec2::254%eth0 fd00:ec2::23 fd20:ce::254 fd00:c1::a9fe:a9fe fd00:42::42 fd00:a9fe:a9fe::1
		::ffff:169.254.169.254 ::ffff:a9fe:a9fe ::ffff:100.100.100.200 ::169.254.169.254 ::ffff:0:a9fe:a9fe
		64:ff9b::a9fe:a9fe 64:ff9b:1::a9fe:a9fe 2002:a9fe:a9fe::1 2001:0:1::5601:5601`) {
		bare, _, _ := strings.Cut(address, "%")
		for form, got := range map[string]string{
			"written":           dialled(t, nil, net.JoinHostPort(address, "80")),
			"allowed":           dialled(t, []string{bare}, net.JoinHostPort(address, "80")),
			"resolved":          dialled(t, nil, "example.com:80", address),
			"beside a good one": dialled(t, nil, "example.com:80", "192.0.2.1", address),
		} {
			if got != "refused" {
				t.Errorf("%s, %s: %s", address, form, got)
			}
		}
	}
}

func TestLoopbackIsRefusedUnlessItsHostIsNamed(t *testing.T) {
	for _, address := range strings.Fields("127.0.0.1 127.8.9.10 ::1 ::1%lo ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::1") {
		for form, got := range map[string]string{
			"written":           dialled(t, nil, net.JoinHostPort(address, "80")),
			"resolved":          dialled(t, nil, "localhost:80", address),
			"beside a good one": dialled(t, nil, "example.com:80", "192.0.2.1", address),
			"under a domain":    dialled(t, []string{"*.example.com"}, "a.example.com:80", address),
			"on another port":   dialled(t, []string{"*.example.com", "a.example.com:5000"}, "a.example.com:80", address),
		} {
			if got != "refused" {
				t.Errorf("%s, %s: %s", address, form, got)
			}
		}
		if got := dialled(t, []string{"localhost:80"}, "localhost:80", address); got == "refused" {
			t.Errorf("%s is refused though its host is named", address)
		}
	}
}

func TestTheCheckedAddressesAreDialledInTurn(t *testing.T) {
	got := dialled(t, []string{"example.com"}, "example.com:443", "::ffff:10.0.0.1", "::1", "fd00::1", "64:ff9b::c000:201", "127.0.0.1")
	if want := "10.0.0.1:443 [::1]:443 [fd00::1]:443 [64:ff9b::c000:201]:443 127.0.0.1:443"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAllowedHosts(t *testing.T) {
	allow := []string{"One.example.com", "two.example.com:5000", "*.team.example.com", "192.0.2.7", "[2001:db8::1]:443", "*.0.2.8"}
	for hostPort, want := range map[string]bool{
		"one.example.com:443": true, "ONE.example.com.:22": true, "two.example.com:5000": true, "a.b.team.example.com:80": true, "192.0.2.7:80": true, "[2001:db8:0::1]:443": true,
		"two.example.com:443": false, "sub.one.example.com:443": false, "one.example.com.example.org:443": false, "team.example.com:443": false,
		"myteam.example.com:443": false, "192.0.2.8:80": false, "[2001:db8::1]:80": false,
	} {
		if got := dialled(t, allow, hostPort, "192.0.2.1"); (got != "refused") != want {
			t.Errorf("%s: %s", hostPort, got)
		}
	}
	for _, bad := range []string{"", "*", "https://example.com", "example.com/team", "example.com:https", "a*.example.com"} {
		if _, err := guard.New([]string{bad}, guard.Network{}); err == nil {
			t.Errorf("%q is taken", bad)
		}
	}
}
