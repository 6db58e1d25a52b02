package fetch

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
)

// toServer is a dialer that connects every name to one server on loopback.
type toServer struct{ *httptest.Server }

func (s toServer) DialContext(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, s.Listener.Addr().String())
}

func TestALoginNeedsTLSUnlessPlainHTTPIsSet(t *testing.T) {
	var gotLogin atomic.Bool
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			gotLogin.Store(true)
		}
		if r.URL.Path == "/moved.yaml" {
			http.Redirect(w, r, "http://me:pw@example.com/a.yaml", http.StatusFound)
			return
		}
		_, _ = io.WriteString(w, "a: b")
	}))
	defer s.Close()
	secret := map[string][]byte{"bearerToken": []byte("abc")}
	for name, c := range map[string]struct {
		location           string
		access             Access
		secret             map[string][]byte
		anonymous, allowed bool
	}{
		"in the URL":         {location: "http://me:pw@example.com/a.yaml"},
		"in the URL of git":  {location: "http://me:pw@example.com/team/shop.git"},
		"of a Secret":        {location: "http://example.com/a.yaml", secret: secret},
		"of a Secret to git": {location: "http://example.com/team/shop.git", secret: secret},
		"of Helm":            {location: "http://example.com/index.yaml", access: Access{Username: "me", Password: "pw"}},
		"after a redirect":   {location: "http://example.com/moved.yaml"},
		"to loopback":        {location: "http://me:pw@127.0.0.1/a.yaml", allowed: true},
		"none":               {location: "http://example.com/a.yaml", anonymous: true, allowed: true},
	} {
		for _, plain := range []bool{false, true} {
			login, err := NewLogin(c.location, c.secret, false)
			if err != nil {
				t.Fatal(err)
			}
			gotLogin.Store(false)
			f := Fetcher{Route: Route{Guard: toServer{s}, Login: login, PlainHTTP: plain}}
			if c.access.Username != "" {
				_, err = f.Read(t.Context(), c.location, c.access)
			} else {
				_, err = f.Get(t.Context(), c.location, "")
			}
			f.Close()
			refused, ok := errors.AsType[*refusal.Error](err)
			isRefused, passes := ok && refused.Finding.Code == code.PlainHTTP, plain || c.allowed
			wantLogin := passes && !c.anonymous
			if isRefused == passes || gotLogin.Load() != wantLogin {
				t.Errorf("%s, with PlainHTTP %t: got %v, and a login was sent: %t", name, plain, err, gotLogin.Load())
			}
		}
	}
}
