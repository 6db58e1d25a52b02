package kube

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
)

// Guard decides whether a run may write.
type Guard interface {
	// Await returns the period in which writes may now be sent. If there is none, it waits until the next one begins.
	// It fails if none will begin, or if the context ends first.
	Await(ctx context.Context) (Period, error)
}

// Period is an unbroken stretch of time in which a run is known to have its lock.
type Period interface {
	// Check returns nil until the period has ended. Once it has returned an error, it always does.
	Check() error
	// Ended is closed once Check is known to fail.
	Ended() <-chan struct{}
}

// ErrPaused is the error of a Period that may be followed by another. It is Transient.
var ErrPaused = errors.New("the write was withdrawn, because the lock was not renewed in time")

type guardKey struct{}

// WithGuard returns a context whose writes are sent only while the guard allows it. A context that is
// derived from it keeps the guard, also through context.WithoutCancel. A nil guard lets every write pass.
func WithGuard(ctx context.Context, guard Guard) context.Context {
	return context.WithValue(ctx, guardKey{}, guard)
}

// GuardOf returns the context's guard, or nil.
func GuardOf(ctx context.Context) Guard {
	guard, _ := ctx.Value(guardKey{}).(Guard)
	return guard
}

// guardTransport applies the guard of a request's context at three moments: before the request is
// queued, each time that its connection is about to send, and while the server has yet to answer.
type guardTransport struct{ next http.RoundTripper }

func (t guardTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	guard := GuardOf(request.Context())
	if guard == nil || request.Method == http.MethodGet {
		return t.next.RoundTrip(request)
	}
	period, err := guard.Await(request.Context())
	if err != nil {
		closeBody(request)
		return nil, err
	}

	write := &pendingWrite{period: period}
	defer write.finish()
	ctx, cancel := context.WithCancel(httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{GotConn: write.queueOn}))
	answered := make(chan struct{})
	defer close(answered)
	go func() {
		select {
		case <-period.Ended():
			cancel() // The server then drops a request that still waits in its queue, or for a webhook.
		case <-answered:
		}
	}()

	response, err := t.next.RoundTrip(request.WithContext(ctx))
	if err == nil {
		response.Body = cancelOnClose{response.Body, cancel}
		return response, nil
	}
	cancel()
	if refusal := period.Check(); refusal != nil {
		write.abort()
		return nil, refusal
	}
	return nil, err
}

// WrappedRoundTripper lets client-go reach the connections below.
func (t guardTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

// cancelOnClose keeps a request's context alive until its response has been read.
type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b cancelOnClose) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}
