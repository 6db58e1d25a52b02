package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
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
			object.Unstructured = withAPod(object.Unstructured, workload)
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

// withAPod returns a workload that gets a Pod on the sandbox's node, and stays to be looked at once it has ended.
func withAPod(object *unstructured.Unstructured, workload *topology.Workload) *unstructured.Unstructured {
	object = object.DeepCopy()
	forWindows := workload.Pod.Spec.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows)
	switch {
	case workload.ScaledToZero:
		_ = unstructured.SetNestedField(object.Object, int64(1), "spec", "replicas") // It has that field.
	case workload.Ref.Kind == "Job":
		unstructured.RemoveNestedField(object.Object, "spec", "ttlSecondsAfterFinished")
	case workload.Ref.Kind == "DaemonSet" && !forWindows:
		// The node takes every Pod, but this controller picks the nodes itself.
		unstructured.RemoveNestedField(object.Object, "spec", "template", "spec", "nodeSelector")
		unstructured.RemoveNestedField(object.Object, "spec", "template", "spec", "affinity")
	}
	return object
}

func (w workloads) start(context.Context) error { return nil } // They are among the given objects.

// state names a container that has not started, or a Job that has not finished. Its CRDs would be missing, though those of
// the others had settled.
func (w workloads) state(ctx context.Context) (state, error) {
	pods, err := w.cluster.Core.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return state{}, fmt.Errorf("follow the Pods: %w", err)
	}
	var now state
	for _, pod := range pods.Items {
		name := "Pod " + pod.Namespace + "/" + pod.Name
		ended := pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
		if pod.Status.Phase == corev1.PodFailed && metav1.GetControllerOf(&pod) == nil {
			return now, failed(name)
		}
		if ended {
			continue // After a failed init container the others wait for ever, and it is the next Pod that counts.
		}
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
	unfinished, err := w.unfinished(ctx)
	now.starting = cmp.Or(now.starting, unfinished)
	return now, err
}

func failed(workload string) error {
	const remedy = "If it registers none, name the controller's image with --pull=PATTERN"
	return &Error{Cause: workload + " has failed, so CRDs may be missing. " + remedy}
}

// unfinished names a workload that has no Pod or a Job that is not complete, or returns "". A failed Job is an error.
func (w workloads) unfinished(ctx context.Context) (string, error) {
	apps, all := w.cluster.Core.AppsV1(), metav1.ListOptions{}
	jobs, jobsErr := w.cluster.Core.BatchV1().Jobs("").List(ctx, all)
	replicaSets, replicaSetsErr := apps.ReplicaSets("").List(ctx, all)
	deployments, deploymentsErr := apps.Deployments("").List(ctx, all)
	statefulSets, statefulSetsErr := apps.StatefulSets("").List(ctx, all)
	daemonSets, daemonSetsErr := apps.DaemonSets("").List(ctx, all)
	if err := cmp.Or(jobsErr, replicaSetsErr, deploymentsErr, statefulSetsErr, daemonSetsErr); err != nil {
		return "", fmt.Errorf("follow the workloads: %w", err)
	}
	var problem string
	note := func(applies bool, kind string, object metav1.ObjectMeta, what string) {
		if applies && problem == "" {
			problem = fmt.Sprintf("%s %s/%s %s%s", kind, object.Namespace, object.Name, what, w.whyNoPod(ctx, object))
		}
	}
	const noPod = "has no Pod"
	for _, set := range replicaSets.Items { // The Event that says why is about the ReplicaSet, and not about its Deployment.
		note(set.Status.Replicas == 0 && *set.Spec.Replicas > 0, "ReplicaSet", set.ObjectMeta, noPod)
	}
	for _, deployment := range deployments.Items {
		note(deployment.Status.Replicas == 0 && *deployment.Spec.Replicas > 0, "Deployment", deployment.ObjectMeta, noPod)
	}
	for _, set := range statefulSets.Items {
		note(set.Status.Replicas == 0 && *set.Spec.Replicas > 0, "StatefulSet", set.ObjectMeta, noPod)
	}
	for _, set := range daemonSets.Items {
		mayNeedPod := set.Status.DesiredNumberScheduled > 0 || set.Status.ObservedGeneration == 0
		note(set.Status.CurrentNumberScheduled == 0 && mayNeedPod, "DaemonSet", set.ObjectMeta, noPod)
	}
	for _, job := range jobs.Items {
		is := func(kind batchv1.JobConditionType) bool {
			return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
				return c.Type == kind && c.Status == corev1.ConditionTrue
			})
		}
		if is(batchv1.JobFailed) {
			return "", failed("Job " + job.Namespace + "/" + job.Name)
		}
		note(!is(batchv1.JobComplete) && !is(batchv1.JobSuspended), "Job", job.ObjectMeta, "has not finished")
	}
	return problem, nil
}

// whyNoPod returns a clause with the reason for which the server last refused a workload's Pod, or "".
func (w workloads) whyNoPod(ctx context.Context, workload metav1.ObjectMeta) string {
	refusals := metav1.ListOptions{FieldSelector: "reason=FailedCreate,involvedObject.uid=" + string(workload.UID)}
	events, err := w.cluster.Core.CoreV1().Events(workload.Namespace).List(ctx, refusals)
	if err != nil || len(events.Items) == 0 {
		return ""
	}
	return ": " + w.secrets.Text(events.Items[len(events.Items)-1].Message)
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
