package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

func checkNamespace(name string) error {
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		return fmt.Errorf("%q is not a valid namespace: "+
			"use at most 63 lower-case letters, digits and '-', with a letter or digit at each end", name)
	}
	return nil
}

// request finds the bundles that a goal stands for.
func (r *Release) request(ctx context.Context, goal Goal, rec *record.Record) (request model.Request, err error) {
	request = model.Request{
		Policy: goal.Policy, Release: r.name, Operation: goal.Operation, Bundle: goal.Bundle, Record: rec,
		FailedRevision: goal.failedRevision, Controller: controllerFrom(ctx), Secrets: r.knownSecrets(ctx),
	}
	if terminating, ok := terminatingFrom(ctx); ok {
		request.NamespaceTerminating, request.LostServices = true, terminating.Services
	}
	switch goal.Operation {
	case plan.OpUpgrade:
		if !rec.Installed() {
			request.Operation = plan.OpInstall
		}
	case plan.OpDelete, plan.OpForget:
		request.Bundle, request.Previous = &bundle.Bundle{}, goal.Bundle
	case plan.OpRollback:
		target, err := rollbackTarget(goal, rec)
		if err != nil {
			return request, err
		}
		if target != nil {
			request.RollbackTo = target.Number
		}
		request.Bundle, err = r.wholeBundle(ctx, target)
		if err != nil {
			return request, err
		}
		request.BeforeFailedRuns, _, err = r.storedObjects(ctx, rec, func(e record.Entry) record.Content { return e.BeforeFailedRun })
		if err != nil {
			return request, err
		}
	}
	request.Capabilities = model.CapabilitiesOf(request, goal.Mode)
	if rec != nil {
		request, err = r.withHistory(ctx, request, goal)
	}
	request.Damage.Causes = r.damage()
	return request, err
}

// withHistory adds to a request what it needs of the earlier revisions in its record.
func (r *Release) withHistory(ctx context.Context, request model.Request, goal Goal) (_ model.Request, err error) {
	rec := request.Record
	lastGood := rec.LastGood(rec.Next())
	if goal.Operation != plan.OpForget {
		after := request.RollbackTo
		if lastGood != nil && goal.Operation != plan.OpRollback {
			after = lastGood.Number // Until an adoption has succeeded, the release may not delete the adopted objects.
		}
		request.Originals, request.Damage.Originals, err = r.originals(ctx, rec, after)
		if err != nil {
			return request, err
		}
	}
	applies := goal.Operation == plan.OpUpgrade || goal.Operation == plan.OpRollback
	if applies && goal.failedRevision == 0 && rec.Latest().State != plan.Succeeded {
		request.LastGood, _, err = r.readableBundle(ctx, lastGood)
		if err != nil {
			return request, err
		}
	}
	if last := rec.LastStored(); last != nil {
		request.Damage.LastBundle = last.Damage != ""
	}
	if goal.Operation == plan.OpDelete || goal.Scoped() {
		var whole bool
		request.Previous, whole, err = r.readableBundle(ctx, rec.LastStored())
		request.Damage.LastBundle = !whole
	}
	return request, err
}

// rollbackTarget returns the revision to roll back to, or nil to remove a first install that has not succeeded.
func rollbackTarget(goal Goal, rec *record.Record) (*record.Revision, error) {
	good := rec.LastGood(rec.Next())
	switch {
	case rec == nil:
		return nil, ErrNotFound
	case goal.Revision == 0 && good == nil && rec.HistoryLost:
		return nil, errors.New("the earlier revisions were lost with a damaged record; apply a source that works instead")
	case goal.failedRevision != 0, goal.Revision == 0 && good == nil:
		// An automatic rollback never skips a revision that cannot be read: nobody has asked for what came before it.
		return good, nil
	case goal.Revision == 0:
		latest := rec.Latest()
		cutOff := latest.State == plan.Pending || latest.State == plan.Interrupted
		if target := rec.Find(latest.BackTo); target != nil && cutOff {
			return target, nil // A rollback that was cut off is finished, not undone.
		}
		return earlierRevision(rec)
	}
	target := rec.Find(goal.Revision)
	switch {
	case target == nil:
		return nil, fmt.Errorf("the history has no revision %d", goal.Revision)
	case target.Manifest == "" && !target.Incomplete:
		return nil, fmt.Errorf("revision %d is a removal, and has no objects to return to", goal.Revision)
	}
	return target, nil
}

// earlierRevision returns the last revision that succeeded, can be read, and differs from the latest.
func earlierRevision(rec *record.Record) (*record.Revision, error) {
	latest := rec.Latest()
	var unreadable *record.Revision
	for target := rec.LastGood(latest.Number); target != nil; target = rec.LastGood(target.Number) {
		switch {
		case latest.State == plan.Succeeded && target.Digest == latest.Digest:
			// The latest revision was a repair or a rollback, and has the same bundle as this one.
		case target.Damage != "":
			unreadable = cmp.Or(unreadable, target)
		default:
			return target, nil
		}
	}
	if unreadable != nil {
		return unreadable, nil // Reading it gives the error that names its damage.
	}
	return nil, errors.New("no earlier revision that succeeded differs from this one")
}

// originals reads the objects that were adopted after a revision, as they were before.
func (r *Release) originals(ctx context.Context, rec *record.Record, after int) (
	_ map[bundle.Ref]*unstructured.Unstructured, lost map[bundle.Ref]bool, _ error,
) {
	return r.storedObjects(ctx, rec, func(e record.Entry) record.Content {
		if e.Since > after {
			return e.Original
		}
		return record.Content{}
	})
}
