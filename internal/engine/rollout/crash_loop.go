package rollout

import (
	"context"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/pods"
	"dunnage.dev/dunnage/plan"
)

// A container may crash a few times for lack of something that the run has yet to bring up.
// Only the restarts in this run count. With the kubelet's back-off, these counts take about one minute and five minutes.
const (
	// minRestarts fails a workload if no other step is running that might cure it.
	minRestarts = 3
	// maxRestarts fails it whatever else is running, except a hook.
	maxRestarts = 5
)

// crashCounter tells whether a workload's Pods keep crashing in this run, whatever they did before it.
type crashCounter struct {
	st       *step
	workload *unstructured.Unstructured
	// rolloutBegan is the API server's time of the write with which the run started a rollout. It is zero if the run did not.
	rolloutBegan time.Time
	// earlier has the restarts that each container had before the run. It is nil until the first look.
	earlier map[containerID]int32
	// atHook has the restarts that each container had when the last hook ended.
	atHook map[containerID]int32
	// pendingHooks are those that can run without this workload, and had not finished at the last look.
	pendingHooks []*step
	// retried is set once the kubelet has tried a container again that was failing before the run.
	retried bool
}

type containerID struct {
	pod  types.UID
	name string
}

func (st *step) newCrashCounter(item *tracked, known *unstructured.Unstructured) *crashCounter {
	counter := &crashCounter{st: st, workload: known}
	if startsRollout(item, known) {
		counter.rolloutBegan = known.GetCreationTimestamp().Time
		for _, entry := range known.GetManagedFields() {
			if entry.Manager == meta.Manager && entry.Time != nil && entry.Time.After(counter.rolloutBegan) {
				counter.rolloutBegan = entry.Time.Time
			}
		}
	}
	return counter
}

// isHopeless takes the workload's Pods as they are now. It reports whether one of the current template
// is in a crash loop that nothing in the run can still cure. A Job is left to its own backoffLimit.
func (c *crashCounter) isHopeless(ctx context.Context, all []corev1.Pod) bool {
	if c.workload.GetKind() == "Job" {
		return false
	}
	if c.earlier == nil {
		c.earlier, c.pendingHooks = restartsOf(slices.DeleteFunc(slices.Clone(all), c.isFromThisRun)), c.st.hooksThatCanRun()
	}
	c.noteFirstRetry(all)
	if len(c.pendingHooks) > 0 {
		// An application often crashes until a post hook has migrated its database. It gets another try after the last hook.
		c.pendingHooks, c.atHook = slices.DeleteFunc(c.pendingHooks, (*step).finished), restartsOf(all)
	}
	restarts := c.crashLoopRestarts(ctx, all)
	c.st.mu.Lock()
	c.st.crashLooping = restarts > 0
	c.st.mu.Unlock()
	incurable := restarts >= minRestarts && !c.st.anyRunning(mayCureCrashLoop)
	return incurable || restarts >= maxRestarts
}

func (c *crashCounter) isFromThisRun(pod corev1.Pod) bool {
	return !c.rolloutBegan.IsZero() && !pod.CreationTimestamp.Time.Before(c.rolloutBegan)
}

// noteFirstRetry starts the timeout again when the kubelet first retries a container that had crashed before the run.
// Its back-off may have been five minutes long, which would leave a container that is cured no time to turn ready.
func (c *crashCounter) noteFirstRetry(all []corev1.Pod) {
	if c.retried {
		return
	}
	for id, restarts := range restartsOf(all) {
		if c.earlier[id] > 0 && restarts > c.earlier[id] {
			c.retried = true
			c.st.markProgress()
		}
	}
}

// crashLoopRestarts returns the most restarts in this run of a container of the current template, or 0 if none is in a crash loop.
func (c *crashCounter) crashLoopRestarts(ctx context.Context, all []corev1.Pod) (most int32) {
	current := sync.OnceValue(func() revisionLabel { return c.st.currentRevision(ctx, c.workload) })
	for _, pod := range all {
		for _, container := range pods.Containers(pod) {
			id := containerID{pod.UID, container.Name}
			restarts := container.RestartCount - c.earlier[id]
			crashedAfterHooks := pods.IsCrashLooping(container) && container.RestartCount > c.atHook[id]
			if crashedAfterHooks && restarts >= minRestarts && pod.DeletionTimestamp == nil && current().includes(pod) {
				most = max(most, restarts)
			}
		}
	}
	return most
}

