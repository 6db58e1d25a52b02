package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// applied stands for a bundle that the record holds, and has none of its objects.
type applied struct {
	stamp    origin.Stamp
	sources  []bundle.Source
	findings plan.Findings
	// attempt identifies the spec and the sources. The objects would not do: a chart may draw new ones each time.
	attempt string
	// digest is the record's.
	digest string
}

type loaded struct {
	applied
	bundle *bundle.Bundle
}

// recordError tells a record that could not be read from a source that could not.
type recordError struct{ error }

func (p *pass) stillApplied() bool {
	return p.applied != nil && p.rec != nil && p.rec.Latest().Digest == p.applied.digest
}

// load returns a bundle, or a verdict that says why not, or neither if the record has the bundle already.
func (p *pass) load(ctx context.Context) (*loaded, *verdict) {
	data := Data{}
	digests, inputErr := p.readAll(ctx, p.inputs, p.Inputs, data)
	p.hide(data)
	_, loginErr := p.readAll(ctx, p.logins, p.Logins, data)
	invalid := verdict{State: State{Reason: v1.ReasonSourceInvalid, Stalled: true}, next: p.atInterval()}
	if p.tooMuch(data) {
		invalid.Findings = origin.InputsTooLarge()
		invalid.Message = summary(invalid.Findings)
		return nil, &invalid
	}
	if err := errors.Join(inputErr, loginErr); err != nil {
		return nil, new(p.trouble(v1.ReasonSourceUnavailable, err))
	}
	request, err := p.Request(data)
	if err != nil {
		invalid.Message = err.Error()
		return nil, &invalid
	}
	request.Release, request.Namespace, request.Cluster = p.Release.Name, cmp.Or(request.Namespace, p.Release.Namespace), p.config
	request.Administrator, request.Room = p.OwnIdentity, p.room
	defer p.atSource(ctx)()
	if p.stillApplied() && p.sources.Unchanged(ctx, request, p.applied.stamp) {
		return nil, nil
	}
	if p.rec != nil {
		request.Previous = func(ctx context.Context) (*bundle.Previous, error) {
			previous, err := p.library.Previous(ctx, p.Release)
			if err != nil {
				return nil, recordError{err}
			}
			return previous, nil
		}
	}
	result, err := p.sources.Load(ctx, request)
	if errors.As(err, new(recordError)) {
		return nil, new(p.trouble(v1.ReasonError, err))
	} else if err != nil {
		return nil, new(p.trouble(v1.ReasonSourceUnavailable, err))
	}
	if result.Bundle == nil {
		invalid.Message, invalid.Findings, invalid.passing = summary(result.Findings), result.Findings, mayPass(result.Findings)
		return nil, &invalid
	}
	p.weight = result.Weight
	attempt := record.Sum(fmt.Append(nil, versionOf(p.object), digests, result.Bundle.Sources))
	return &loaded{applied{stamp: result.Stamp, sources: result.Bundle.Sources, findings: result.Findings, attempt: attempt}, result.Bundle}, nil
}
