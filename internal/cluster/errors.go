package cluster

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
)

// The server reports the three conditions below as plain internal errors, so
// only their text tells them apart.

// WebhookDown reports whether an admission or conversion webhook could not be
// called. A webhook's denial is not that.
func WebhookDown(err error) bool {
	return mentions(err, "failed calling webhook", "conversion webhook for")
}

// BreaksSchema reports whether a server-side apply was refused for a field that
// the schema lacks or gives another type.
func BreaksSchema(err error) bool {
	return mentions(err, "failed to create typed patch object")
}

// Unauthorised reports whether the caller lacks the right, as opposed to an
// admission check forbidding the object.
func Unauthorised(err error) bool {
	return apierrors.IsForbidden(err) && mentions(err, " is forbidden: User ") && mentions(err, " cannot ")
}

// Unserved reports whether a request found no such resource or version, as opposed to no such object.
func Unserved(err error) bool {
	return apierrors.IsNotFound(err) && mentions(err, "the server could not find the requested resource")
}

// Deleted reports whether a 404 is for an object of this very resource, and not for
// its namespace or its version. Taking those for a deletion would leave an object
// out of a backup, or behind in a version that is then trimmed.
func Deleted(err error, resource schema.GroupVersionResource) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) || Unserved(err) {
		return false
	}
	details := status.ErrStatus.Details
	return details != nil && details.Kind == resource.Resource && details.Group == resource.Group
}

// Denied reports whether an admission webhook or policy refused the request.
func Denied(err error) bool { return mentions(err, "denied the request", "denied request") }

// Inadmissible reports whether this one object was Denied, or refused by the server's own admission or validation.
func Inadmissible(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || Unauthorised(err) || WebhookDown(err) {
		return false
	}
	return Denied(err) ||
		slices.Contains([]int32{http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity, http.StatusRequestEntityTooLarge}, status.ErrStatus.Code)
}

func mentions(err error, phrases ...string) bool {
	if err == nil {
		return false
	}
	for _, phrase := range phrases {
		if strings.Contains(err.Error(), phrase) {
			return true
		}
	}
	return false
}

// Transient reports whether the same request may well succeed in a moment.
func Transient(err error) bool {
	if err == nil || errors.Is(err, context.Canceled) || WebhookDown(err) || BreaksSchema(err) || Denied(err) {
		return false
	}
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		code := status.Status().Code
		return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
	}
	var network net.Error
	return errors.As(err, &network) && network.Timeout() ||
		utilnet.IsConnectionReset(err) || utilnet.IsConnectionRefused(err) ||
		utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err) || mentions(err, "unexpected EOF", "stream error: stream ID")
}

// Rejected reports whether a write that failed is known not to have happened.
func Rejected(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && (status.Status().Code < http.StatusInternalServerError || WebhookDown(err) || BreaksSchema(err))
}

// Retry calls request until it gives anything but a transient error, for about
// six seconds at most.
func Retry(ctx context.Context, request func() error) error {
	backoff := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 7}
	for {
		err := request()
		if !Transient(err) || backoff.Steps == 0 || Sleep(ctx, backoff.Step()) != nil {
			return err
		}
	}
}

// Fetch is Retry for a request that returns a value.
func Fetch[T any](ctx context.Context, request func() (T, error)) (result T, err error) {
	err = Retry(ctx, func() error {
		result, err = request()
		return err
	})
	return result, err
}

// Sleep waits for the duration, or returns the cause of the context's end.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
