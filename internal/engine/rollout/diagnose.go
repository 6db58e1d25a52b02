package rollout

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// What a failure shows is bounded, and gathered on a best-effort basis: what
// cannot be read is left out.
const (
	maxExplained  = 5
	maxEvents     = 4
	maxLogLines   = 15
	maxLogBytes   = 4096
	diagnosisTime = 10 * time.Second
)

// explainStall records what each step was waiting for when time ran out, and returns the walk's error.
func (w *walk) explainStall(ctx context.Context) error {
	// Workloads first: the others mostly wait for them.
	slices.SortFunc(w.cut, func(a, b *step) int {
		if wa, wb := meta.IsWorkload(a.Ref), meta.IsWorkload(b.Ref); wa != wb {
			return map[bool]int{true: -1, false: 1}[wa]
		}
		return strings.Compare(a.ID, b.ID)
	})
	ctx, cancel := context.WithTimeout(ctx, diagnosisTime)
	defer cancel()
	explained := w.cut[:min(len(w.cut), maxExplained)]
	findings, _ := kube.Map(context.WithoutCancel(ctx), explained, func(st *step) (plan.Finding, error) {
		if st.stuck != nil {
			return st.stuck(ctx), nil
		}
		if st.message == "" {
			return st.finding(code.StepFailed, "the server did not answer in time", "Run again"), nil
		}
		return st.finding(code.StepFailed, "timed out; "+st.message, ""), nil
	})
	for i, f := range findings {
		explained[i].emit(plan.EventFailed, f.Summary)
	}
	if rest := w.cut[len(explained):]; len(rest) > 0 {
		f := plan.Finding{Severity: plan.Error, Code: code.StepFailed, Summary: tally.Of(len(rest), "more step") + " had not finished"}
		for _, st := range rest {
			if st.Ref != (bundle.Ref{}) && len(f.Affected) < tally.Max {
				f.Affected = append(f.Affected, st.Ref)
			}
		}
		findings = append(findings, f)
	}
	w.record(findings...)
	if len(w.cut) == 0 {
		return stalled(w.Timeout)
	}
	return fmt.Errorf("%w, waiting for %s", stalled(w.Timeout), w.cut[0].name())
}

// diagnose tells why an object is not ready: its events and, for a workload, a Pod's state, events and log.
func (st *step) diagnose(ctx context.Context, object *unstructured.Unstructured) []string {
	ctx, cancel := context.WithTimeout(ctx, diagnosisTime)
	defer cancel()
	lines := st.events(ctx, object)
	selection, ok := podsOf(object)
	if !ok || !meta.IsWorkload(bundle.Object{Unstructured: object}.Ref()) {
		return lines
	}
	var worst corev1.Pod
	_ = st.c.List(ctx, selection, func(object *unstructured.Unstructured) error {
		if pod := asPod(object); inTrouble(pod) && (worst.Name == "" || worst.CreationTimestamp.Before(&pod.CreationTimestamp)) {
			worst = pod
		}
		return nil
	})
	if worst.Name == "" {
		return append(trueConditions(object), lines...)
	}
	if object.GetKind() == "Pod" {
		lines = nil
	}
	return append(lines, st.describePod(ctx, worst)...)
}

func inTrouble(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func (st *step) describePod(ctx context.Context, pod corev1.Pod) []string {
	lines := []string{fmt.Sprintf("Pod %s is %s", pod.Name, joined(string(pod.Status.Phase), pod.Status.Message))}
	var log []string
	for _, c := range statuses(pod) {
		if text := trouble(c); text != "" {
			if lines = append(lines, "container "+c.Name+": "+text); log == nil {
				log = st.lastLines(ctx, pod, c)
			}
		}
	}
	return slices.Concat(lines, st.events(ctx, &pod), log)
}

func (st *step) lastLines(ctx context.Context, pod corev1.Pod, c corev1.ContainerStatus) (lines []string) {
	options := &corev1.PodLogOptions{Container: c.Name, TailLines: new(int64(maxLogLines)), LimitBytes: new(int64(maxLogBytes))}
	data, err := st.c.Core.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
	if options.Previous = true; (err != nil || len(data) == 0) && c.RestartCount > 0 {
		data, err = st.c.Core.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
	}
	if err != nil {
		return nil
	}
	if len(data) >= maxLogBytes { // The last word is cut, and a part of a secret would not be recognized.
		data = data[:bytes.LastIndexAny(data, " \n")+1]
	}
	for line := range strings.Lines(string(data)) {
		lines = append(lines, "log: "+strings.TrimRight(line, "\r\n"))
	}
	return lines
}

func (st *step) events(ctx context.Context, object metav1.Object) (lines []string) {
	list, err := st.c.Core.CoreV1().Events(object.GetNamespace()).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.uid=" + string(object.GetUID())})
	if err != nil {
		return nil
	}
	slices.SortStableFunc(list.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	for _, event := range list.Items[max(0, len(list.Items)-maxEvents):] {
		lines = append(lines, "event: "+joined(event.Reason, event.Message))
	}
	return lines
}

// trueConditions lists the conditions that tell of trouble, such as a quota that keeps Pods from being made.
func trueConditions(object *unstructured.Unstructured) (lines []string) {
	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, item := range conditions {
		c, _ := item.(map[string]any)
		if kind := fmt.Sprint(c["type"]); c["status"] == "True" && (strings.HasSuffix(kind, "Failure") || strings.HasSuffix(kind, "Remaining")) {
			lines = append(lines, fmt.Sprintf("%s: %v", kind, c["message"]))
		}
	}
	return lines
}
