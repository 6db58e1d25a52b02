package kube

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// The server reports the conditions below as plain internal errors, so
// only their text tells them apart.

// WebhookDown reports whether an admission or conversion webhook could not be
// called. A webhook's denial is not that.
func WebhookDown(err error) bool {
	return mentions(err, "failed calling webhook", "conversion webhook for")
}

// hungUp reports whether a webhook closed the connection, as its old Pod does just after a rollout.
func hungUp(err error) bool {
	return WebhookDown(err) && mentions(err, "EOF", "broken pipe", "connection reset", "connection lost", "GOAWAY", "closed idle connection")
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
	return Denied(err) || TooLarge(err) ||
		slices.Contains([]int32{http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity}, status.ErrStatus.Code)
}

// TooLarge reports whether an object is more than the API server or its etcd takes.
// Only the first has a status code for it, and no dry run gets as far as the second.
func TooLarge(err error) bool {
	return apierrors.IsRequestEntityTooLargeError(err) || mentions(err, "etcdserver: request is too large", "trying to send message larger than max")
}

// StaleOwners reports whether a server-side apply failed because the object's
// managedFields name a version that the server does not know.
func StaleOwners(err error) bool { return mentions(err, "to an invalid group/version") }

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
	if err == nil || errors.Is(err, context.Canceled) || WebhookDown(err) || BreaksSchema(err) || Denied(err) || TooLarge(err) {
		return false
	}
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		code := status.Status().Code
		// A quota forbids all of a kind until its controller has counted them, which for a new CRD takes a while.
		return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError || mentions(err, "status unknown for quota")
	}
	var network net.Error
	var lookup *net.DNSError
	return errors.As(err, &network) && network.Timeout() || errors.As(err, &lookup) && lookup.IsTemporary ||
		errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNABORTED) || errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH) ||
		utilnet.IsConnectionReset(err) || utilnet.IsConnectionRefused(err) ||
		utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err) || mentions(err, "unexpected EOF", "stream error: stream ID")
}

// Rejected reports whether a write that failed is known not to have happened.
func Rejected(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && (status.Status().Code < http.StatusInternalServerError || WebhookDown(err) || BreaksSchema(err) || TooLarge(err))
}
