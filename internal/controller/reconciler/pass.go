package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/controller/turns"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
)

const (
	defaultInterval = 10 * time.Minute
	// A trouble that may pass, and costs no write to meet again, is tried after a pause that grows between these.
	minRetry, maxRetry = time.Second, 5 * time.Minute
)

// pass is one look at a release, and what follows from it.
type pass struct {
	*worker
	causes cause
	object client.Object
	ref    *corev1.ObjectReference
	Subject
	access
	lane *turns.Places
	// leave gives up the place in the lane.
	leave func()
	// room is the memory that is set aside for the bundle.
	room *turns.Room

	// rec is nil if the release has none. It means nothing until read is set.
	rec   *record.Record
	read  bool
	store *store.Store
	// ran is set once a run of the bundle that the object asks for has got past its plan.
	ran bool
}

// verdict is how a pass ends.
type verdict struct {
	State
	// next is when the sources are read again; zero for never.
	next time.Time
	// passing is set for a trouble that may go away unseen, and is tried again before that.
	passing bool
	// held is set when the subject's Hold was the reason.
	held bool
}

func (p *pass) do(ctx context.Context) {
	defer func() {
		if r := recover(); r != nil { // The libraries that read a tenant's source must not take down the others' releases.
			log.FromContext(ctx).Error(fmt.Errorf("%v", r), "panic", "stack", string(debug.Stack()))
			p.conclude(ctx, p.trouble(v1.ReasonError, fmt.Errorf("internal error: %v", r)))
		}
	}()
	if err := p.readObject(ctx); err != nil {
		p.retryAfter(ctx, err)
		return
	}
	if p.object == nil {
		p.stopWatching()
		p.due = time.Time{}
		return
	}
	ctx = engine.Hiding(ctx, func() *redact.Redactor { return p.secrets })
	if v, done := p.decide(engine.OnBehalfOf(ctx, p.ref)); done {
		p.conclude(ctx, v)
	}
}

// readObject goes past the cache, which may lack the status that the last pass wrote. It leaves no object if there is nothing to do.
func (p *pass) readObject(ctx context.Context) error {
	object := p.served.object()
	if err := p.mgr.GetAPIReader().Get(ctx, p.key.NamespacedName, object); err != nil {
		return client.IgnoreNotFound(err)
	}
	if object.GetUID() != p.uid || object.GetDeletionTimestamp() != nil && !hasFinalizer(object) {
		return nil
	}
	if !p.serves(object) {
		return errors.New("it has moved to another controller") // It may move back before the cache has seen that.
	}
	p.object, p.Subject = object, p.Describe(object)
	p.ref = &corev1.ObjectReference{
		APIVersion: p.gvk.GroupVersion().String(), Kind: p.gvk.Kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: p.uid,
	}
	p.worker.mu.Lock()
	changed := p.working != versionOf(object)
	p.working = versionOf(object)
	p.worker.mu.Unlock()
	if changed {
		p.stopWatching() // They may be another account's.
		p.objects.Forget()
		p.memory, p.causes = memory{}, p.causes|timeIsUp
	}
	return nil
}

// decide reports false if there is nothing to show: the pass was interrupted, or the object has gone.
func (p *pass) decide(ctx context.Context) (v verdict, done bool) {
	deleted := p.object.GetDeletionTimestamp() != nil
	if p.Suspended && !deleted {
		return verdict{State: State{Reason: v1.ReasonSuspended, Message: "nothing is changed or repaired while the release is suspended"}}, true
	}
	p.lane = p.routine
	if p.causes != timeIsUp || deleted || !hasFinalizer(p.object) && p.last.Reason == "" {
		p.lane = p.urgent
	}
	if p.reserve(ctx) != nil {
		return v, false
	}
	defer p.room.Close()
	err := p.enter(ctx)
	defer func() { p.leave() }()
	if err != nil {
		return v, false
	}
	if p.access, err = p.identities.of(p.Subject); err != nil {
		return p.trouble(v1.ReasonError, err), true
	}
	p.store = store.New(p.cluster, p.Release)
	p.recallSecrets(ctx)
	if deleted {
		return p.remove(ctx)
	}
	// Before the finalizer, which would otherwise hold an object whose account never had a right.
	if err := p.readRecord(ctx); err != nil {
		return p.trouble(v1.ReasonError, err), ctx.Err() == nil
	}
	if err := p.setFinalizer(ctx, true); err != nil {
		p.retryAfter(ctx, err)
		return v, false
	}
	v = p.keep(ctx)
	// The successor must learn of a run that has just gone back, or it would not back off.
	return v, ctx.Err() == nil || p.ran && v.Reason == v1.ReasonWentBack
}

// readRecord goes on with the outline of a damaged record, which the next run repairs.
func (p *pass) readRecord(ctx context.Context) (err error) {
	p.rec, err = p.store.Load(ctx)
	if blob.Damaged(err) {
		err = nil
	}
	p.read = err == nil
	p.noteRecorded()
	return err
}

// ours reports whether the record was written for this very object.
func (p *pass) ours() bool {
	return p.rec != nil && p.rec.Controller != nil && p.rec.Controller.UID == p.uid
}

func (p *pass) atInterval() time.Time {
	return time.Now().Add(wait.Jitter(cmp.Or(p.Interval, defaultInterval), 0.1))
}

func (p *pass) trouble(reason string, err error) verdict {
	return verdict{State: State{Reason: reason, Message: err.Error()}, next: p.atInterval(), passing: true}
}

func (p *pass) conclude(ctx context.Context, v verdict) {
	p.due, p.held = v.next, v.held
	switch err := p.show(context.WithoutCancel(ctx), v.State); {
	case err != nil:
		p.retryAfter(ctx, err)
	case v.passing:
		p.retrySoon()
	default:
		p.retries = 0
	}
}

// retryAfter is for an error in the controller's own requests, which is for its log and not for a tenant.
func (p *pass) retryAfter(ctx context.Context, err error) {
	if ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "will try again")
	}
	p.retrySoon()
}

func (p *pass) retrySoon() {
	soon := time.Now().Add(wait.Jitter(min(minRetry<<min(p.retries, 10), maxRetry), 0.2))
	if p.retries++; p.due.IsZero() || p.due.After(soon) || p.due.Before(time.Now()) {
		p.due = soon
	}
}
