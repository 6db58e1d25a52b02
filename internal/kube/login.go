package kube

import "net/http"

// loginTransport sends a request once more after a 401 Unauthorized. A token can be revoked, or expire on its way. client-go
// then gets a new one from the credential plugin, but returns the 401 to its caller. The server has not acted on such a request.
//
// It lies above the transport that adds the credentials, so the second try gets the new ones.
type loginTransport struct{ next http.RoundTripper }

func (t loginTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	// The transport of a credential plugin writes its token into the request that it is given.
	response, err := t.next.RoundTrip(request.Clone(request.Context()))
	bodyIsSpent := request.Body != nil && request.GetBody == nil
	if err != nil || response.StatusCode != http.StatusUnauthorized || bodyIsSpent {
		return response, err
	}
	_ = response.Body.Close()
	again := request.Clone(request.Context())
	if request.Body != nil {
		if again.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	return t.next.RoundTrip(again)
}

// WrappedRoundTripper lets client-go reach the connections below.
func (t loginTransport) WrappedRoundTripper() http.RoundTripper { return t.next }
