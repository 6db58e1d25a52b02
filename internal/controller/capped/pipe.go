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

// Parent returns the way to the Work's handler, or nil if no Pool has started this process.
// The process then exits as soon as its parent has gone, whatever it is busy with.
func Parent() http.RoundTripper {
	dir := os.Getenv(childVariable)
	if dir == "" {
		return nil
	}
	signal.Ignore(os.Interrupt, syscall.SIGTERM) // They reach the whole process group, and the parent would take the end for a crash.
	stream, far := NewStream()
	out := os.Stdout
	os.Stdout = os.Stderr // A library may print.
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

// RemoteAddr has a host and a port, without which SSH's check of known hosts fails.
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
