package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"dunnage.dev/dunnage"
	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/command/apis"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// keep takes the release to what its object asks for or, where that cannot be, holds it at its last good revision.
func (p *pass) keep(ctx context.Context) verdict {
	var v verdict
	switch {
	case p.causes != drifted, p.applied != nil && !p.stillApplied():
		v = p.advance(ctx)
	case p.stillApplied():
		// A repair does not wait for the sources, nor put off the next look at them.
		v = p.reapply(ctx)
		v.next = earlier(v.next, p.due)
	default:
		v = verdict{State: p.last, next: p.due, held: p.held}
		v.Message, _, _ = strings.Cut(v.Message, remark)
	}
	if !p.ran && ctx.Err() == nil {
		if passing, err := p.repair(ctx, v.State); err != nil {
			v.Message, v.passing = v.Message+remark+"the last good revision could not be repaired: "+err.Error(), v.passing || passing
		}
	}
	if ctx.Err() != nil {
		return v
	}
	unwatched, err := p.watchObjects(ctx)
	if v.passing = v.passing || err != nil; len(unwatched) > 0 {
		v.Message += remark + "drift is found only at the interval for " + strings.Join(unwatched, ", ") + ", which the account may not list and watch"
	}
	if err := p.disown(ctx); err != nil {
		v = p.trouble(v1.ReasonError, err)
	}
	p.watchBlockers(ctx, v.State)
	if v.Reason == v1.ReasonSucceeded && p.causes != drifted {
		v.APIs = p.apis(ctx)
	}
	return v
}

// remark sets off what a message adds to its cause.
const remark = ". Also, "

func (p *pass) advance(ctx context.Context) verdict {
	if v, held := p.hold(ctx); held {
		return v
	}
	l, v := p.load(ctx)
	switch {
	case v != nil:
		p.applied = nil
		return *v
	case l == nil:
		return p.reapply(ctx)
	}
	p.applied = nil
	result, _ := p.apply(ctx, l, p.Options)
	return result
}

func (p *pass) hold(ctx context.Context) (v verdict, held bool) {
	if p.Hold == nil {
		return v, false
	}
	if v.Reason, v.Message = p.Hold(ctx, p.cluster); v.Reason == "" {
		return v, false
	}
	p.applied = nil
	v.next, v.held, v.passing, v.Stalled = p.atInterval(), true, true, v.Reason == v1.ReasonDependencyCycle
	return v, true
}

// reapply applies the stored bundle, which is known to be what the sources give.
func (p *pass) reapply(ctx context.Context) verdict {
	previous, err := p.library.Previous(ctx, p.Release)
	if err == nil && previous == nil {
		err = errors.New("the release's record has gone")
	}
	if err != nil {
		return p.trouble(v1.ReasonError, err)
	}
	if len(previous.Bundle.Objects) == 0 {
		p.applied = nil // The record has lost them, and only the sources can repair it.
		return p.advance(ctx)
	}
	l := &loaded{applied: *p.applied, bundle: previous.Bundle}
	// A repair that waited would hold the lock, and so keep the next one out. The wait is a run of its own, which needs none.
	if p.causes&drifted == 0 {
		if v, pending := p.await(ctx, l); !pending {
			return v
		}
	}
	options := p.Options
	options.NoWait = true
	repaired, _ := p.apply(ctx, l, options)
	if repaired.Reason != v1.ReasonSucceeded {
		return repaired
	}
	v, pending := p.await(ctx, l)
	if pending {
		// It has drifted again, which the watches will report.
		return verdict{State: State{Reason: v1.ReasonProgressing, Message: "an object was changed again as soon as it was repaired"}, next: p.atInterval()}
	}
	return v
}

var errPending = errors.New("changes are pending")

// await is apply for a run that may not write.
func (p *pass) await(ctx context.Context, l *loaded) (v verdict, pending bool) {
	options := p.Options
	options.Confirm = func(context.Context, *plan.Plan) error { return errPending }
	return p.apply(ctx, l, options)
}

func (p *pass) apply(ctx context.Context, l *loaded, options dunnage.Options) (v verdict, pending bool) {
	if v, waits := p.backingOff(l.attempt); waits {
		return v, false
	}
	r := p.follow(ctx, &options, v1.ReasonProgressing, l.attempt)
	result, err := p.library.Apply(ctx, p.Release, l.bundle, options)
	if errors.Is(err, errPending) {
		r.stop()
		return v, true
	}
	r.end(ctx, result)
	if p.ran = r.walked; err != nil && !r.waitsOnly {
		return p.failed(ctx, r, result, err, l.findings), false
	}
	if p.Failure = nil; p.rec != nil {
		l.digest = p.rec.Latest().Digest
		p.applied = new(l.applied)
	}
	if err != nil {
		v := p.trouble(v1.ReasonNotReady, err)
		v.Findings = result.Findings
		return v, false
	}
	p.ran = true
	return verdict{next: p.atInterval(), State: State{
		Reason: v1.ReasonSucceeded, Message: fmt.Sprintf("revision %d is installed", result.Revision),
		Unchanged: result.Outcome == plan.Unchanged, Findings: findingsOf(l.findings, result), Sources: l.sources,
	}}, false
}

// apis returns nil if they could not be read.
func (p *pass) apis(ctx context.Context) []plan.API {
	if !p.mayHaveAPIs() {
		return []plan.API{}
	}
	found, err := apis.OfReleaseAlone(ctx, p.cluster, p.Release)
	if err != nil {
		return nil
	}
	return append([]plan.API{}, found...)
}

// mayHaveAPIs spares the look-up where the release has no custom object, and nothing that could define a kind or give the right to.
func (p *pass) mayHaveAPIs() bool {
	return p.rec != nil && (len(p.rec.Kinds) > 0 || slices.ContainsFunc(p.rec.Inventory, func(e record.Entry) bool {
		return e.Ref.Namespace == "" || meta.IsInstance(e.Ref)
	}))
}

func earlier(a, b time.Time) time.Time {
	if b.IsZero() || a.Before(b) {
		return a
	}
	return b
}
