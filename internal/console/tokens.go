package console

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/kube"
)

const (
	checkTimeout = 10 * time.Second
	// The latest refusals are remembered for a short time, so that a client that repeats a bad token costs the cluster nothing.
	maxRefusals = 1024
	refusedFor  = 10 * time.Second
)

var errRefused = errors.New("the cluster does not accept your token; sign in again")

// digest identifies a token without revealing it.
type digest [sha256.Size]byte

func digestOf(token string) digest { return sha256.Sum256([]byte(token)) }

// IsWord reports whether a text is one word of printable ASCII, as a token in a header must be.
func IsWord(text string) bool {
	notPrintable := func(r rune) bool { return r <= ' ' || r > '~' }
	return text != "" && !strings.ContainsFunc(text, notPrintable)
}

// tokenOf returns the visitor's token. oauth2-proxy sends the ID token as a bearer token. OpenShift's oauth-proxy
// sends the access token in a header of its own, and by default uses Authorization for the user's name.
func tokenOf(r *http.Request) string {
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		return token
	}
	return r.Header.Get("X-Forwarded-Access-Token")
}

// anonymous is a connection to the cluster that has no credentials. Each request over it must bring a visitor's token.
type anonymous struct {
	host, discovery string
	transport       http.RoundTripper
	refused         *cache.LRUExpireCache
}

// connectAnonymously takes only the server's address and its CA from a configuration.
func connectAnonymously(config *rest.Config) (*anonymous, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("find the cluster's address: %w", err)
	}
	server.User = nil
	// An address without TLS is usually 'kubectl proxy', which would add its own credentials.
	if server.Scheme != "https" {
		return nil, fmt.Errorf("visitors' tokens are sent only over HTTPS, and the cluster's address is %s", server)
	}
	transport, err := rest.TransportFor(kube.GuardConnections(rest.AnonymousClientConfig(config)))
	if err != nil {
		return nil, fmt.Errorf("set up the connection: %w", err)
	}
	return &anonymous{
		host: server.String(), discovery: server.JoinPath("api").String(),
		transport: transport, refused: cache.NewLRUExpireCache(maxRefusals),
	}, nil
}

// as returns the configuration of one visitor.
func (a *anonymous) as(token string) *rest.Config {
	return &rest.Config{Host: a.host, Transport: a.transport, BearerToken: token}
}

func (a *anonymous) hasRefused(token string) bool {
	_, refused := a.refused.Get(digestOf(token))
	return refused
}

// check returns errRefused for a token that the cluster does not accept.
// It reads the list of core API versions, which is tiny, and open to all users but anonymous ones.
func (a *anonymous) check(ctx context.Context, token string) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.discovery, nil)
	if err != nil {
		return fmt.Errorf("check your token: %w", err)
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := a.transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("the cluster does not answer: %w", err)
	}
	_, _ = io.Copy(io.Discard, response.Body) // Only the status matters, but an unread body would close the connection.
	_ = response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusUnauthorized, http.StatusForbidden:
		a.refused.Add(digestOf(token), nil, refusedFor)
		return errRefused
	}
	return fmt.Errorf("the cluster cannot check your token: it answers %s", response.Status)
}
