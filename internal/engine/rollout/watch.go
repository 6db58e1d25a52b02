package rollout

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/served"
	"dunnage.dev/dunnage/internal/object/meta"
)

// pollWithoutWatch is the pause between the reads of an object that cannot be watched.
const pollWithoutWatch = 500 * time.Millisecond

// watchTarget is one object to watch, within a selection whose watch many steps share.
type watchTarget struct {
	kube.Selection
	name string
	// wasSelected is set when the object is known to have been in the selection since before the walk.
	// If the watch then lacks it, it has gone. Otherwise the watch may be behind, and only a read can tell.
	wasSelected bool
}

func (st *step) watchTargetOf(item *tracked) watchTarget {
	selection := kube.Selection{Resource: item.Resource(), Namespace: item.Ref.Namespace, Labels: meta.Selector(st.Release, item.Ref)}
	return watchTarget{Selection: selection, name: item.Ref.Name}
}

// watchRounds gives the times for which a wait relies on its watch, before it reads for itself.
func (st *step) watchRounds() kube.Backoff {
	longest := st.grace() / 2
	return kube.Backoff{First: min(2*time.Second, longest), Max: longest}
}

// watchUntil calls done with an object, or nil if there is none, at each change until it returns true or an error.
// Now and then it reads the object too, which serves a user who may not watch, and a kind whose watch fails.
func (st *step) watchUntil(ctx context.Context, target watchTarget, done func(*unstructured.Unstructured) (bool, error)) error {
	st.freeSlot()
	readAndCheck := func() (bool, error) {
		live, err := st.readWatched(ctx, target)
		switch {
		case kube.Transient(err), kube.WebhookDown(err), kube.NotServed(err):
			st.reportWaiting("it cannot be read: "+err.Error(), "unreadable")
			return false, nil
		case err != nil:
			return false, err
		}
		return done(live)
	}
	var finished bool
	var err error
	onChange := func(live *unstructured.Unstructured) (bool, error) {
		if live == nil && !target.wasSelected {
			finished, err = readAndCheck()
		} else {
			finished, err = done(live)
		}
		return finished, err
	}
	for round := 0; ; round++ {
		roundCtx, cancel := context.WithTimeout(ctx, st.watchRounds().Delay(round))
		watchErr := st.watcher.Until(roundCtx, target.Selection, target.Namespace, target.name, onChange)
		watchRefused := watchErr != nil && roundCtx.Err() == nil
		cancel()
		if !finished && err == nil && ctx.Err() == nil {
			finished, err = readAndCheck()
		}
		if finished || err != nil {
			return err
		}
		var pause time.Duration
		if watchRefused {
			pause = pollWithoutWatch
		}
		if err := kube.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// readWatched returns an object in the form that its watch gives, which for a CRD is the outline. It returns nil if there is none.
func (st *step) readWatched(ctx context.Context, target watchTarget) (*unstructured.Unstructured, error) {
	if target.Resource != meta.CRDs() {
		return served.Get(ctx, st.cluster, target.Resource, target.Namespace, target.name)
	}
	crd, err := st.cluster.CRD(ctx, target.name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return kube.Outline(crd), nil
}

// watchAllUntil calls done with the selected objects at each change until it returns true or an error.
// Now and then it lists them too, since a watch may fall silent.
func (st *step) watchAllUntil(ctx context.Context, selection kube.Selection, done func([]*unstructured.Unstructured) (bool, error)) error {
	for round := 0; ; round++ {
		roundCtx, cancel := context.WithTimeout(ctx, st.watchRounds().Delay(round))
		err := st.watcher.UntilAll(roundCtx, selection, done)
		roundOver := roundCtx.Err() != nil && ctx.Err() == nil
		cancel()
		if err == nil || !roundOver {
			return err
		}
		var objects []*unstructured.Unstructured
		err = st.cluster.List(ctx, selection, func(object *unstructured.Unstructured) error {
			objects = append(objects, object)
			return nil
		})
		if err != nil {
			continue // The watch may still work, and reports a refusal itself.
		}
		if finished, err := done(objects); finished || err != nil {
			return err
		}
	}
}
