// Package capped runs work in child processes whose memory, CPU time and disk space are limited, both for each child and in total.
// Within a single process, nothing could stop a library that loops or allocates without end.
//
// A child is another copy of this program. It speaks HTTP to its parent over its standard input and output.
package capped

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"sync"

	"dunnage.dev/dunnage/internal/controller/fairshare"
)

// maxChildren is how many children exist at once. Most of them only wait for a server.
const maxChildren = 24

// LimitError says which limit a child has exceeded. Its text has no subject, as in "takes more memory than the limit of 512 MiB".
type LimitError string

func (e LimitError) Error() string { return string(e) }

// errEvicted ends a child that is within its own limits, because all children together exceed the total limits.
var errEvicted = errors.New("the child processes together exceed their limits")

// Pool starts children. The program must call Parent first in main, and do a child's work if it has one.
type Pool struct {
	slots *fairshare.Slots
	// protected is the single slot for a child that is never evicted. Work that was evicted once runs again in it.
	protected *fairshare.Slots

	mu       sync.Mutex
	children map[*child]Usage
}

// NewPool returns a pool with no children.
func NewPool() *Pool {
	return &Pool{slots: fairshare.NewSlots(maxChildren), protected: fairshare.NewSlots(1), children: map[*child]Usage{}}
}

// Work is what one child is started for.
type Work struct {
	// Tenant gets at most half of the slots.
	Tenant string
	Limits Usage
	// Serve returns the handler for a child's requests. It is called for each child, because evicted work starts over in a new one.
	// The handler ends the child by calling finish. Run returns the error that finish was given.
	Serve func(finish func(error)) http.Handler
}

type child struct {
	protected bool
	stop      context.CancelCauseFunc
}

// Run waits for a slot and starts a child. It returns once the child has exited and its files are removed.
func (p *Pool) Run(ctx context.Context, work Work) error {
	if os.Getenv(childVariable) != "" {
		return errors.New("this program was started as a child process, and does not do a child's work")
	}
	if err := p.runOnce(ctx, work, false); !errors.Is(err, errEvicted) {
		return err
	}
	release, err := p.protected.Acquire(ctx, work.Tenant)
	if err != nil {
		return err
	}
	defer release()
	return p.runOnce(ctx, work, true)
}

// errFinished is the cause with which work that has succeeded ends its child.
var errFinished = errors.New("finished")

func (p *Pool) runOnce(ctx context.Context, work Work, protected bool) error {
	release, err := p.slots.Acquire(ctx, work.Tenant)
	if err != nil {
		return err
	}
	defer release()
	dir, err := os.MkdirTemp("", "dunnage-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	command, conn, err := start(ctx, dir, work.Limits)
	if err != nil {
		return fmt.Errorf("start a child process: %w", err)
	}
	handler := work.Serve(func(err error) {
		if err == nil {
			err = errFinished
		}
		stop(err)
	})
	server := &http.Server{Handler: handler, Protocols: protocols(), ErrorLog: log.New(io.Discard, "", 0)}
	var helpers sync.WaitGroup
	helpers.Go(func() { _ = server.Serve(newListener(ctx, conn)) })
	helpers.Go(func() { p.watch(ctx, &child{protected, stop}, command.Process.Pid, dir, work.Limits) })

	_ = command.Wait() // The child is killed when the context ends.
	stop(LimitError("crashes the process that loads it, as a map that contains itself does"))
	_ = errors.Join(server.Close(), conn.Close())
	helpers.Wait()
	if err := context.Cause(ctx); !errors.Is(err, errFinished) {
		return err
	}
	return nil
}

func start(ctx context.Context, dir string, limits Usage) (*exec.Cmd, *Stream, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	command := exec.CommandContext(ctx, self)
	command.Env = append(os.Environ(), childVariable+"="+dir, "TMPDIR="+dir, "TMP="+dir, fmt.Sprint("GOMEMLIMIT=", limits.Memory*3/4))
	in, inErr := command.StdinPipe()
	out, outErr := command.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, nil, err
	}
	if err := command.Start(); err != nil {
		return nil, nil, err
	}
	return command, streamOver(out, in), nil
}
