package kube

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// The API server reports many conditions with one status code, so only their text tells them apart.
// This file is the only place that reads that text. Every predicate is false for a nil error.

// WebhookDown reports whether an admission or conversion webhook could not be called, as opposed to denying the request.
func WebhookDown(err error) bool {
	return mentions(err, "failed calling webhook", "conversion webhook for")
}

// AdmissionWebhookDown is WebhookDown for an admission webhook alone.
func AdmissionWebhookDown(err error) bool { return mentions(err, "failed calling webhook") }

// webhookHungUp reports whether a webhook closed the connection, as its old Pod does just after a rollout.
func webhookHungUp(err error) bool {
	return WebhookDown(err) && mentions(err, "EOF", "broken pipe", "connection reset", "connection lost", "GOAWAY", "closed idle connection")
}

// NamesWebhook reports whether an error is about the admission webhook of this name, which is down or has denied the request.
func NamesWebhook(err error, name string) bool { return mentions(err, `"`+name+`"`) }

// DryRunUnsupported reports whether a dry run was refused because a webhook that it would call has side effects.
func DryRunUnsupported(err error) bool { return mentions(err, "does not support dry run") }

// Denied reports whether an admission webhook or policy refused the request.
func Denied(err error) bool { return mentions(err, "denied the request", "denied request") }

// DeniedByWebhook reports whether the admission webhook of this name has denied a request.
func DeniedByWebhook(err error, name string) bool {
	return mentions(err, `admission webhook "`+name+`" denied the request`)
}

// DeniedByPolicy reports whether the validating admission policy of this name has denied a request.
func DeniedByPolicy(err error, name string) bool {
	return Denied(err) && mentions(err, "ValidatingAdmissionPolicy '"+name+"'")
}

// CauseMissingPermission marks a 403 Forbidden from the authorizer whose text a client has replaced with its own.
const CauseMissingPermission metav1.CauseType = "dunnage.dev/MissingPermission"

// ForbiddenByRBAC reports whether a 403 Forbidden means that the user lacks a permission, and not that admission forbids the object.
func ForbiddenByRBAC(err error) bool {
	byAuthorizer := mentions(err, "forbidden: User ") && mentions(err, " cannot ")
	lacksPermission := byAuthorizer || apierrors.HasStatusCause(err, CauseMissingPermission)
	return apierrors.IsForbidden(err) && lacksPermission
}

// MissingPrerequisite reports whether admission forbids an object because another does not exist, such as a Pod's ServiceAccount.
func MissingPrerequisite(err error) bool {
	return apierrors.IsForbidden(err) && mentions(err, "not found")
}

// AlreadyAllocated reports whether a Service was refused because its cluster IP or node port is in use.
func AlreadyAllocated(err error) bool { return mentions(err, "already allocated") }

// ExceedsQuota reports whether a ResourceQuota has no room for an object.
func ExceedsQuota(err error) bool {
	return apierrors.IsForbidden(err) && mentions(err, "exceeded quota: ")
}

// BreaksLimitRange reports whether a LimitRange has refused a Pod or a PVC. The server does not say which LimitRange:
// "maximum storage usage per PersistentVolumeClaim is 1Gi, but request is 10Gi".
func BreaksLimitRange(err error) bool {
	return apierrors.IsForbidden(err) && !Denied(err) && mentions(err, " usage per ", " max limit to request ratio per ")
}

// NamesStorageLimit reports whether a LimitRange has refused a PVC for being above or below this quantity.
func NamesStorageLimit(err error, quantity string) bool {
	limit := " storage usage per PersistentVolumeClaim is " + quantity
	return mentions(err, limit+",", limit+".")
}

// Inadmissible reports whether this one object was Denied, or was refused by the server's own admission or validation.
func Inadmissible(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || ForbiddenByRBAC(err) || WebhookDown(err) {
		return false
	}
	refusals := []int32{http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity}
	return Denied(err) || TooLarge(err) || slices.Contains(refusals, status.ErrStatus.Code)
}

