package rehearse

import (
	"net/http"
	"strings"
	"sync"
)

// writeLog notes the requests that ask the server to store or delete something.
type writeLog struct {
	mu       sync.Mutex
	requests []string
}

func (l *writeLog) wrap(next http.RoundTripper) http.RoundTripper { return loggedTransport{l, next} }

// drain returns the writes since it was last called.
func (l *writeLog) drain() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	requests := l.requests
	l.requests = nil
	return requests
}

type loggedTransport struct {
	log  *writeLog
	next http.RoundTripper
}

// RoundTrip implements http.RoundTripper.
func (t loggedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if isWrite(request) {
		t.log.mu.Lock()
		t.log.requests = append(t.log.requests, request.Method+" "+request.URL.Path)
		t.log.mu.Unlock()
	}
	return t.next.RoundTrip(request)
}

func isWrite(request *http.Request) bool {
	review := strings.HasPrefix(request.URL.Path, "/apis/authorization.k8s.io/") ||
		strings.HasPrefix(request.URL.Path, "/apis/authentication.k8s.io/")
	return request.Method != http.MethodGet && request.Method != http.MethodHead && !review && !request.URL.Query().Has("dryRun")
}
