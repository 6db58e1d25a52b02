// Package origin loads the sources that a tenant describes. Whatever the sources contain, they get no access
// to the controller's files, credentials or programs, and reach only the hosts that are allowed. Each load
// runs in its own child process with resource limits, so a load that uses too much fails alone, and no tenant's data can reach another.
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
	"dunnage.dev/dunnage/internal/controller/fairshare"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/guard"
	"dunnage.dev/dunnage/plan"
)

// The limits on a tenant's load. docs/reference/sources.md lists the same figures.
const (
	// MaxInputBytes bounds the ConfigMaps, Secrets and values that a load is given.
	MaxInputBytes = 32 << 20
	// MaxWeight limits the weight of the resulting bundle, which is its estimated size in memory. A run uses several times as much.
	MaxWeight = 48 << 20

	memoryBytes, diskBytes = 512 << 20, 1 << 30
	cpuTime                = time.Minute
	// These timeouts end the wait for a server that sends data slowly, and so is never detected as stalled.
	loadTime, probeTime = 5 * time.Minute, time.Minute
)

const (
	// renderedFor is how long a rendered chart is reused. Later, a certificate may need renewal or the cluster may serve other APIs.
	renderedFor = time.Hour
	// readers is how many previous bundles are in the controller's memory at once, on their way to a child.
	readers = 4
)

// Options are the settings of a Loader.
type Options struct {
	// Allow lists the hosts that may be contacted, each as HOST or *.DOMAIN with an optional :PORT. Empty allows all but loopback.
	Allow []string
	// Network defaults to the system's network.
	Network guard.Network
	// Limits bound a tenant's load. A field that is zero has its default.
	Limits capped.Usage
}

// Loader loads sources, for many releases at once.
type Loader struct {
	guard   *guard.Guard
	pool    *capped.Pool
	limits  capped.Usage
	readers *fairshare.Slots
}

// New returns a loader.
func New(opts Options) (*Loader, error) {
	g, err := guard.New(opts.Allow, opts.Network)
	limits := capped.Usage{
		Memory: cmp.Or(opts.Limits.Memory, memoryBytes), Disk: cmp.Or(opts.Limits.Disk, diskBytes), CPU: cmp.Or(opts.Limits.CPU, cpuTime),
	}
	return &Loader{guard: g, pool: capped.NewPool(), limits: limits, readers: fairshare.NewSlots(readers)}, err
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

// Stamp identifies the inputs that a bundle was made from, without containing them. The zero value matches nothing.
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
	got, err := l.loadWithinBudget(ctx, r)
	if limit, ok := errors.AsType[capped.LimitError](err); ok {
		return Result{Findings: exceeded("the source " + string(limit))}, nil
	}
	if err != nil {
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

// loadWithinBudget loads the sources. If the bundle does not fit in the memory budget, it waits for memory and
// loads again. Keeping the first bundle during the wait would use the very memory that is lacking.
func (l *Loader) loadWithinBudget(ctx context.Context, r Request) (received, error) {
	for {
		got, err := childJob{Loader: l, request: r, timeout: loadTime}.run(ctx)
		noMemory, waits := errors.AsType[noMemoryError](err)
		if !waits {
			return got, err
		}
		// Reserve 1% more, since a chart's random values make each load a little different.
		if err := r.Memory.Grow(ctx, noMemory.weight+noMemory.weight/100); err != nil {
			return got, err
		}
	}
}

// InputsTooLarge returns the findings for a release whose inputs exceed MaxInputBytes.
func InputsTooLarge() plan.Findings {
	return exceeded(fmt.Sprintf("the ConfigMaps, Secrets and values of the sources are larger than the limit of %d MiB", MaxInputBytes>>20))
}

func exceeded(summary string) plan.Findings {
	const hint = "Correct the source or its values, or split it into several Releases."
	return plan.Findings{refusal.New(code.LimitExceeded, "", summary, hint).Finding}
}

// Unchanged reports whether Load would give the bundle that the stamp came with.
// It only asks each server for a digest, a commit or an ETag, and returns false when in doubt.
func (l *Loader) Unchanged(ctx context.Context, r Request, s Stamp) bool {
	expired := !s.expires.IsZero() && time.Now().After(s.expires)
	if expired || r.tooLarge() || s.request != r.digest() {
		return false
	}
	if len(s.probes) == 0 {
		return true
	}
	// Probes run in a child too, since a server's list of branches or tags may be as large as any source.
	got, err := childJob{Loader: l, request: r, probes: s.probes, timeout: probeTime}.run(ctx)
	return err == nil && got.Unchanged
}

func (r Request) digest() [sha256.Size]byte {
	text, _ := json.Marshal(r) // Strings and bytes always marshal.
	return sha256.Sum256(text)
}
