package reconciler

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "dunnage.dev/dunnage/api/v1"
)

const (
	showTime = 15 * time.Second
	// maxNote is in characters of up to four bytes. The server takes an event's note of up to 1 KiB.
	maxNote = 250
	// maxMessage bounds the message of a state, in characters.
	maxMessage = 2000
)

// show writes a state to the object, with an event, unless the object shows it already.
func (p *pass) show(ctx context.Context, s State) error {
	ctx, cancel := context.WithTimeout(ctx, showTime)
	defer cancel()
	s.Findings = p.secrets.Findings(s.Findings)
	if s.Message, s.Failure = fmt.Sprintf("%.*s", maxMessage, p.secrets.Text(s.Message)), p.Failure; p.read {
		s.Record = &Record{Revision: p.rec.Next() - 1, Installed: p.rec.Installed()}
	}
	s.Outside = p.Outside
	if s.Reason != p.last.Reason && p.life.Err() == nil {
		p.metrics.stands(p.key, s.Reason)
	}
	p.last = s
	shown := copyOf(p.object)
	if p.Show(shown, s); equality.Semantic.DeepEqual(shown, p.object) {
		return nil
	}
	if !maps.Equal(shown.GetAnnotations(), p.object.GetAnnotations()) {
		annotated := copyOf(p.object)
		annotated.SetAnnotations(shown.GetAnnotations())
		if err := p.mgr.GetClient().Patch(ctx, annotated, client.MergeFrom(p.object)); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	// The answer may have a newer spec, which is not this pass's to speak of.
	answer := copyOf(shown)
	if err := p.mgr.GetClient().Status().Patch(ctx, answer, client.MergeFrom(p.object)); err != nil {
		return client.IgnoreNotFound(err)
	}
	if versionOf(answer) == versionOf(shown) {
		shown = answer
	}
	p.object = shown
	if s.Reason != v1.ReasonProgressing && s.Reason != v1.ReasonDeleting {
		p.announce(ctx, s.Reason, s.Message)
	}
	return nil
}

func (p *pass) announce(ctx context.Context, reason, message string) {
	kind := corev1.EventTypeWarning
	switch reason {
	case v1.ReasonSucceeded, v1.ReasonSuspended, v1.ReasonDependencyNotReady:
		kind = corev1.EventTypeNormal
	}
	p.events.Eventf(p.object, nil, kind, reason, "Reconcile", "%.*s", maxNote, message)
	log.FromContext(ctx).Info(reason, "message", message)
}

func copyOf(object client.Object) client.Object { return object.DeepCopyObject().(client.Object) }

func hasFinalizer(object client.Object) bool {
	return controllerutil.ContainsFinalizer(object, v1.Finalizer)
}

// setFinalizer fails if the object has changed since it was read.
func (p *pass) setFinalizer(ctx context.Context, present bool) error {
	changed, change := copyOf(p.object), controllerutil.RemoveFinalizer
	if present {
		change = controllerutil.AddFinalizer
	}
	if !change(changed, v1.Finalizer) {
		return nil
	}
	if err := p.mgr.GetClient().Patch(ctx, changed, client.MergeFromWithOptions(p.object, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	p.object = changed
	return nil
}
