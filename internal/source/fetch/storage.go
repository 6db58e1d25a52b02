package fetch

import (
	"errors"
	"net/http"
	"net/netip"

	"dunnage.dev/dunnage/internal/source/guard"
)

// privateStorage is a transport that follows a registry's redirect to its storage at a private IP address, as Harbor has with
// MinIO. The library would refuse that. Where a tenant's source may connect is decided by the route's Guard instead.
// An address where clouds serve credentials is left to the library, which refuses it. So is the redirect of a login:
// the registry would be sent whatever token the private address answers with.
type privateStorage struct{ next http.RoundTripper }

func (t privateStorage) RoundTrip(request *http.Request) (*http.Response, error) {
	isRead := request.Method == http.MethodGet || request.Method == http.MethodHead
	isDownload := isRead && !isLogin(request)
	registry := request.URL
	for range maxRedirects {
		response, err := t.next.RoundTrip(request)
		if err != nil || !isDownload {
			return response, err
		}
		storage, err := response.Location()
		isRedirect := err == nil && response.StatusCode/100 == 3
		if !isRedirect || !isPrivate(storage.Hostname()) || storage.Hostname() == registry.Hostname() {
			return response, nil
		}
		_ = response.Body.Close()
		request = request.Clone(request.Context())
		request.URL, request.Host, request.Response = storage, "", response
		request.Header.Del("Authorization") // The login is the registry's. The address of the storage is signed.
	}
	return nil, errors.New("it redirects too often")
}

// isLogin reports whether a request asks for a token, or follows a redirect of such a request.
func isLogin(request *http.Request) bool {
	for request.Response != nil && request.Response.Request != nil {
		request = request.Response.Request
	}
	return request.URL.Query().Has("service")
}

func isPrivate(host string) bool {
	address, err := netip.ParseAddr(host)
	if err != nil || guard.MayLeadToCredentials(address) {
		return false
	}
	return address.IsPrivate() || address.IsLoopback()
}
