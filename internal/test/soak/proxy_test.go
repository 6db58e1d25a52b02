package soak

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// A fault stands between a run and the server. An error resets the request's stream.
type fault func(*exchange) (*http.Response, error)

func noFault(x *exchange) (*http.Response, error) { return x.forward() }

var errReset = errors.New("reset")

// proxy is the way of one run to the API server.
type proxy struct {
	server *httptest.Server
	token  string
	fault  fault
	scene  *scene
	// dead is closed once nothing more gets through.
	dead chan struct{}
	kill func()
	// writing is read-locked by each write that is on its way to the server.
	writing sync.RWMutex
	turns   sync.Map

	mu    sync.Mutex
	count map[string]int
	// writes names those that the server has carried out.
	writes []string
}

// exchange is one request on its way.
type exchange struct {
	*http.Request
	*proxy
	body []byte
	// action says what a write does, and point also which of the run's writes of that kind it is. Both are empty for a read.
	action, point string
}

// newProxy calls killed when a fault kills the run.
func newProxy(s *scene, f fault, killed func()) *proxy {
	p := &proxy{scene: s, fault: f, token: s.sandbox.Config().BearerToken, dead: make(chan struct{}), count: map[string]int{}}
	p.kill = sync.OnceFunc(func() { close(p.dead); killed() })
	quiet := log.New(io.Discard, "", 0)
	p.server = httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite: func(*httputil.ProxyRequest) {}, Transport: p, FlushInterval: -1, ErrorLog: quiet,
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, quiet
	p.server.StartTLS()
	return p
}

func (p *proxy) config() *rest.Config {
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	return &rest.Config{Host: p.server.URL, BearerToken: p.token, TLSClientConfig: rest.TLSClientConfig{CAData: ca}, DisableCompression: true}
}

// close returns once the writes that were under way have ended.
func (p *proxy) close() []string {
	p.kill()
	p.writing.Lock()
	writes := p.writes
	p.writing.Unlock()
	p.server.CloseClientConnections()
	p.server.Close()
	return writes
}

func (p *proxy) isDead() bool {
	select {
	case <-p.dead:
		return true
	default:
		return false
	}
}

func (p *proxy) RoundTrip(r *http.Request) (_ *http.Response, err error) {
	x := &exchange{Request: r, proxy: p}
	if r.Body != nil {
		if x.body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
	}
	if x.action = p.scene.anonymous(actionOf(r, x.body)); x.action != "" {
		// Writes that do the same, such as those of chunks, take turns, so that each has one number.
		turn, _ := p.turns.LoadOrStore(x.action, &sync.Mutex{})
		turn.(*sync.Mutex).Lock()
		defer turn.(*sync.Mutex).Unlock()
		p.mu.Lock()
		x.point = pointOf(x.action, p.count[x.action]+1)
		p.mu.Unlock()
	}
	if p.isDead() {
		return x.killed()
	}
	return p.fault(x)
}

func pointOf(action string, n int) string {
	if n == 1 {
		return action
	}
	return fmt.Sprintf("%s, #%d", action, n)
}

// forward passes the request on to the scene's server.
func (x *exchange) forward() (*http.Response, error) { return x.forwardTo(x.scene.upstream.Load()) }

func (x *exchange) forwardTo(to *upstream) (*http.Response, error) {
	ctx := x.Context()
	if x.action != "" {
		x.writing.RLock()
		defer x.writing.RUnlock()
		ctx = context.WithoutCancel(ctx)
	}
	if x.isDead() {
		return x.killed()
	}
	r := x.Clone(ctx)
	r.URL.Scheme, r.URL.Host, r.Host, r.Body = to.url.Scheme, to.url.Host, "", nil
	if len(x.body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(x.body))
	}
	response, err := to.RoundTrip(r)
	if x.action != "" && succeeded(response) {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.count[x.action]++
		x.writes = append(x.writes, x.point)
	}
	return response, err
}

func succeeded(response *http.Response) bool {
	return response != nil && response.StatusCode < http.StatusMultipleChoices
}

// killed gives an answer that nobody tries again after, so that a dead run ends soon.
func (x *exchange) killed() (*http.Response, error) {
	return x.refuse(http.StatusTeapot, metav1.StatusReasonUnknown)
}

func (x *exchange) refuse(code int32, reason metav1.StatusReason) (*http.Response, error) {
	data, err := json.Marshal(statusOf(code, reason))
	return x.answer(int(code), http.Header{"Content-Type": {"application/json"}}, data), err
}

func statusOf(code int32, reason metav1.StatusReason) metav1.Status {
	return metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status: metav1.StatusFailure, Code: code, Reason: reason, Message: fmt.Sprint("injected ", code)}
}

func (x *exchange) answer(code int, header http.Header, body []byte) *http.Response {
	return &http.Response{StatusCode: code, Header: header.Clone(), Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)), Request: x.Request}
}

// unheard lets the server act, and drops its answer. It reports whether the request succeeded.
func (x *exchange) unheard() bool {
	response, err := x.forward()
	if err == nil {
		_ = response.Body.Close()
	}
	return succeeded(response)
}

// upstream is one API server. It has no credentials: a run brings its own.
type upstream struct {
	http.RoundTripper
	url *url.URL
}

func (s *scene) upstreamOf(config *rest.Config) *upstream {
	anonymous := rest.AnonymousClientConfig(config)
	anonymous.DisableCompression = true
	transport, err := rest.TransportFor(anonymous)
	s.check(err)
	address, err := url.Parse(config.Host)
	s.check(err)
	return &upstream{transport, address}
}
