package fetch

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"

	"dunnage.dev/dunnage/internal/source/limit"
)

// Route says how servers are reached. The zero value acts as the user: it uses their
// logins and proxy, and reaches any address, and git repositories on disk.
type Route struct {
	// Guard, if set, makes every connection, and nothing of the user's is used.
	Guard Dialer
	// Login is used only if Guard is set.
	Login Login
	// PlainHTTP lets a registry that is not on loopback be reached without TLS, and any other server get a login without it.
	PlainHTTP bool
	// Repositories are those that a helmfile declares. They are never set beside Guard.
	Repositories []Repository
	// Source is the position of the tenant's source that this route serves. Its probes need the same login.
	Source int
}

// Dialer makes connections, or refuses to.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// Confined reports whether the source is a tenant's. It must then not use this process's files, logins or proxy.
func (r Route) Confined() bool { return r.Guard != nil }

// transport returns a new transport. config, if set, comes from one of the user's Helm repositories.
func (r Route) transport(config *tls.Config) bounded {
	if !r.Confined() {
		direct := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, ForceAttemptHTTP2: true}
		return bounded{direct, limit.Stall, limit.SourceBytes}
	}
	// No proxy is used, since a proxy would connect where the guard cannot see.
	guarded := func(config *tls.Config) *http.Transport {
		return &http.Transport{DialContext: r.Guard.DialContext, TLSClientConfig: config, ForceAttemptHTTP2: true}
	}
	return bounded{confined{
		login:  r.Login,
		own:    guarded(&tls.Config{RootCAs: r.Login.roots, Certificates: r.Login.certificates, InsecureSkipVerify: r.Login.insecure}),
		others: guarded(&tls.Config{RootCAs: r.Login.roots}),
	}, limit.Stall, limit.SourceBytes}
}

// confined is a transport that decides at each hop whether the server is the login's.
type confined struct {
	login       Login
	own, others *http.Transport
}

func (t confined) RoundTrip(request *http.Request) (*http.Response, error) {
	if server(request.URL) != t.login.server {
		return t.others.RoundTrip(request)
	}
	if value := t.login.authorization(); value != "" && request.Header.Get("Authorization") == "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", value)
	}
	return t.own.RoundTrip(request)
}

func (t confined) CloseIdleConnections() {
	t.own.CloseIdleConnections()
	t.others.CloseIdleConnections()
}
