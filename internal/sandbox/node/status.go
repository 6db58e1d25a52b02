package node

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// status is the object's status with the node's own fields brought up to date.
func (p *pod) status(object *corev1.Pod, stopped bool) corev1.PodStatus {
	status := *object.Status.DeepCopy()
	status.HostIP, status.HostIPs = IP, []corev1.HostIP{{IP: IP}}
	status.PodIP, status.PodIPs = p.ip.String(), []corev1.PodIP{{IP: p.ip.String()}}
	status.StartTime, status.InitContainerStatuses, status.ContainerStatuses = &p.since, nil, nil

	initialized, ready, started, succeeded := true, !stopped, true, true
	for _, c := range p.containers {
		current := c.snapshot()
		completed := current.State.Terminated != nil && current.State.Terminated.ExitCode == 0
		if c.init {
			status.InitContainerStatuses = append(status.InitContainerStatuses, current)
		} else {
			status.ContainerStatuses = append(status.ContainerStatuses, current)
			hasRun := current.State.Waiting == nil || current.LastTerminationState.Terminated != nil
			started = started && hasRun
			succeeded = succeeded && completed
		}
		if c.init && !c.sidecar() {
			initialized = initialized && completed
		} else {
			ready = ready && current.Ready
		}
	}
	switch {
	case stopped && p.expired.Load():
		status.Phase, status.Reason, status.Message = corev1.PodFailed, "DeadlineExceeded", "its activeDeadlineSeconds have passed"
	case stopped && succeeded:
		status.Phase = corev1.PodSucceeded
	case stopped:
		status.Phase = corev1.PodFailed
	case started:
		status.Phase = corev1.PodRunning
	default:
		status.Phase = corev1.PodPending
	}
	setCondition(&status, corev1.PodScheduled, true, "")
	p.setPulledCondition(&status)
	setCondition(&status, corev1.PodInitialized, initialized, "ContainersNotInitialized")
	reason := "ContainersNotReady"
	if status.Phase == corev1.PodSucceeded {
		reason = "PodCompleted"
	}
	setCondition(&status, corev1.ContainersReady, ready, reason)
	if ready && hasClosedGate(object) {
		ready, reason = false, "ReadinessGatesNotReady"
	}
	setCondition(&status, corev1.PodReady, ready, reason)
	return status
}

// hasClosedGate reports whether a controller holds the Pod back with a readiness gate. Unlike on a node, a condition that is
// missing passes: its controller is often a cloud's load balancer, or is simulated.
func hasClosedGate(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		_, condition := podutil.GetPodCondition(&pod.Status, gate.ConditionType)
		return condition != nil && condition.Status != corev1.ConditionTrue
	})
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, isTrue bool, reasonIfNot string) {
	next := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now()}
	if !isTrue {
		next.Status, next.Reason = corev1.ConditionFalse, reasonIfNot
	}
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		status.Conditions = append(status.Conditions, next)
	} else if old := status.Conditions[i]; old.Status != next.Status || old.Reason != next.Reason {
		status.Conditions[i] = next
	}
}
