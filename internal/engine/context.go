package engine

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"dunnage.dev/dunnage/internal/object/redact"
)

// The controller runs releases through the public Client, like any other program. It needs three settings that no other
// caller does, and as options of the Client they would become public API. So they travel in the context, and only this file reads them.
type (
	controllerKey  struct{}
	terminatingKey struct{}
	secretsKey     struct{}
)

// OnBehalfOf marks the runs of a context as a controller's, for one of its objects. The record then names
// that object, and all other runs are refused while the object exists and is not suspended.
func OnBehalfOf(ctx context.Context, object *corev1.ObjectReference) context.Context {
	return context.WithValue(ctx, controllerKey{}, object)
}

func controllerFrom(ctx context.Context) *corev1.ObjectReference {
	object, _ := ctx.Value(controllerKey{}).(*corev1.ObjectReference)
	return object
}

// WithTerminatingNamespace marks a delete or a forget as that of a release whose namespace is being deleted.
// Such a run finds the objects by their labels, reads and writes no record, and backs up to backup.FallbackNamespace.
// Its plan, order and gate are those of any other run.
func WithTerminatingNamespace(ctx context.Context, terminating TerminatingNamespace) context.Context {
	return context.WithValue(ctx, terminatingKey{}, terminating)
}

func terminatingFrom(ctx context.Context) (TerminatingNamespace, bool) {
	terminating, ok := ctx.Value(terminatingKey{}).(TerminatingNamespace)
	return terminating, ok
}

func inTerminatingNamespace(ctx context.Context) bool {
	_, ok := terminatingFrom(ctx)
	return ok
}

// WithSecrets has the runs of a context redact secrets that no object marks as such, for example a chart's values that came from a Secret.
// Each run calls secrets once.
func WithSecrets(ctx context.Context, secrets func() *redact.Redactor) context.Context {
	return context.WithValue(ctx, secretsKey{}, secrets)
}

// secretsFrom returns nil if the context has no secrets to redact.
func secretsFrom(ctx context.Context) *redact.Redactor {
	if secrets, ok := ctx.Value(secretsKey{}).(func() *redact.Redactor); ok {
		return secrets()
	}
	return nil
}
