package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"dunnage.dev/dunnage/internal/source/limit"
)

const maxRedirects = 10

// bounded is a transport that gives up on a server that stalls, or sends more than maxBytes in one answer.
type bounded struct {
	next interface {
		http.RoundTripper
		CloseIdleConnections()
	}
	stall    time.Duration
	maxBytes int64
}

func (t bounded) close() { t.next.CloseIdleConnections() }

// client returns a client for a server that is not an OCI registry.
func (r Route) client(web bounded) *http.Client {
	var checked http.RoundTripper = tlsForLogins{web, r}
	if r.PlainHTTP {
		checked = web
	}
	return &http.Client{Transport: checked, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) >= maxRedirects {
			return errors.New("it redirects too often")
		}
		if via[0].URL.Scheme == "https" && next.URL.Scheme != "https" {
			return errors.New("it redirects from https to an address without TLS")
		}
		// Go would pass a login on to another port or a subdomain, and a token in the query to anyone.
		next.Header.Del("Referer")
		if server(next.URL) != server(via[0].URL) && next.URL.Host != via[0].URL.Host {
			next.Header.Del("Authorization")
		}
		return nil
	}}
}

func (t bounded) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, w := watch(request.Context(), t.stall)
	request = request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = upload{request.Body, w}
	}
	response, err := t.next.RoundTrip(request)
	if err != nil {
		w.stop()
		return nil, err
	}
	name := Redact(request.URL.String())
	w.body, w.reader = response.Body, limit.Reader(response.Body, name, t.maxBytes)
	if response.ContentLength > t.maxBytes {
		return nil, errors.Join(limit.TooLarge(name, t.maxBytes), w.Close())
	}
	response.Body = w
	return response, nil
}

// watched is a response's body, each read of which counts as progress.
type watched struct {
	body   io.Closer
	reader io.Reader
	timer  *time.Timer
	stall  time.Duration
	cancel context.CancelCauseFunc
}

// watch returns a context that ends once there has been no progress for the duration stall.
func watch(ctx context.Context, stall time.Duration) (context.Context, *watched) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(stall, func() { cancel(fmt.Errorf("the server sent nothing for %s", stall)) })
	return ctx, &watched{stall: stall, cancel: cancel, timer: timer}
}

func (w *watched) Read(p []byte) (int, error) {
	w.timer.Reset(w.stall)
	defer w.timer.Stop()
	return w.reader.Read(p)
}

func (w *watched) Close() error {
	defer w.stop()
	return w.body.Close()
}

func (w *watched) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

// upload is a request's body, each read of which counts as progress too.
type upload struct {
	io.ReadCloser
	watch *watched
}

func (u upload) Read(p []byte) (int, error) {
	u.watch.timer.Reset(u.watch.stall)
	return u.ReadCloser.Read(p)
}
