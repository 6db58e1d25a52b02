package kube

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// Width is how many requests one Cluster has in flight at most, retries included. Runs that share a Cluster share the limit.
const Width = 48

type (
	unlimitedKey struct{}
	detachedKey  struct{}
)

// WithoutLimit returns a context whose requests neither wait for the limiter nor count against it.
// It is for the Lease: a renewal that queued behind thousands of writes would lose the lock.
func WithoutLimit(ctx context.Context) context.Context {
	return context.WithValue(ctx, unlimitedKey{}, true)
}

// FinishOnceSent returns a context for a write whose outcome must be known even if the run is interrupted. When ctx ends,
// a write that still waits for the limiter is never sent, and its error is Rejected. One that has been sent runs on until
// the timeout, and so do the requests that complete it, such as the delete that follows the removal of a finalizer.
func FinishOnceSent(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithValue(context.WithoutCancel(ctx), detachedKey{}, &detachedWrite{run: ctx}), timeout)
}

// detachedWrite is the state of one context of FinishOnceSent.
type detachedWrite struct {
	run context.Context
	// begun is set once a request that is not a read has been let through.
	begun atomic.Bool
}

// notSentError is the error of a detachedWrite of which nothing has reached the server.
type notSentError struct{ error }

func (e notSentError) Unwrap() error { return e.error }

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
	if err := t.admit(request); err != nil {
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

// admit takes a slot for a request.
func (t limitTransport) admit(request *http.Request) error {
	ctx := request.Context()
	write, detached := ctx.Value(detachedKey{}).(*detachedWrite)
	if !detached || write.begun.Load() {
		return t.acquire(ctx, ctx)
	}
	if err := t.acquire(ctx, write.run); err != nil {
		return notSentError{err}
	}
	if request.Method != http.MethodGet {
		write.begun.Store(true)
	}
	return nil
}

// acquire takes a slot. If none is free, it waits for one until either context ends.
func (t limitTransport) acquire(ctx, run context.Context) error {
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
	case <-run.Done():
		return context.Cause(run)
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
