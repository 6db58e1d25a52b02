package capped

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
)

// childVariable is set for a process that a Pool has started. It names the folder for the process's files.
const childVariable = "DUNNAGE_CHILD"

// Parent returns a transport that leads to the Work's handler, or nil if this process was not started by a Pool.
// After the call, the process exits as soon as its parent exits, whatever it is doing.
func Parent() http.RoundTripper {
	dir := os.Getenv(childVariable)
	if dir == "" {
		return nil
	}
	// These signals go to the whole process group. If they ended the child, the parent would report a crash.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	stream, far := NewStream()
	out := os.Stdout
	os.Stdout = os.Stderr // A library that prints must not corrupt the connection.
	go func() { _, _ = io.Copy(out, far) }()
	go func() {
		_, _ = io.Copy(far, os.Stdin)
		_ = os.RemoveAll(dir)
		os.Exit(1)
	}()
	transport := &http.Transport{Protocols: protocols(), DisableCompression: true}
	transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return stream, nil }
	conn, err := transport.NewClientConn(context.Background(), "http", "parent:80")
	if err != nil {
		os.Exit(1)
	}
	return conn
}

// protocols allows only HTTP/2, which carries many requests at once over one pair of pipes.
func protocols() *http.Protocols {
	var p http.Protocols
	p.SetUnencryptedHTTP2(true)
	return &p
}

// Stream is a connection whose other end is in this process.
type Stream struct{ net.Conn }

// NewStream returns a connection, and its other end.
func NewStream() (*Stream, io.ReadWriteCloser) {
	near, far := net.Pipe()
	return &Stream{near}, far
}

// RemoteAddr returns an address with a host and a port. SSH's check of known hosts fails on any other kind of address.
func (*Stream) RemoteAddr() net.Addr { return &net.TCPAddr{} }

func streamOver(r io.Reader, w io.Writer) *Stream {
	stream, far := NewStream()
	go func() { _, _ = io.Copy(w, far) }()
	go func() { _, _ = io.Copy(far, r) }()
	return stream
}

// listener accepts one connection, and fails once its context has ended.
type listener struct {
	ended <-chan struct{}
	conns chan net.Conn
}

func newListener(ctx context.Context, conn net.Conn) listener {
	l := listener{ctx.Done(), make(chan net.Conn, 1)}
	l.conns <- conn
	return l
}

func (l listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.ended:
		return nil, net.ErrClosed
	}
}

func (listener) Close() error   { return nil }
func (listener) Addr() net.Addr { return &net.TCPAddr{} }
