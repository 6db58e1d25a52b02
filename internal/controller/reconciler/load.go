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

// bundleInfo describes a bundle without its objects, so that it is small enough to keep between reconciliations.
type bundleInfo struct {
	stamp    origin.Stamp
	sources  []bundle.Source
	findings plan.Findings
	// attempt identifies the spec and the sources, for the back-off. A digest of the
	// objects would not do, because a chart may generate new random values each time.
	attempt string
	// digest is the digest of the revision that was made from the bundle.
	digest string
}

type loadedBundle struct {
	bundleInfo
	bundle *bundle.Bundle
}

// recordError marks a load that failed because the record, and not a source, could not be read.
type recordError struct{ error }

// stillApplied reports whether the record's latest revision is the bundle that this worker last applied.
func (r *reconciliation) stillApplied() bool {
	return r.applied != nil && r.record != nil && r.record.Latest().Digest == r.applied.digest
}

// load returns the desired bundle, or an outcome that says why there is none.
// It returns neither if the sources have not changed, so that the record has the bundle already.
func (r *reconciliation) load(ctx context.Context) (desired *loadedBundle, failure *outcome) {
	data := Data{}
	digests, inputErr := r.readAndWatch(ctx, r.watches.inputs, r.spec.Inputs, data)
	r.rememberSecrets(data)
	_, credentialsErr := r.readAndWatch(ctx, r.watches.credentials, r.spec.Credentials, data)
	if r.exceedsInputLimit(data) {
		findings := origin.InputsTooLarge()
		return nil, r.invalidSource(summarize(findings), findings)
	}
	if err := errors.Join(inputErr, credentialsErr); err != nil {
		return nil, new(r.transientError(v1.ReasonSourceUnavailable, err))
	}
	request, err := r.spec.Request(data)
	if err != nil {
		return nil, r.invalidSource(err.Error(), nil)
	}
	request.Release, request.Namespace = r.spec.Release.Name, cmp.Or(request.Namespace, r.spec.Release.Namespace)
	request.Cluster, request.Administrator, request.Memory = r.config, r.spec.AsController, r.memory

	resume := r.yieldSlotIfSlow(ctx)
	defer resume()
	if r.stillApplied() && r.sources.Unchanged(ctx, request, r.applied.stamp) {
		return nil, nil
	}
	if r.record != nil {
		request.Previous = r.readPrevious
	}
	result, err := r.sources.Load(ctx, request)
	switch {
	case errors.As(err, new(recordError)):
		return nil, new(r.transientError(v1.ReasonError, err))
	case err != nil:
		return nil, new(r.transientError(v1.ReasonSourceUnavailable, err))
	case result.Bundle == nil:
		return nil, r.invalidSource(summarize(result.Findings), result.Findings)
	}
	r.bundleWeight = result.Weight
	attempt := record.Sum(fmt.Append(nil, specVersion(r.object), digests, result.Bundle.Sources))
	info := bundleInfo{stamp: result.Stamp, sources: result.Bundle.Sources, findings: result.Findings, attempt: attempt}
	return &loadedBundle{info, result.Bundle}, nil
}

func (r *reconciliation) readPrevious(ctx context.Context) (*bundle.Previous, error) {
	previous, err := r.library.Previous(ctx, r.spec.Release)
	if err != nil {
		return nil, recordError{err}
	}
	return previous, nil
}

func (r *reconciliation) invalidSource(message string, findings plan.Findings) *outcome {
	status := Status{Reason: v1.ReasonSourceInvalid, Message: message, Findings: findings, Stalled: true}
	return &outcome{Status: status, requeueAt: r.nextInterval(), transient: mayBeTransient(findings)}
}
