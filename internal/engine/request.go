package engine

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/record"
	"dunnage.dev/dunnage/internal/work"
	"dunnage.dev/dunnage/plan"
)

func checkNamespace(name string) error {
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		return fmt.Errorf("%q is not a valid namespace: use at most 63 lower-case letters, digits and '-', with a letter or digit at each end", name)
	}
	return nil
}

// request finds the bundles that a goal stands for.
func (r *Release) request(ctx context.Context, goal Goal, rec *record.Record) (request work.Request, err error) {
	request = work.Request{Policy: goal.Policy, Release: r.name, Operation: goal.Operation, Bundle: goal.Bundle, Record: rec, Undoing: goal.undoing}
	request.Controller, _ = ctx.Value(controllerKey{}).(*corev1.ObjectReference)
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
			request.BackTo = target.Number
		}
		if request.Bundle, err = r.bundleOf(ctx, target); err != nil {
			return request, err
		}
		if request.Found, err = r.forms(ctx, rec, func(e record.Entry) record.Content { return e.Found }); err != nil {
			return request, err
		}
	}
	if rec != nil && goal.Operation != plan.OpForget {
		after := request.BackTo
		if good := rec.LastGood(rec.Next()); good != nil && goal.Operation != plan.OpRollback {
			after = good.Number // An adoption that has not succeeded has not made the objects the release's to delete.
		}
		if request.Originals, err = r.originals(ctx, rec, after); err != nil {
			return request, err
		}
	}
	if applies := goal.Operation == plan.OpUpgrade || goal.Operation == plan.OpRollback; applies && rec != nil && goal.undoing == 0 && rec.Latest().State != plan.Succeeded {
		if request.LastGood, err = r.bundleOf(ctx, rec.LastGood(rec.Next())); err != nil {
			return request, err
		}
	}
	if rec != nil && (goal.Operation == plan.OpDelete || goal.Scoped()) {
		request.Previous, err = r.bundleOf(ctx, rec.LastStored())
	}
	return request, err
}

// rollbackTarget returns nil for the way back from a first install that has not succeeded.
func rollbackTarget(goal Goal, rec *record.Record) (*record.Revision, error) {
	switch {
	case rec == nil:
		return nil, ErrNotFound
	case goal.undoing != 0, goal.Revision == 0 && rec.LastGood(rec.Next()) == nil:
		return rec.LastGood(rec.Next()), nil
	case goal.Revision == 0:
		// The latest may be a repair or a way back, with the very bundle of the one before it.
		latest := rec.Latest()
		if target := rec.Find(latest.BackTo); target != nil && (latest.State == plan.Pending || latest.State == plan.Interrupted) {
			return target, nil // A rollback that was cut off is finished, not undone.
		}
		target := rec.LastGood(latest.Number)
		for target != nil && latest.State == plan.Succeeded && target.Digest == latest.Digest {
			target = rec.LastGood(target.Number)
		}
		if target == nil {
			return nil, errors.New("no earlier revision that succeeded differs from this one")
		}
		return target, nil
	}
	target := rec.Find(goal.Revision)
	switch {
	case target == nil:
		return nil, fmt.Errorf("the history has no revision %d", goal.Revision)
	case target.Manifest == "":
		return nil, fmt.Errorf("revision %d is a removal, and has no objects to return to", goal.Revision)
	}
	return target, nil
}

// bundleOf reads a revision's bundle. That of no revision is empty.
func (r *Release) bundleOf(ctx context.Context, revision *record.Revision) (*bundle.Bundle, error) {
	if revision == nil {
		return &bundle.Bundle{}, nil
	}
	manifest, err := r.store.Manifest(ctx, revision.Manifest)
	if err != nil {
		return nil, err
	}
	contents := make([]record.Content, len(manifest.Objects))
	for i, item := range manifest.Objects {
		contents[i], r.stored[item.Content.Digest] = item.Content, item.Content
	}
	objects, err := r.store.Objects(ctx, contents)
	if err != nil {
		return nil, err
	}
	b := &bundle.Bundle{Sources: revision.Sources, RuntimeKinds: manifest.RuntimeKinds, RequiredKinds: manifest.RequiredKinds, Notes: manifest.Notes, Memo: manifest.Memo}
	for i, object := range objects {
		b.Objects = append(b.Objects, bundle.Object{Unstructured: object, Origin: manifest.Objects[i].Origin})
	}
	return b, nil
}

// originals reads the objects that were adopted after a revision, as they were before.
func (r *Release) originals(ctx context.Context, rec *record.Record, after int) (map[bundle.Ref]*unstructured.Unstructured, error) {
	return r.forms(ctx, rec, func(e record.Entry) record.Content {
		if e.Since > after {
			return e.Original
		}
		return record.Content{}
	})
}

// forms reads one stored form of each object that has it.
func (r *Release) forms(ctx context.Context, rec *record.Record, form func(record.Entry) record.Content) (map[bundle.Ref]*unstructured.Unstructured, error) {
	var refs []bundle.Ref
	var contents []record.Content
	for _, entry := range rec.Inventory {
		if content := form(entry); content.Digest != "" {
			refs, contents = append(refs, entry.Ref), append(contents, content)
		}
	}
	objects, err := r.store.Objects(ctx, contents)
	byRef := map[bundle.Ref]*unstructured.Unstructured{}
	for i, object := range objects {
		byRef[refs[i]] = object
	}
	return byRef, err
}

// Previous returns what the release last applied, or nil if it does not exist.
func (r *Release) Previous(ctx context.Context) (*bundle.Previous, error) {
	rec, err := r.store.Load(ctx)
	if err != nil || rec == nil {
		return nil, err
	}
	previous := &bundle.Previous{}
	if rec.Installed() {
		previous.Revision = rec.Latest().Number
	}
	previous.Bundle, err = r.bundleOf(ctx, rec.LastStored())
	return previous, err
}