// TooLarge reports whether an object is larger than the API server or its etcd accepts.
// Only the API server's limit has a status code, and a dry run does not reach etcd.
func TooLarge(err error) bool {
	return apierrors.IsRequestEntityTooLargeError(err) ||
		mentions(err, "etcdserver: request is too large", "trying to send message larger than max")
}

// BreaksSchema reports whether a server-side apply was refused for a field that the schema lacks, or gives another type.
func BreaksSchema(err error) bool { return mentions(err, "failed to create typed patch object") }

// StaleManagedFields reports whether a server-side apply failed because the object's managedFields name a version that no longer exists.
func StaleManagedFields(err error) bool { return mentions(err, "to an invalid group/version") }

// Unmergeable reports whether a server-side apply failed before the server looked for conflicts: the applied or the live
// object does not fit the schema, or cannot be converted to a version that its managedFields name.
func Unmergeable(err error) bool {
	return BreaksSchema(err) || mentions(err, "invalid group/version", "failed to create typed live object", "failed to convert")
}

// ConflictsWith reports whether a server-side apply conflicts with a field manager.
// The manager is spelled as the server prints it, such as `"kubectl-edit" using apps/v1`.
func ConflictsWith(err error, manager string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsConflict(err) || status.ErrStatus.Details == nil {
		return false
	}
	message := "conflict with " + manager
	return slices.ContainsFunc(status.ErrStatus.Details.Causes, func(cause metav1.StatusCause) bool {
		return cause.Message == message || strings.HasPrefix(cause.Message, message+" at ")
	})
}

// notServedError replaces the server's 404, and does not wrap it, so that no apierrors.IsNotFound takes it for a missing object.
type notServedError struct{ resource schema.GroupVersionResource }

func (e notServedError) Error() string {
	return fmt.Sprintf("the server does not serve %s in version %s", e.resource.GroupResource(), e.resource.Version)
}

// NotServed reports whether the server has no such resource or version, as opposed to no such object.
func NotServed(err error) bool {
	if errors.As(err, new(notServedError)) {
		return true
	}
	return apierrors.IsNotFound(err) && mentions(err, "the server could not find the requested resource")
}

// IgnoreNotServed returns nil if the error is NotServed. It is for a caller to which a kind that is not served has no objects.
func IgnoreNotServed(err error) error {
	if NotServed(err) {
		return nil
	}
	return err
}

// Deleted reports whether a 404 is for an object of this very resource, and not for its namespace or its version.
// Taking those for a deletion would leave an object out of a backup, or stored in a version that is then removed.
func Deleted(err error, resource schema.GroupVersionResource) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) || NotServed(err) {
		return false
	}
	details := status.ErrStatus.Details
	return details != nil && details.Kind == resource.Resource && details.Group == resource.Group
}

// Transient reports whether the same request may well succeed in a moment.
func Transient(err error) bool {
	if err == nil || errors.Is(err, context.Canceled) || Denied(err) || refusedWithServerError(err) {
		return false
	}
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return connectionFailed(err) || errors.Is(err, ErrPaused)
	}
	code := status.Status().Code
	// A ResourceQuota forbids all objects of a kind until its controller has counted them, which for a new CRD takes a while.
	return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError || mentions(err, "status unknown for quota")
}

// Rejected reports whether a write that failed is known not to have happened.
func Rejected(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return errors.As(err, new(notSentError))
	}
	return status.Status().Code < http.StatusInternalServerError || refusedWithServerError(err)
}

// refusedWithServerError reports whether an error is one of the definite refusals to which the server gives status 500.
func refusedWithServerError(err error) bool {
	return WebhookDown(err) || BreaksSchema(err) || TooLarge(err)
}

