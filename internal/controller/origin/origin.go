// Package origin loads the sources that a tenant describes. Whatever they hold,
// they get no file, login or program of the controller, and reach only the
// hosts that are allowed. Nothing is kept between loads, so nothing of one
// tenant's can reach another.
package origin

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/guard"
	"dunnage.dev/dunnage/internal/source/helm"
	"dunnage.dev/dunnage/internal/source/load"
	"dunnage.dev/dunnage/plan"
)

const (
	// renderedFor is how long a rendering stands. After it, a certificate may be due or the cluster may serve other APIs.
	renderedFor = time.Hour
	// These end the wait for a server that sends a little at a time, and so never stalls.
	loadTime, probeTime = 5 * time.Minute, time.Minute
)

// Options are the settings of a Loader.
type Options struct {
	// Allow lists the hosts that may be asked, each HOST or *.DOMAIN with an optional :PORT. None means all.
	Allow []string
	// Network is the system's unless it is set.
	Network guard.Network
	// TemplateTime bounds one execution of a chart's templates. Zero means a minute.
	TemplateTime time.Duration
}

// Child executes a chart's templates and exits, if a Loader started this process.
// Otherwise it returns. Call it first in main and in TestMain.
func Child() { helm.Child() }

// Loader loads sources, for many releases at once.
type Loader struct {
	guard *guard.Guard
	apart *helm.Apart
}

// New returns a loader.
func New(opts Options) (*Loader, error) {
	g, err := guard.New(opts.Allow, opts.Network)
	return &Loader{g, helm.NewApart(opts.TemplateTime)}, err
}

// Result is the outcome of a load.
type Result struct {
	// Bundle is nil if a finding is an error.
	Bundle   *bundle.Bundle
	Findings plan.Findings
	Stamp    Stamp
}

// Stamp stands for what a bundle was made from, and holds none of it. The zero value matches nothing.
type Stamp struct {
	request [sha256.Size]byte
	probes  []fetch.Probe
	expires time.Time
}

// Load fetches and renders the sources. Bad input gives findings, and the error is for a source that could not be read.
func (l *Loader) Load(ctx context.Context, r Request) (Result, error) {
	sources := make([]load.Given, len(r.Sources))
	for i, s := range r.Sources {
		var err error
		if sources[i], err = s.given(); err != nil {
			return Result{}, err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, loadTime, fmt.Errorf("the sources took longer than %s to load", loadTime))
	defer cancel()
	loaded, err := load.Confined(ctx, sources, load.Confinement{Guard: l.guard, Apart: l.apart, Fetched: r.Fetched}, load.Options{
		Release: r.Release, Namespace: r.Namespace, Cluster: r.Cluster, Previous: r.Previous, VerifyKey: r.VerifyKey, Adopt: r.Adopt,
	})
	result := Result{Bundle: loaded.Bundle, Findings: loaded.Findings}
	if loaded.Bundle != nil && !loaded.LookedUp {
		result.Stamp = Stamp{request: r.digest(), probes: loaded.Probes}
		if loaded.Rendered {
			result.Stamp.expires = time.Now().Add(renderedFor)
		}
	}
	return result, err
}

// Unchanged reports whether Load would give the bundle that the stamp came with.
// It only asks each server for a digest, a commit or an ETag, and it is false in doubt.
func (l *Loader) Unchanged(ctx context.Context, r Request, s Stamp) bool {
	if s.request != r.digest() || !s.expires.IsZero() && time.Now().After(s.expires) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	return !slices.ContainsFunc(s.probes, func(unchanged fetch.Probe) bool { return !unchanged(ctx) })
}

func (r Request) digest() [sha256.Size]byte {
	text, _ := json.Marshal(r) // It holds only text and bytes.
	return sha256.Sum256(text)
}
