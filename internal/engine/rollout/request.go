package rollout

import (
	"context"
	"errors"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
)

const (
	// requestLimit is a little over the server's own.
	requestLimit = 70 * time.Second
	// serverLag is how long one of several API servers may take to learn of what another has stored.
	serverLag = 10 * time.Second
)

func writing() kube.Write { return kube.Write{Manager: meta.Manager} }

// write makes a request that changes the cluster, and lets it finish even if
// the walk stops. It tries again for as long as the cause may pass. The item,
// if there is one, is marked as touched.
func (st *step) write(ctx context.Context, item *tracked, request func(context.Context) error) error {
	return st.persist(ctx, item, func() error {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		whole, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestLimit)
		defer cancel()
		err := request(whole)
		if !kube.Rejected(err) {
			st.touch(item)
		}
		return err
	})
}

func (w *walk) touch(item *tracked) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outcome.Wrote = true
	if item != nil {
		item.Result.Touched = true
	}
}

// persist calls try until it gives anything but an error that may pass.
func (st *step) persist(ctx context.Context, item *tracked, try func() error) error {
	start := time.Now()
	for delay := 50 * time.Millisecond; ; delay = min(2*delay, 2*time.Second) {
		err := try()
		if err != nil && item != nil && meta.IsSecret(item.Ref) {
			forms := []*unstructured.Unstructured{item.Live}
			if item.Desired != nil {
				forms = append(forms, item.Desired.Unstructured)
			}
			err = redact.About(forms...).Unless(st.ShowSecrets).Error(err)
		}
		lagging := item != nil && time.Since(start) < serverLag && st.mayLag(item, err)
		if !lagging && !kube.Transient(err) && !kube.WebhookDown(err) || errors.As(err, new(failure)) {
			return err
		}
		st.release() // What it waits for may be among the steps that have yet to start.
		st.waiting("trying again after: "+err.Error(), "retry")
		if err := kube.Sleep(ctx, delay); err != nil {
			return err
		}
	}
}

// mayLag reports whether a write may have failed only because the server has yet to
// take up what this run wrote before it: a CRD, a namespace, its default ServiceAccount.
func (st *step) mayLag(item *tracked, err error) bool {
	if err == nil || item.Desired == nil || kube.Denied(err) {
		return false
	}
	provider := st.providerOf(item)
	newSchema := provider != nil && provider.Action.Writes()
	return apierrors.IsNotFound(err) || newSchema && (kube.BreaksSchema(err) || apierrors.IsInvalid(err)) ||
		apierrors.IsForbidden(err) && strings.Contains(err.Error(), "not found")
}

// get reads an item as it is now, or returns nil if there is none.
func (st *step) get(ctx context.Context, item *tracked) (object *unstructured.Unstructured, err error) {
	err = st.persist(ctx, nil, func() error {
		object, err = st.c.Get(ctx, item.Resource(), item.Ref.Namespace, item.Ref.Name)
		return err
	})
	return object, err
}

// onConflict calls try, which reads and then writes, until nobody else writes in between.
func onConflict(ctx context.Context, try func() error) error {
	for delay := 10 * time.Millisecond; ; delay = min(2*delay, time.Second) {
		if err := try(); !apierrors.IsConflict(err) {
			return err
		}
		if err := kube.Sleep(ctx, delay); err != nil {
			return err
		}
	}
}

// target is one object to watch.
type target struct {
	kube.Selection
	name string
	// listed is set when the selection is known to have held the object since
	// before the walk, so that its absence there needs no second look.
	listed bool
}

func (st *step) targetOf(item *tracked) target {
	return target{Selection: kube.Selection{Resource: item.Resource(), Namespace: item.Ref.Namespace, Labels: meta.Selector(st.Release, item.Ref)}, name: item.Ref.Name}
}

// until calls done with an object, or nil if there is none, at each change until
// it returns true. Now and then it reads the object too, which serves a user who
// may not watch, and a kind whose watch fails.
func (st *step) until(ctx context.Context, t target, done func(*unstructured.Unstructured) (bool, error)) error {
	st.release()
	read := func() (bool, error) {
		select {
		case st.reads <- struct{}{}:
		case <-ctx.Done():
			return false, context.Cause(ctx)
		}
		object, err := st.c.Get(ctx, t.Resource, t.Namespace, t.name)
		if <-st.reads; kube.Transient(err) || kube.WebhookDown(err) {
			st.waiting("it cannot be read: "+err.Error(), "unreadable")
			return false, nil
		} else if err != nil {
			return false, err
		}
		return done(object)
	}
	for limit := 2 * time.Second; ; limit = min(2*limit, st.patience()/2) {
		var finished bool
		var verdict error
		round, cancel := context.WithTimeout(ctx, limit)
		refusal := st.watcher.Until(round, t.Selection, t.Namespace, t.name, func(object *unstructured.Unstructured) (bool, error) {
			if object == nil && !t.listed {
				finished, verdict = read()
			} else {
				finished, verdict = done(object)
			}
			return finished, verdict
		})
		unwatchable := refusal != nil && round.Err() == nil
		if cancel(); !finished && verdict == nil && ctx.Err() == nil {
			finished, verdict = read()
		}
		if finished || verdict != nil {
			return verdict
		}
		var pause time.Duration
		if unwatchable {
			pause = 500 * time.Millisecond
		}
		if err := kube.Sleep(ctx, pause); err != nil || ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

// untilAll calls done with the selected objects at each change until it returns true.
// Now and then it lists them too, since a watch may fall silent.
func (st *step) untilAll(ctx context.Context, s kube.Selection, done func([]*unstructured.Unstructured) (bool, error)) error {
	for limit := 2 * time.Second; ; limit = min(2*limit, st.patience()/2) {
		round, cancel := context.WithTimeout(ctx, limit)
		err := st.watcher.UntilAll(round, s, done)
		expired := round.Err() != nil && ctx.Err() == nil
		if cancel(); err == nil || !expired {
			return err
		}
		var objects []*unstructured.Unstructured
		if st.c.List(ctx, s, func(object *unstructured.Unstructured) error { objects = append(objects, object); return nil }) != nil {
			continue
		}
		if finished, err := done(objects); finished || err != nil {
			return err
		}
	}
}
