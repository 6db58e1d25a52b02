package kube

import (
	"context"
	"net"
	"net/http/httptrace"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

// GuardConnections returns a copy of the config whose connections ask the Guard of each queued write just before they send.
// New calls it. A caller that builds a transport of its own, to share it between Clusters, has to call it first.
//
// A check above the HTTP client would be too early. Dozens of requests wait there for their turn on one
// connection, and a process that is stopped at that moment sends them all when it continues.
func GuardConnections(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	dial := config.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext // As in client-go.
	}
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &guardedConn{Conn: conn}, nil
	}
	return config
}

// guardedConn lies below TLS, where the bytes of one request cannot be told from those of another. So it closes
// rather than send anything while a write that its Guard refuses is queued. The other requests then get a transient error.
type guardedConn struct {
	net.Conn
	// queued has each *pendingWrite on this connection as a key.
	queued sync.Map
}

func (c *guardedConn) Write(data []byte) (int, error) {
	for write := range c.queued.Range {
		if write.(*pendingWrite).period.Check() != nil {
			c.reset()
			break
		}
	}
	return c.Conn.Write(data)
}

// reset closes the connection, and has the kernel discard what it has yet to deliver.
func (c *guardedConn) reset() {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = c.Close()
}

// LocalAddr returns an address from which queueOn finds this connection again. TLS and client-go's
// rotation of certificates both wrap the connection, and the address is the only value that both pass through.
func (c *guardedConn) LocalAddr() net.Addr { return guardedAddr{c.Conn.LocalAddr(), c} }

type guardedAddr struct {
	net.Addr
	conn *guardedConn
}

// pendingWrite is a guarded request that has not been answered.
type pendingWrite struct {
	period Period

	mu sync.Mutex
	// conns has more than one connection if the HTTP client has tried again.
	conns []*guardedConn
}

func (w *pendingWrite) queueOn(info httptrace.GotConnInfo) {
	addr, guarded := info.Conn.LocalAddr().(guardedAddr)
	if !guarded {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.conns = append(w.conns, addr.conn)
	addr.conn.queued.Store(w, nil)
}

// abort resets the connections of a cancelled request, since the HTTP client may return before it has stopped sending.
func (w *pendingWrite) abort() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, conn := range w.conns {
		conn.reset()
	}
}

func (w *pendingWrite) finish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, conn := range w.conns {
		conn.queued.Delete(w)
	}
}
