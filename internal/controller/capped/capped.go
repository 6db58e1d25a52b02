// Package capped runs work in child processes whose memory, processor time and files are bounded, one by one and together.
// Within one process nothing can stop a library that spins or allocates without end.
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

	"dunnage.dev/dunnage/internal/controller/turns"
)

// processes is how many children exist at once. Most of them only wait for a server.
const processes = 24

// LimitError says which limit a child has passed, as the end of a sentence about its work.
type LimitError string

func (e LimitError) Error() string { return string(e) }

// errCrowded ends a child that is within its own limits, while all of them together are not.
var errCrowded = errors.New("the child processes take too much together")

// Pool starts children. The program must call Parent first in main, and do a child's work if it has one.
type Pool struct {
	places *turns.Places
	// protected is the place of the one child that is never ended to make room for others.
	protected *turns.Places

	mu       sync.Mutex
	children map[*child]Usage
}

// NewPool returns a pool with no children.
func NewPool() *Pool {
	return &Pool{places: turns.New(processes), protected: turns.New(1), children: map[*child]Usage{}}
}

// Work is what one child is started for.
type Work struct {
	// Tenant gets at most half of the places.
	Tenant string
	Limits Usage
	// Serve returns the handler of a child's requests. It is called for each child, since work that had to make room starts over.
	// The handler ends the child by calling finish, whose error is then that of Run.
	Serve func(finish func(error)) http.Handler
}

type child struct {
	protected bool
	stop      context.CancelCauseFunc
}

// Run waits for a place, and returns once the child has gone and its files are removed.
func (p *Pool) Run(ctx context.Context, work Work) error {
	if os.Getenv(childVariable) != "" {
		return errors.New("this program was started as a child process, and does not do a child's work")
	}
	if err := p.runOnce(ctx, work, false); !errors.Is(err, errCrowded) {
		return err
	}
	leave, err := p.protected.Enter(ctx, work.Tenant)
	if err != nil {
		return err
	}
	defer leave()
	return p.runOnce(ctx, work, true)
}

// errFinished is the cause with which work that has succeeded ends its child.
var errFinished = errors.New("finished")

func (p *Pool) runOnce(ctx context.Context, work Work, protected bool) error {
	leave, err := p.places.Enter(ctx, work.Tenant)
	if err != nil {
		return err
	}
	defer leave()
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

	_ = command.Wait() // The end of the context kills it.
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
