package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/internal/sandbox"
	sandboxinfo "dunnage.dev/dunnage/internal/sandbox/info"
)

// maxRestarts is how often a container may crash, perhaps for lack of what another has yet to make.
const maxRestarts = 5

// workloads are the Deployments and other workloads of a bundle, which run from their own images.
type workloads struct {
	cluster *kube.Cluster
	secrets *redact.Redactor
}

// toStart returns the objects of a bundle as a capture creates them. Workloads come after what they need, and webhook
// configurations last, since their webhooks do not answer yet.
func toStart(objects []bundle.Object, pull sandbox.Pull) ([]bundle.Object, error) {
	var others, running, webhooks []bundle.Object
	pulled := false
	for _, object := range objects {
		hints, err := meta.HintsOf(object)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", describe(object), err)
		}
		installs := func(phase string) bool { return strings.HasSuffix(phase, "-install") }
		workload := topology.WorkloadOf(object.Unstructured)
		switch {
		case hints.Seed:
			// It is the result of an earlier capture, and is captured again.
		case hints.Hook != nil && !slices.ContainsFunc(hints.Hook.Phases, installs):
		case workload != nil:
			if workload.ScaledToZero {
				object.Unstructured = object.DeepCopy()
				_ = unstructured.SetNestedField(object.Object, int64(1), "spec", "replicas") // It has that field.
			}
			named := func(c corev1.Container) bool { return pull.Names(c.Image) }
			pulled = pulled || pull.Installed || slices.ContainsFunc(workload.Containers(), named)
			running = append(running, object)
		case meta.IsWebhookConfiguration(object.Ref()):
			webhooks = append(webhooks, object)
		default:
			others = append(others, object)
		}
	}
	switch {
	case len(running) == 0:
		return nil, errors.New("the bundle has no workload to start")
	case !pulled:
		return nil, fmt.Errorf("no image of the bundle's workloads matches %s", strings.Join(pull.Patterns, " or "))
	}
	return slices.Concat(others, running, webhooks), nil
}

func (w workloads) start(context.Context) error { return nil } // They are among the given objects.

// state names a container that has not started. Its CRDs would be missing, though those of the others had settled.
func (w workloads) state(ctx context.Context) (state, error) {
	pods, err := w.cluster.Core.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return state{}, fmt.Errorf("follow the Pods: %w", err)
	}
	var now state
	for _, pod := range pods.Items {
		name := "Pod " + pod.Namespace + "/" + pod.Name
		now.pulling = now.pulling || sandboxinfo.PullIs(pod, sandboxinfo.Pulling)
		if len(pod.Status.ContainerStatuses) == 0 {
			now.starting = cmp.Or(now.starting, name+" has not started")
		}
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			waiting := status.State.Waiting
			if waiting == nil {
				continue
			}
			why := w.secrets.Text(strings.TrimSuffix(waiting.Reason+": "+waiting.Message, ": "))
			switch {
			case waiting.Reason == "ErrImagePull" || waiting.Reason == "ImagePullBackOff":
				return now, fmt.Errorf("%s cannot start: %s", name, why)
			case status.RestartCount >= maxRestarts:
				return now, &Error{Cause: fmt.Sprintf("the container %s of %s keeps crashing", status.Name, name)}
			}
			now.starting = cmp.Or(now.starting, fmt.Sprintf("the container %s of %s is waiting (%s)", status.Name, name, why))
		}
	}
	deployments, err := w.cluster.Core.AppsV1().Deployments("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return state{}, fmt.Errorf("follow the Deployments: %w", err)
	}
	for _, deployment := range deployments.Items {
		if deployment.Status.Replicas == 0 && *deployment.Spec.Replicas > 0 {
			problem := fmt.Sprintf("Deployment %s/%s has no Pod", deployment.Namespace, deployment.Name)
			for _, condition := range deployment.Status.Conditions {
				if condition.Reason == "FailedCreate" {
					problem += ": " + w.secrets.Text(condition.Message)
				}
			}
			now.starting = cmp.Or(now.starting, problem)
		}
	}
	return now, nil
}

// output returns the last lines of each container that has run, under its name.
func (w workloads) output(ctx context.Context) string {
	pods, err := w.cluster.Core.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return "(it cannot be read: " + err.Error() + ")"
	}
	var parts []string
	for _, pod := range pods.Items {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			options := &corev1.PodLogOptions{Container: container.Name, TailLines: new(outputLines)}
			// A container that has not started has no log.
			log, err := w.cluster.Core.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
			if text := strings.TrimSpace(string(log)); err == nil && text != "" {
				parts = append(parts, fmt.Sprintf("==> %s/%s, container %s\n%s", pod.Namespace, pod.Name, container.Name, w.secrets.Text(text)))
			}
		}
	}
	return strings.Join(parts, "\n")
}
