//go:build !nosandbox && unix

package sandbox

import (
	"context"
	"fmt"
	"os"
	"syscall"

	"dunnage.dev/dunnage/internal/sandbox/pull"
)

// serveImages returns the plane's end of a connection on which this process pulls images for it, and a function that
// ends the pulls and waits for them.
func serveImages(puller pull.Puller) (planeEnd *os.File, stop func(), err error) {
	// The lock keeps a process that another goroutine starts from inheriting the sockets.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("make a connection for images: %w", err)
	}
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	_ = syscall.SetNonblock(pair[0], true) // Then closing it ends a read.
	own := os.NewFile(uintptr(pair[0]), "images")
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		pull.Serve(ctx, own, puller)
	}()
	stop = func() {
		cancel()
		_ = own.Close()
		<-done
	}
	return os.NewFile(uintptr(pair[1]), "images"), stop, nil
}
