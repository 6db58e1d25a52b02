package fetch

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/finding/remedy"
)

// tlsOnly is a transport that sends nothing without TLS, except to loopback. It sees every request for a
// registry: those to its token server, its storage and wherever it redirects, as well as its own.
type tlsOnly struct {
	next  http.RoundTripper
	route Route
}

func (t tlsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.route.staysOnMachine(request) {
		return t.next.RoundTrip(request)
	}
	if request.URL.Scheme == "https" {
		response, err := t.next.RoundTrip(request)
		if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && string(header.RecordHeader[:]) == "HTTP/" {
			return nil, plainHTTPRefusal(request.URL.Host, "answers in plain HTTP, which would show logins and content to the network")
		}
		return response, err
	}
	discard(request)
	// The library falls back to HTTP for a private address whenever HTTPS fails. That is an
	// error and not a finding, since the registry may merely be down.
	if request.URL.Path == "/v2/" && request.Response == nil {
		return nil, errors.New("HTTP is not tried without the setting " + remedy.PlainHTTP)
	}
	return nil, plainHTTPRefusal(request.URL.Host,
		"is where the registry leads over plain HTTP, which would show logins and content to the network")
}

// tlsForLogins is a transport that sends no login without TLS, except to loopback. It sees every request for a web
// server, a git server or a chart repository, redirects included.
type tlsForLogins struct {
	next  http.RoundTripper
	route Route
}

func (t tlsForLogins) RoundTrip(request *http.Request) (*http.Response, error) {
	// The client has made a header of a login in the URL by now. A Secret's login is added by a later transport.
	getsSecret := t.route.Login.authorization() != "" && t.route.Login.server == server(request.URL)
	hasLogin := getsSecret || request.Header.Get("Authorization") != ""
	if !hasLogin || request.URL.Scheme == "https" || t.route.staysOnMachine(request) {
		return t.next.RoundTrip(request)
	}
	discard(request)
	return nil, plainHTTPRefusal(request.URL.Host, "would get a login over plain HTTP, which would show it to the network")
}

// discard closes the body of a request that is not sent, as a transport must.
func discard(request *http.Request) {
	if request.Body != nil {
		_ = request.Body.Close()
	}
}

func plainHTTPRefusal(host, summary string) error {
	refused := refusal.New(code.PlainHTTP, host, summary, "")
	refused.Finding = remedy.Offer(refused.Finding, remedy.Do("Serve it over HTTPS"), remedy.Set("To go without TLS", remedy.PlainHTTP, ""))
	return refused
}

// staysOnMachine reports whether a request goes to loopback.
func (r Route) staysOnMachine(request *http.Request) bool {
	host := strings.ToLower(request.URL.Hostname())
	if isLoopback(host) {
		return true
	}
	// A name below "localhost" is meant for loopback. But a resolver may answer otherwise, as a Pod's does, and a proxy may take it.
	if !strings.HasSuffix(host, ".localhost") || r.Confined() {
		return false
	}
	if proxy, err := http.ProxyFromEnvironment(request); proxy != nil || err != nil {
		return false
	}
	addresses, err := net.DefaultResolver.LookupNetIP(request.Context(), "ip", host)
	return err == nil && !slices.ContainsFunc(addresses, func(a netip.Addr) bool { return !a.IsLoopback() })
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	if err != nil {
		return host == "localhost"
	}
	return address.IsLoopback()
}
