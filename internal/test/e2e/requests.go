package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

// WritesCRD reports whether a line of Writes is a write to a CRD.
func WritesCRD(request string) bool { return strings.Contains(request, "/customresourcedefinitions/") }

// Spy wraps a transport, so that the scene notes its requests and OnRequest sees them.
func (s *Scene) Spy(next http.RoundTripper) http.RoundTripper { return spy{s, next} }

type spy struct {
	s    *Scene
	next http.RoundTripper
}

func (t spy) RoundTrip(r *http.Request) (*http.Response, error) {
	t.s.mu.Lock()
	intercept := t.s.intercept
	t.s.mu.Unlock()
	if intercept != nil {
		if err := intercept(r); err != nil {
			return nil, err
		}
	}
	t.s.mu.Lock()
	line := "read " + r.URL.Path
	if IsWrite(r) {
		line = r.Method + " " + r.URL.Path
	}
	t.s.requests = append(t.s.requests, line)
	t.s.mu.Unlock()
	return t.next.RoundTrip(r)
}

// IsWrite reports whether a request changes the cluster.
func IsWrite(r *http.Request) bool {
	asksOnly := strings.Contains(r.URL.Path, "authorization.k8s.io/v1/self") || strings.Contains(r.URL.Path, "/services/https:")
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !asksOnly
}

// OnRequest has intercept see each of the client's requests first. An error fails the request, and nil removes the function.
func (s *Scene) OnRequest(intercept func(*http.Request) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = intercept
}

// Drain returns the requests since it was last called.
func (s *Scene) Drain() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

// Writes is Drain without the reads.
func (s *Scene) Writes() []string {
	return slices.DeleteFunc(s.Drain(), func(line string) bool { return strings.HasPrefix(line, "read ") })
}

// answering answers a request in the server's place, unless it returns a nil body.
type answering struct {
	answer func(*http.Request) (status int, body any)
	next   http.RoundTripper
}

func (t answering) RoundTrip(r *http.Request) (*http.Response, error) {
	status, body := t.answer(r)
	if body == nil {
		return t.next.RoundTrip(r)
	}
	data, err := json.Marshal(body)
	header := http.Header{"Content-Type": {"application/json"}}
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(bytes.NewReader(data)), Request: r}, err
}

// Answer lets a function answer requests in the server's place. A nil body passes the request on.
func (s *Scene) Answer(answer func(*http.Request) (int, any)) {
	config := rest.CopyConfig(s.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return answering{answer, next} })
	s.Connect(config)
}

// FailWith has the requests that when picks get an error, as the server would send it.
func (s *Scene) FailWith(err *apierrors.StatusError, when func(*http.Request) bool) {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	s.Answer(func(r *http.Request) (int, any) {
		if when(r) {
			return int(status.Code), status
		}
		return 0, nil
	})
}
