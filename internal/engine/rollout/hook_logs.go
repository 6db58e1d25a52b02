package rollout

import (
	"bytes"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/observe"
	"dunnage.dev/dunnage/internal/object/pods"
	"dunnage.dev/dunnage/plan"
)

// These bound the log of one container of a hook.
const (
	maxHookLogLines = 5000
	maxHookLogBytes = 1 << 20
)

// readHookLogs adds the logs of a hook's Pods to the outcome. It does so after a timeout too, when the step's context has ended.
func (st *step) readHookLogs(ctx context.Context, hook *unstructured.Unstructured) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), diagnosisTimeout)
	defer cancel()
	resume := st.suspendTimeout(ctx)
	defer resume()

	found := observe.Pods(ctx, st.cluster, hook)
	slices.SortStableFunc(found, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	var logs []plan.Log
	for _, pod := range found {
		for _, container := range pods.Containers(pod) {
			neverStarted := container.State.Waiting != nil && container.LastTerminationState.Terminated == nil
			if !neverStarted {
				logs = append(logs, st.readLog(ctx, pod, container.Name))
			}
		}
	}

	st.mu.Lock()
	defer st.mu.Unlock()
	if st.outcome.HookLogs == nil {
		st.outcome.HookLogs = map[bundle.Ref][]plan.Log{}
	}
	st.outcome.HookLogs[st.Ref] = logs
}

func (st *step) readLog(ctx context.Context, pod corev1.Pod, container string) plan.Log {
	log := plan.Log{Pod: pod.Name, Container: container}
	options := &corev1.PodLogOptions{Container: container, TailLines: new(int64(maxHookLogLines)), LimitBytes: new(int64(maxHookLogBytes))}
	data, err := st.cluster.Core.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).Do(ctx).Raw()
	if err != nil {
		log.Error = err.Error()
		return log
	}
	log.Cut = bytes.Count(data, []byte("\n")) >= maxHookLogLines
	if len(data) >= maxHookLogBytes {
		// The limit has cut the last word, and the redactor would not recognize a part of a secret.
		data, log.Cut = data[:bytes.LastIndexAny(data, " \n")+1], true
	}
	log.Text = string(data)
	return log
}
