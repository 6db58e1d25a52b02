package rollout

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/engine/observe"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/pods"
	sandboxinfo "dunnage.dev/dunnage/internal/sandbox/info"
)

// podWatch follows a workload's Pods while a step waits for it. It adds their own reason to what the step reports,
// and ends the wait at a crash loop. For any other object it only passes the reports on.
type podWatch struct {
	st      *step
	running sync.WaitGroup

	mu      sync.Mutex
	verdict health.Verdict
	trouble pods.Trouble
}

// watchPods starts to follow the Pods of an object, which is as the run has written or read it. It stops when the context ends.
func (st *step) watchPods(ctx context.Context, item *tracked, known *unstructured.Unstructured, fail context.CancelCauseFunc) *podWatch {
	w := &podWatch{st: st}
	if selection, hasSelector := observe.PodSelection(known); hasSelector && meta.IsWorkload(item.Ref) {
		crashes := st.newCrashCounter(item, known)
		w.running.Go(func() { w.follow(ctx, selection, crashes, fail) })
	}
	return w
}

func (w *podWatch) follow(ctx context.Context, selection kube.Selection, crashes *crashCounter, fail context.CancelCauseFunc) {
	var seen []*unstructured.Unstructured
	var current []corev1.Pod
	// The first pause spares a workload that turns ready at once the watch of its Pods. Each later look is at that watch's cache.
	for kube.Sleep(ctx, 500*time.Millisecond) == nil {
		err := w.st.watcher.UntilAll(ctx, selection, func(objects []*unstructured.Unstructured) (bool, error) {
			if !sets.New(objects...).Equal(sets.New(seen...)) {
				seen, current = objects, ownPods(crashes.workload, objects)
			}
			return true, nil
		})
		if err != nil {
			return // The user may not list Pods. The timeout still applies.
		}
		w.noteTrouble(current)
		if crashes.isHopeless(ctx, current) {
			fail(errCrashLoop)
		}
		w.followPulls(current, fail)
	}
}

// followPulls acts on what a sandbox's node says of a Pod's images. A kubelet says nothing of the kind.
func (w *podWatch) followPulls(current []corev1.Pod, fail context.CancelCauseFunc) {
	for _, pod := range current {
		switch {
		case sandboxinfo.PullIs(pod, sandboxinfo.Pulling):
			w.st.markProgress()
		case sandboxinfo.PullIs(pod, sandboxinfo.PullFailed):
			fail(errNoImage)
		}
	}
}

func ownPods(workload *unstructured.Unstructured, selected []*unstructured.Unstructured) (own []corev1.Pod) {
	for _, object := range selected {
		if pods.BelongsTo(object, workload) {
			own = append(own, pods.Parse(object))
		}
	}
	return own
}

// noteTrouble reports the Pods' reason if that is new. While the kubelet tries a container again, its last reason stands.
func (w *podWatch) noteTrouble(current []corev1.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	trouble := pods.NewestTrouble(current)
	stillUnready := slices.ContainsFunc(current, func(pod corev1.Pod) bool { return pod.Name == w.trouble.Pod && pods.IsUnready(pod) })
	isRetrying := trouble.Reason == "" && stillUnready
	if isRetrying || trouble == w.trouble {
		return
	}
	w.trouble = trouble
	if w.verdict.Health != "" {
		w.st.reportWaiting(w.trouble.AppendTo(w.verdict.Message), w.verdict.Stage)
	}
}

// reportWaiting tells the user what the object's status says, and what its Pods do.
func (w *podWatch) reportWaiting(verdict health.Verdict) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.verdict = verdict
	w.st.reportWaiting(w.trouble.AppendTo(verdict.Message), verdict.Stage)
}

// explain returns a reason followed by the Pods' own.
func (w *podWatch) explain(reason string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.trouble.AppendTo(reason)
}
