package helm

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"time"

	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/internal/source/refusal"
	"dunnage.dev/dunnage/internal/turns"
)

const (
	defaultTime = time.Minute
	memoryBytes = 512 << 20
	// processes is how many run at once. deploy/manifests has the memory for them.
	processes = 2
	// A process can take some tens of megabytes between two looks.
	memoryPace = 10 * time.Millisecond
)

// Apart executes templates in child processes, with bounds on time and memory.
// Within a process nothing can stop a template, and one that overflows the stack ends it.
// The program must call Child.
type Apart struct {
	time   time.Duration
	places *turns.Places
}

// NewApart returns one that gives each execution so long, or a minute for zero.
func NewApart(each time.Duration) *Apart {
	return &Apart{cmp.Or(each, defaultTime), turns.New(processes)}
}

// execute is templates.execute. It gives a refusal for a chart that is past a bound.
func (a *Apart) execute(ctx context.Context, location string, j job, lookup lookupFunc) (executed, error) {
	if os.Getenv(childVariable) != "" {
		return executed{}, errors.New("this program does not call Child first")
	}
	leave, err := a.places.Enter(ctx, j.Release.Namespace)
	if err != nil {
		return executed{}, err
	}
	defer leave()
	past := func(format string, args ...any) error {
		return refusal.New(code.LimitExceeded, location, fmt.Sprintf(format, args...), "Correct the values or the template, or publish the result of 'dunnage render'.")
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer time.AfterFunc(a.time, func() { stop(past("has templates that take longer than the limit of %s", a.time)) }).Stop()
	child, in, out, err := start(ctx)
	if err != nil {
		return executed{}, fmt.Errorf("start the process for a chart's templates: %w", err)
	}
	defer func() { stop(nil); _ = child.Wait() }() // That kills it.
	go func() {
		if outgrows(ctx, child.Process.Pid) {
			stop(past("has templates that take more memory than the limit of %d MiB", memoryBytes>>20))
		}
	}()
	last, err := converse(gob.NewEncoder(in), gob.NewDecoder(limit.Reader(out, location, limit.FileBytes)), j, lookup)
	switch {
	case err != nil && ctx.Err() != nil:
		return executed{}, context.Cause(ctx)
	case errors.Is(err, io.EOF):
		return executed{}, past("has a template that ends the process which runs it, as a map that holds itself does")
	case err != nil:
		return executed{}, err
	}
	if maps.Copy(j.Templates.Draws, last.Draws); last.Failure != "" {
		return executed{}, templateError{errors.New(last.Failure)}
	}
	return last.Executed, nil
}

func start(ctx context.Context) (child *exec.Cmd, in io.Writer, out io.Reader, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, nil, err
	}
	child = exec.CommandContext(ctx, self)
	child.Env = append(os.Environ(), childVariable+"=1", fmt.Sprint("GOMEMLIMIT=", memoryBytes*3/4))
	in, inErr := child.StdinPipe()
	out, outErr := child.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, nil, nil, err
	}
	return child, in, out, child.Start()
}

// converse sends a job, answers the lookups, and returns the child's last report.
func converse(to *gob.Encoder, from *gob.Decoder, j job, lookup lookupFunc) (report, error) {
	for err := to.Encode(j); ; {
		var r report
		if err == nil {
			err = from.Decode(&r)
		}
		if err != nil || r.Lookup == nil {
			return r, err
		}
		found, unread := lookup(r.Lookup[0], r.Lookup[1], r.Lookup[2], r.Lookup[3])
		if unread != nil {
			return r, unread
		}
		err = to.Encode(answer{found})
	}
}

// outgrows reports whether a process passes the limit on memory before the context ends. It can tell on Linux only.
// A limit on the process's mappings would not do: Go reserves first, and the kernel then lets one mapping of any size through.
func outgrows(ctx context.Context, pid int) bool {
	for tick := time.Tick(memoryPace); ctx.Err() == nil; <-tick {
		var size, resident, shared int
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
		if _, err := fmt.Sscan(string(text), &size, &resident, &shared); err == nil && (resident-shared)*os.Getpagesize() > memoryBytes {
			return true
		}
	}
	return false
}
