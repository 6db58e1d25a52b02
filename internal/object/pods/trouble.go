package pods

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Trouble is a Pod's own reason for not being ready. Its zero value means that no Pod gives one.
type Trouble struct {
	Pod string
	// Container is empty for a reason that concerns the whole Pod.
	Container string
	// Reason is Kubernetes' word, such as ImagePullBackOff or Unschedulable.
	Reason  string
	Message string
}

// AppendTo returns a message about a workload, followed by the trouble if there is any.
func (t Trouble) AppendTo(message string) string {
	if t.Reason == "" {
		return message
	}
	text := "Pod " + t.Pod
	if t.Container != "" {
		text += ", container " + t.Container
	}
	text += ": " + t.Reason
	if t.Message != "" {
		text += ": " + strings.Join(strings.Fields(t.Message), " ")
	}
	if message == "" {
		return text
	}
	return message + "; " + text
}

// NewestTrouble returns the trouble of the newest Pod that has any. In a rollout, that is a Pod of the new template.
func NewestTrouble(pods []corev1.Pod) (trouble Trouble) {
	var newest *corev1.Pod
	for i := range pods {
		pod := &pods[i]
		if newest != nil && cmp.Or(pod.CreationTimestamp.Compare(newest.CreationTimestamp.Time), cmp.Compare(pod.Name, newest.Name)) < 0 {
			continue
		}
		if found := TroubleOf(*pod); found.Reason != "" {
			newest, trouble = pod, found
		}
	}
	return trouble
}

// TroubleOf returns why a Pod is not ready. A Pod that is only starting has no trouble.
func TroubleOf(pod corev1.Pod) Trouble {
	if !IsUnready(pod) {
		return Trouble{}
	}
	if pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" { // For example, it was evicted.
		return Trouble{Pod: pod.Name, Reason: pod.Status.Reason, Message: pod.Status.Message}
	}
	for _, container := range Containers(pod) {
		if reason, message := containerTrouble(container); reason != "" {
			return Trouble{Pod: pod.Name, Container: container.Name, Reason: reason, Message: message}
		}
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return Trouble{Pod: pod.Name, Reason: c.Reason, Message: c.Message}
		}
	}
	return Trouble{}
}

func containerTrouble(container corev1.ContainerStatus) (reason, message string) {
	waiting, ended, last := container.State.Waiting, container.State.Terminated, container.LastTerminationState.Terminated
	switch {
	case IsCrashLooping(container) && last != nil:
		// The kubelet's own message has only the length of the back-off.
		return waiting.Reason, fmt.Sprintf("it last ended with %s, exit code %d", last.Reason, last.ExitCode)
	case waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing":
		return waiting.Reason, waiting.Message
	case ended != nil && ended.ExitCode != 0:
		return cmp.Or(ended.Reason, "Error"), fmt.Sprintf("exit code %d", ended.ExitCode)
	}
	return "", ""
}
