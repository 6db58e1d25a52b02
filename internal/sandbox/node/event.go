package node

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	apply "k8s.io/client-go/applyconfigurations/core/v1"
)

// warningEvent records a warning Event about the container, or counts it again.
//
// It writes at once, where client-go's recorder would queue: whoever sees the
// status that follows finds the Event too.
func (c *container) warningEvent(ctx context.Context, reason, message string) {
	c.recording.Lock()
	defer c.recording.Unlock()
	pod, event := c.pod.object, c.events[reason]
	if event == nil {
		field := "spec.containers"
		if c.init {
			field = "spec.initContainers"
		}
		event = apply.Event(string(uuid.NewUUID()), pod.Namespace).
			WithType(corev1.EventTypeWarning).WithReason(reason).WithCount(0).WithFirstTimestamp(now()).
			WithSource(apply.EventSource().WithComponent("kubelet").WithHost(Name)).
			WithInvolvedObject(apply.ObjectReference().WithAPIVersion("v1").WithKind("Pod").
				WithNamespace(pod.Namespace).WithName(pod.Name).WithUID(pod.UID).WithFieldPath(field + "{" + c.spec.Name + "}"))
		c.events[reason] = event
	}
	event.WithMessage(message).WithCount(*event.Count + 1).WithLastTimestamp(now())
	// This fails in a terminating namespace, which does no harm: the Pod's status has the same message.
	_, _ = c.pod.node.client.CoreV1().Events(pod.Namespace).Apply(ctx, event, metav1.ApplyOptions{FieldManager: "kubelet", Force: true})
}
