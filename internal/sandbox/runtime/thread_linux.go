package runtime

import (
	"errors"
	goruntime "runtime"
)

// thread runs functions on one thread of the system. Namespaces, capabilities and the filter on system calls belong to a
// thread, and pass to the processes that it starts. Go starts no other thread from one that is locked.
type thread struct {
	work  chan func()
	ended chan struct{}
}

func newThread() *thread {
	t := &thread{work: make(chan func()), ended: make(chan struct{})}
	go func() {
		goruntime.LockOSThread() // It is never unlocked, so the thread ends with the goroutine.
		for {
			select {
			case work := <-t.work:
				work()
			case <-t.ended:
				return
			}
		}
	}()
	return t
}

func (t *thread) do(work func() error) error {
	done := make(chan error, 1)
	select {
	case t.work <- func() { done <- work() }:
		return <-done
	case <-t.ended:
		return errors.New("the Pod has stopped")
	}
}

func (t *thread) end() { close(t.ended) }
