package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// A first install that fails is removed with its record. Only an Event is left to say why.
const (
	failedInstallReason = "InstallRolledBack"
	// failedInstallKey is the Event's annotation with the release, as "namespace/name".
	failedInstallKey = "dunnage.dev/failed-install"
	eventTimeout     = 5 * time.Second
	maxFailureEvents = 500
)

// FailedInstall is a first install that has failed, and was removed.
type FailedInstall struct {
	Release plan.Release
	Time    time.Time
	Message string
}

// leaveFailedInstall writes that Event, if the user may. It goes to kube-system if the rollback has deleted the release's namespace.
func (r *run) leaveFailedInstall(ctx context.Context, cause string) {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	namespace, now := r.name.Namespace, metav1.Now()
	if live, err := r.cluster.Get(ctx, meta.Core("namespaces"), "", namespace); err == nil && isGoneOrGoing(live) {
		namespace = metav1.NamespaceSystem
	}
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "dunnage.", Annotations: map[string]string{failedInstallKey: r.name.String()}},
		// No object of the release is left for it to be about.
		InvolvedObject: corev1.ObjectReference{Kind: "Release", Namespace: namespace, Name: r.name.Name},
		Type:           corev1.EventTypeWarning, Reason: failedInstallReason, Message: cause,
		Source: corev1.EventSource{Component: meta.Manager}, Count: 1, FirstTimestamp: now, LastTimestamp: now,
	}
	_, _ = r.cluster.Core.CoreV1().Events(namespace).Create(ctx, event, metav1.CreateOptions{}) // The run reports the failure itself too.
}

func isGoneOrGoing(object *unstructured.Unstructured) bool {
	return object == nil || object.GetDeletionTimestamp() != nil
}

// FailedInstalls returns each release's last failed first install, the newest first, from the Events in one namespace or in all.
func FailedInstalls(ctx context.Context, c *kube.Cluster, namespace string) ([]FailedInstall, error) {
	options := metav1.ListOptions{FieldSelector: "reason=" + failedInstallReason, Limit: maxFailureEvents}
	events, err := c.Core.CoreV1().Events(namespace).List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("read the Events of failed installs: %w", err)
	}
	slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return b.LastTimestamp.Compare(a.LastTimestamp.Time) })
	var failures []FailedInstall
	for _, event := range events.Items {
		var release plan.Release
		release.Namespace, release.Name, _ = strings.Cut(event.Annotations[failedInstallKey], "/")
		// A tenant's Event must not speak for another namespace.
		isInItsPlace := event.Namespace == release.Namespace || event.Namespace == metav1.NamespaceSystem
		hasNewer := slices.ContainsFunc(failures, func(f FailedInstall) bool { return f.Release == release })
		if release.Name != "" && isInItsPlace && !hasNewer {
			failures = append(failures, FailedInstall{Release: release, Time: event.LastTimestamp.Time, Message: event.Message})
		}
	}
	return failures, nil
}