func connectionFailed(err error) bool {
	if network, ok := errors.AsType[net.Error](err); ok && network.Timeout() {
		return true
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsTemporary {
		return true
	}
	for _, errno := range []syscall.Errno{syscall.EPIPE, syscall.ECONNABORTED, syscall.EHOSTUNREACH, syscall.ENETUNREACH} {
		if errors.Is(err, errno) {
			return true
		}
	}
	return utilnet.IsConnectionReset(err) || utilnet.IsConnectionRefused(err) || utilnet.IsProbableEOF(err) ||
		utilnet.IsHTTP2ConnectionLost(err) || mentions(err, "unexpected EOF", "stream error: stream ID")
}

// MentionedNames splits an error's text into the words that could be names of objects, in order.
func MentionedNames(err error) []string {
	if err == nil {
		return nil
	}
	return strings.FieldsFunc(err.Error(), func(r rune) bool { return strings.ContainsRune(" \t\n\"'/,()[]", r) })
}

func mentions(err error, phrases ...string) bool {
	if err == nil {
		return false
	}
	text := err.Error()
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

var (
	// quotaConflict matches a response body, in JSON and in protobuf alike. OpenShift also has quotas across namespaces.
	quotaConflict = regexp.MustCompile(`Operation cannot be fulfilled on (cluster)?resourcequotas[ .]`)

	unknownField = regexp.MustCompile(`unknown field "([^"]+)"`)
	// quotedValue matches a rejected value, which the server prints whole, as Go syntax or as JSON.
	quotedValue = regexp.MustCompile(`(?s)^Invalid value: \S*[{\[].*[}\]]: `)

	// These match structured-merge-diff's errors, such as `.spec.ports[name="web"].port: expected numeric, got string`.
	schemaLine = regexp.MustCompile(`(?m)(?:^|[ :])\.([A-Za-z][^\n]*?): (.*)$`)
	keyedItem  = regexp.MustCompile(`\[name="([^"]*)"\]`)
	goValue    = regexp.MustCompile(`&value\.valueUnstructured\{Value:(.*)\}`)
)

// FieldProblem is the server's objection to one field of an object.
type FieldProblem struct {
	Field   string
	Message string
	// Unknown is set for a field that the schema lacks.
	Unknown bool
	// Missing is set for a required field that the object lacks.
	Missing bool
}

// FieldProblems returns the server's own objections to an object's fields. It returns none for a denial by a policy or a webhook.
func FieldProblems(err error) []FieldProblem {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || Denied(err) {
		return nil
	}
	if BreaksSchema(err) {
		return SchemaProblems(err)
	}
	var problems []FieldProblem
	for _, match := range unknownField.FindAllStringSubmatch(err.Error(), -1) {
		problems = append(problems, FieldProblem{Field: match[1], Message: "unknown field", Unknown: true})
	}
	if !apierrors.IsInvalid(err) || status.ErrStatus.Details == nil {
		return problems
	}
	for _, cause := range status.ErrStatus.Details.Causes {
		if cause.Field == "" {
			continue
		}
		problems = append(problems, FieldProblem{
			Field:   cause.Field,
			Message: quotedValue.ReplaceAllString(cause.Message, ""),
			Missing: cause.Type == metav1.CauseTypeFieldValueRequired,
		})
	}
	return problems
}

// SchemaProblems parses an error of structured-merge-diff, whether the server has passed it on as text or a TypeConverter returned it.
func SchemaProblems(err error) []FieldProblem {
	if err == nil {
		return nil
	}
	var problems []FieldProblem
	for _, match := range schemaLine.FindAllStringSubmatch(err.Error(), -1) {
		problem := FieldProblem{Field: keyedItem.ReplaceAllString(match[1], "[$1]"), Message: goValue.ReplaceAllString(match[2], "$1")}
		if problem.Message == "field not declared in schema" {
			problem.Message, problem.Unknown = "unknown field", true
		}
		problems = append(problems, problem)
	}
	return problems
}