func restartsOf(all []corev1.Pod) map[containerID]int32 {
	restarts := map[containerID]int32{}
	for _, pod := range all {
		for _, container := range pods.Containers(pod) {
			if container.RestartCount > 0 {
				restarts[containerID{pod.UID, container.Name}] = container.RestartCount
			}
		}
	}
	return restarts
}

// hooksThatCanRun returns the unfinished hooks that will get their turn even if this step never finishes.
func (st *step) hooksThatCanRun() (hooks []*step) {
	blocked := map[string]bool{st.ID: true}
	for _, task := range st.Tasks { // Each task comes after those that it waits for.
		_, isSoftBarrier := task.Job.(model.SoftBarrier)
		for _, edge := range task.After {
			givesUp := isSoftBarrier && edge.Soft
			if blocked[edge.Step] && !givesUp {
				blocked[task.ID] = true
			}
		}
		if task.Action == plan.RunHook && !blocked[task.ID] && !st.steps[task.ID].finished() {
			hooks = append(hooks, st.steps[task.ID])
		}
	}
	return hooks
}

// mayCureCrashLoop reports whether a running step may yet bring up what a crashing container lacks.
func mayCureCrashLoop(st *step) bool { return !st.awaitsKind() && !st.crashLooping }

// revisionLabel is the label that the Pods of a workload's current template have.
// The value is empty while it is not known. The key is empty for a workload all of whose Pods are current.
type revisionLabel struct{ key, value string }

func (l revisionLabel) includes(pod corev1.Pod) bool {
	if l.key == "" {
		return true
	}
	return l.value != "" && pod.Labels[l.key] == l.value
}

func (st *step) currentRevision(ctx context.Context, workload *unstructured.Unstructured) revisionLabel {
	switch workload.GetKind() {
	case "DaemonSet":
		return revisionLabel{"pod-template-generation", workload.GetAnnotations()[appsv1.DeprecatedTemplateGeneration]}
	case "StatefulSet":
		return revisionLabel{appsv1.ControllerRevisionHashLabelKey, st.statefulSetRevision(ctx, workload)}
	case "Deployment":
		return revisionLabel{appsv1.DefaultDeploymentUniqueLabelKey, st.podTemplateHash(ctx, workload)}
	}
	return revisionLabel{}
}

// statefulSetRevision returns the revision that a StatefulSet is rolling out, or "" while that is not known.
func (st *step) statefulSetRevision(ctx context.Context, workload metav1.Object) string {
	set, err := st.cluster.Core.AppsV1().StatefulSets(workload.GetNamespace()).Get(ctx, workload.GetName(), metav1.GetOptions{})
	if err != nil || set.Status.ObservedGeneration < set.Generation {
		return ""
	}
	return set.Status.UpdateRevision
}

// podTemplateHash returns the hash of a Deployment's current ReplicaSet, or "" while that is not known.
func (st *step) podTemplateHash(ctx context.Context, workload metav1.Object) (hash string) {
	const revision = "deployment.kubernetes.io/revision"
	deployment, err := st.cluster.Core.AppsV1().Deployments(workload.GetNamespace()).Get(ctx, workload.GetName(), metav1.GetOptions{})
	if err != nil || deployment.Status.ObservedGeneration < deployment.Generation {
		return ""
	}
	replicaSets := kube.Selection{
		Resource:  appsv1.SchemeGroupVersion.WithResource("replicasets"),
		Namespace: deployment.Namespace,
		Labels:    metav1.FormatLabelSelector(deployment.Spec.Selector),
	}
	_ = st.cluster.ListMetadata(ctx, replicaSets, func(set *metav1.PartialObjectMetadata) error { // A failure leaves the hash unknown.
		if metav1.IsControlledBy(set, deployment) && set.Annotations[revision] == deployment.Annotations[revision] {
			hash = set.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		}
		return nil
	})
	return hash
}
