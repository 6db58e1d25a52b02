package kube

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"
)

// Width is how many requests one Cluster has in flight at most, retries included. Runs that share a Cluster share the limit.
const Width = 48

type (
	unlimitedKey struct{}
	queueKey     struct{}
)

// WithoutLimit returns a context whose requests neither wait for the limiter nor count against it.
// It is for the Lease: a renewal that queued behind thousands of writes would lose the lock.
func WithoutLimit(ctx context.Context) context.Context {
	return context.WithValue(ctx, unlimitedKey{}, true)
}

// FinishOnceSent returns a context for a write whose outcome must be known even if the run is interrupted. When ctx ends,
// a request that has been sent runs on until the timeout, and one that still waits for the limiter is never sent.
func FinishOnceSent(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithValue(context.WithoutCancel(ctx), queueKey{}, ctx), timeout)
}

// limitTransport lets Width requests through at a time, in the order of their arrival.
//
// A request has its slot until its response has been read, since a server that is still sending is still busy. client-go
// reads a response whole before it returns, so no caller has a slot while it pauses or makes another request.
type limitTransport struct {
	next  http.RoundTripper
	slots chan struct{}
}

func (t limitTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	if ctx.Value(unlimitedKey{}) != nil || isStream(request) {
		return t.next.RoundTrip(request)
	}
	if err := t.acquire(ctx); err != nil {
		closeBody(request)
		return nil, err
	}
	release := sync.OnceFunc(func() { <-t.slots })
	answered := false
	defer func() {
		if !answered { // The transport below has failed, panicked or ended its goroutine.
			release()
		}
	}()
	response, err := t.next.RoundTrip(request)
	if err != nil || response.Body == nil {
		return response, err
	}
	answered = true
	// A caller that abandons the body frees the slot by ending its context.
	stopWatching := context.AfterFunc(ctx, release)
	response.Body = limitedBody{response.Body, func() {
		stopWatching()
		release()
	}}
	return response, nil
}

func (t limitTransport) acquire(ctx context.Context) error {
	queue, detached := ctx.Value(queueKey{}).(context.Context)
	if !detached {
		queue = ctx
	}
	// A free slot wins over an ended queue context: a write of FinishOnceSent may consist of several requests.
	select {
	case t.slots <- struct{}{}:
		return nil
	default:
	}
	select {
	case t.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-queue.Done():
		return context.Cause(queue)
	}
}

// WrappedRoundTripper lets client-go reach the connections below.
func (t limitTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

// isStream reports whether a request is a watch or a followed log, which would keep its slot for minutes.
func isStream(request *http.Request) bool {
	query := request.URL.Query()
	return query.Get("watch") == "true" || query.Get("follow") == "true"
}

// closeBody keeps the contract of http.RoundTripper for a request that is not passed on.
func closeBody(request *http.Request) {
	if request.Body != nil {
		_ = request.Body.Close()
	}
}

// limitedBody frees its request's slot at the end of the body, at an error, or when it is closed.
type limitedBody struct {
	io.ReadCloser
	release func()
}

func (b limitedBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	if err != nil {
		b.release()
	}
	return n, err
}

func (b limitedBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
