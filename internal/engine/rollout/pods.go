package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// A container may crash a few times for want of something that the run has yet
// to bring up. With the kubelet's back-off these are about one and five minutes.
const (
	restartsWhenAlone = 3
	restartsAtMost    = 5
)

// podsOf returns the selection of a workload's Pods.
func podsOf(workload *unstructured.Unstructured) (kube.Selection, bool) {
	s := kube.Selection{Resource: meta.Core("pods"), Namespace: workload.GetNamespace()}
	if workload.GetKind() == "Pod" {
		s.Fields = "metadata.name=" + workload.GetName()
		return s, true
	}
	content, _, _ := unstructured.NestedMap(workload.Object, "spec", "selector")
	var selector metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &selector) != nil {
		return s, false
	}
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil || parsed.Empty() {
		return s, false
	}
	s.Labels = parsed.String()
	return s, true
}

func asPod(object *unstructured.Unstructured) (pod corev1.Pod) {
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pod) // The server wrote it.
	return pod
}

func statuses(pod corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// restarts returns how often the Pod's worst container in a crash loop has restarted.
func restarts(pod corev1.Pod) (n int32) {
	for _, c := range statuses(pod) {
		if c.State.Waiting != nil && c.State.Waiting.Reason == "CrashLoopBackOff" && pod.DeletionTimestamp == nil {
			n = max(n, c.RestartCount)
		}
	}
	return n
}

// watchPods calls fail once a Pod of the workload's current template is in a
// crash loop that nothing in the run can still cure. A Job has its own limit.
func (st *step) watchPods(ctx context.Context, workload *unstructured.Unstructured, fail context.CancelCauseFunc) {
	selection, ok := podsOf(workload)
	for ok && workload.GetKind() != "Job" && kube.Sleep(ctx, 500*time.Millisecond) == nil {
		var looping []corev1.Pod
		err := st.watcher.UntilAll(ctx, selection, func(objects []*unstructured.Unstructured) (bool, error) {
			for _, object := range objects {
				if pod := asPod(object); restarts(pod) >= restartsWhenAlone {
					looping = append(looping, pod)
				}
			}
			return len(looping) > 0, nil
		})
		if err != nil {
			return // The timeout still applies.
		}
		var worst int32
		key, value := st.revisionLabel(ctx, workload)
		for _, pod := range looping {
			if key == "" || value != "" && pod.Labels[key] == value {
				worst = max(worst, restarts(pod))
			}
		}
		st.mu.Lock()
		st.crashing = worst > 0
		st.mu.Unlock()
		if worst >= restartsAtMost || worst >= restartsWhenAlone && !st.anyRunning(mayCure) {
			fail(errCrashLoop)
		}
	}
}

// mayCure reports whether a running step may yet bring up what a crashing container lacks.
func mayCure(st *step) bool {
	_, kind := st.Job.(model.AwaitKind)
	return !kind && !st.crashing
}

// revisionLabel returns the label that the Pods of a workload's current template
// have. The value is empty while it is not known, and the key if all its Pods are current.
func (st *step) revisionLabel(ctx context.Context, workload *unstructured.Unstructured) (key, value string) {
	const revision = "deployment.kubernetes.io/revision"
	apps, namespace, name := st.c.Core.AppsV1(), workload.GetNamespace(), workload.GetName()
	switch workload.GetKind() {
	case "DaemonSet":
		return "pod-template-generation", workload.GetAnnotations()[appsv1.DeprecatedTemplateGeneration]
	case "StatefulSet":
		if set, err := apps.StatefulSets(namespace).Get(ctx, name, metav1.GetOptions{}); err == nil && set.Status.ObservedGeneration >= set.Generation {
			value = set.Status.UpdateRevision
		}
		return appsv1.ControllerRevisionHashLabelKey, value
	case "Deployment":
		d, err := apps.Deployments(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil || d.Status.ObservedGeneration < d.Generation {
			return appsv1.DefaultDeploymentUniqueLabelKey, ""
		}
		selection := kube.Selection{Resource: appsv1.SchemeGroupVersion.WithResource("replicasets"), Namespace: namespace, Labels: metav1.FormatLabelSelector(d.Spec.Selector)}
		_ = st.c.ListMetadata(ctx, selection, func(set *metav1.PartialObjectMetadata) error { // A failure leaves it unknown.
			if metav1.IsControlledBy(set, d) && set.Annotations[revision] == d.Annotations[revision] {
				value = set.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
			}
			return nil
		})
		return appsv1.DefaultDeploymentUniqueLabelKey, value
	}
	return "", ""
}

// trouble says why a container is not running.
func trouble(c corev1.ContainerStatus) string {
	var text string
	if s := c.State.Waiting; s != nil {
		text = joined(s.Reason, s.Message)
	} else if s := c.State.Terminated; s != nil && s.ExitCode != 0 {
		text = joined(fmt.Sprintf("%s, exit code %d", s.Reason, s.ExitCode), s.Message)
	} else if s == nil && !c.Ready {
		text = "running, and not ready"
	}
	if last := c.LastTerminationState.Terminated; text != "" && last != nil {
		text += fmt.Sprintf(" (last ended with %s, exit code %d)", last.Reason, last.ExitCode)
	}
	return text
}

func joined(reason, message string) string {
	if message == "" {
		return reason
	}
	return reason + ": " + message
}
