// Package origin loads the sources that a tenant describes. Whatever they hold,
// they get no file, login or program of the controller, and reach only the
// hosts that are allowed. Each load runs in a capped child process of its own, so
// one that takes too much fails alone, and nothing of one tenant's can reach another.
package origin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/controller/capped"
	"dunnage.dev/dunnage/internal/controller/turns"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/guard"
	"dunnage.dev/dunnage/plan"
)

// The limits on a tenant's load. docs/sources.md lists the same figures.
const (
	// MaxInputBytes bounds the ConfigMaps, Secrets and values that a load is given.
	MaxInputBytes = 32 << 20
	// MaxWeight bounds the memory of the bundle that it gives. A run takes several times as much.
	MaxWeight = 48 << 20

	memoryBytes, diskBytes = 512 << 20, 1 << 30
	processorTime          = time.Minute
	// These end the wait for a server that sends a little at a time, and so never stalls.
	loadTime, probeTime = 5 * time.Minute, time.Minute
)

const (
	// renderedFor is how long a rendering stands. After it, a certificate may be due or the cluster may serve other APIs.
	renderedFor = time.Hour
	// readers is how many previous bundles are in the controller's memory at once, on their way to a child.
	readers = 4
)

// Options are the settings of a Loader.
type Options struct {
	// Allow lists the hosts that may be asked, each HOST or *.DOMAIN with an optional :PORT. None means all but loopback.
	Allow []string
	// Network is the system's unless it is set.
	Network guard.Network
	// Limits bound a tenant's load. A field that is zero has its default.
	Limits capped.Usage
}

// Loader loads sources, for many releases at once.
type Loader struct {
	guard   *guard.Guard
	pool    *capped.Pool
	limits  capped.Usage
	readers *turns.Places
}

// New returns a loader.
func New(opts Options) (*Loader, error) {
	g, err := guard.New(opts.Allow, opts.Network)
	limits := capped.Usage{
		Memory: cmp.Or(opts.Limits.Memory, memoryBytes), Disk: cmp.Or(opts.Limits.Disk, diskBytes), CPU: cmp.Or(opts.Limits.CPU, processorTime),
	}
	return &Loader{guard: g, pool: capped.NewPool(), limits: limits, readers: turns.New(readers)}, err
}

// Result is the outcome of a load.
type Result struct {
	// Bundle is nil if a finding is an error.
	Bundle   *bundle.Bundle
	Findings plan.Findings
	Stamp    Stamp
	// Weight estimates the bundle's bytes in memory.
	Weight int64
}

// Stamp stands for what a bundle was made from, and holds none of it. The zero value matches nothing.
type Stamp struct {
	request [sha256.Size]byte
	probes  []fetch.Probe
	expires time.Time
}

// Load fetches and renders the sources. Bad input gives findings, and the error is for a source that could not be read.
func (l *Loader) Load(ctx context.Context, r Request) (Result, error) {
	if r.tooLarge() {
		return Result{Findings: InputsTooLarge()}, nil
	}
	got, err := l.loadWithRoom(ctx, r)
	if past, ok := errors.AsType[capped.LimitError](err); ok {
		return Result{Findings: exceeded("the source " + string(past))}, nil
	} else if err != nil {
		return Result{}, err
	}
	if got.Error != "" {
		return Result{Findings: got.Findings}, errors.New(got.Error)
	}
	result := Result{Bundle: got.Bundle.bundle(), Findings: got.Findings, Weight: got.weight}
	if result.Bundle != nil && !got.LookedUp {
		result.Stamp = Stamp{request: r.digest(), probes: got.Probes}
		if got.Rendered {
			result.Stamp.expires = time.Now().Add(renderedFor)
		}
	}
	return result, nil
}

// loadWithRoom loads again once there is room for a bundle that did not fit. To keep the bundle meanwhile would take that very room.
func (l *Loader) loadWithRoom(ctx context.Context, r Request) (received, error) {
	for {
		got, err := errand{Loader: l, request: r, timeout: loadTime}.run(ctx)
		noRoom, waits := errors.AsType[noRoomError](err)
		if !waits {
			return got, err
		}
		// With some to spare, since a chart's random values make each load a little different.
		if err := r.Room.Await(ctx, noRoom.weight+noRoom.weight/100); err != nil {
			return got, err
		}
	}
}

// InputsTooLarge returns the refusal of a release that is past MaxInputBytes.
func InputsTooLarge() plan.Findings {
	return exceeded(fmt.Sprintf("the ConfigMaps, Secrets and values of the sources are larger than the limit of %d MiB", MaxInputBytes>>20))
}

func exceeded(summary string) plan.Findings {
	const hint = "Correct the source or its values, or split it into several Releases."
	return plan.Findings{refusal.New(code.LimitExceeded, "", summary, hint).Finding}
}

// Unchanged reports whether Load would give the bundle that the stamp came with.
// It only asks each server for a digest, a commit or an ETag, and it is false in doubt.
func (l *Loader) Unchanged(ctx context.Context, r Request, s Stamp) bool {
	expired := !s.expires.IsZero() && time.Now().After(s.expires)
	if expired || r.tooLarge() || s.request != r.digest() {
		return false
	}
	if len(s.probes) == 0 {
		return true
	}
	// In a child too, since a server's list of branches or tags may be as large as any source.
	got, err := errand{Loader: l, request: r, probes: s.probes, timeout: probeTime}.run(ctx)
	return err == nil && got.Unchanged
}

func (r Request) digest() [sha256.Size]byte {
	text, _ := json.Marshal(r) // It holds only text and bytes.
	return sha256.Sum256(text)
}
