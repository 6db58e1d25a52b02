// Package relay passes connections on, from one network to another.
package relay

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// Serve joins each connection to one that it dials, until the listener is closed. If the dial fails, the caller's
// connection is reset.
func Serve(listener net.Listener, dial func() (net.Conn, error)) {
	for {
		caller, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(100 * time.Millisecond) // Too many files are open.
			continue
		}
		go func() {
			defer func() { _ = caller.Close() }()
			callee, err := dial()
			if err != nil {
				if tcp, ok := caller.(*net.TCPConn); ok {
					_ = tcp.SetLinger(0)
				}
				return
			}
			defer func() { _ = callee.Close() }()
			var both sync.WaitGroup
			both.Go(func() { pass(callee, caller) })
			pass(caller, callee)
			both.Wait()
		}()
	}
}

// pass copies one direction. A side that has finished sending may still wait for an answer.
func pass(to, from net.Conn) {
	_, err := io.Copy(to, from)
	if half, ok := to.(interface{ CloseWrite() error }); ok && err == nil {
		_ = half.CloseWrite()
	} else {
		_ = to.Close()
	}
}
