package rollout

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/observe"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/pods"
	"dunnage.dev/dunnage/plan"
)

// These bound what a failure shows. It is gathered on a best-effort basis: what cannot be read is left out.
const (
	maxExplainedSteps = 5
	maxEvents         = 4
	maxLogLines       = 15
	maxLogBytes       = 4096
	diagnosisTimeout  = 10 * time.Second
)

// explainStall reports what each step was waiting for when time ran out, and returns the walk's error.
func (w *walk) explainStall(ctx context.Context) error {
	if len(w.interrupted) == 0 {
		return stalledError{w.Timeout}
	}
	slices.SortFunc(w.interrupted, workloadsFirst)
	ctx, cancel := context.WithTimeout(ctx, diagnosisTimeout)
	defer cancel()
	explained := w.interrupted[:min(len(w.interrupted), maxExplainedSteps)]
	// This cannot fail: the context that it is given never ends.
	findings, _ := kube.Map(context.WithoutCancel(ctx), explained, func(st *step) (plan.Finding, error) { return st.timedOut(ctx), nil })
	for i, f := range findings {
		explained[i].emit(plan.EventFailed, f.Summary)
	}
	if rest := w.interrupted[len(explained):]; len(rest) > 0 {
		findings = append(findings, unfinished(rest))
	}
	w.addFindings(findings...)
	return fmt.Errorf("%w, waiting for %s", stalledError{w.Timeout}, explained[0].name())
}

// workloadsFirst orders steps by how likely they are to be the cause of a stall: the others mostly wait for a workload.
func workloadsFirst(a, b *step) int {
	rank := func(st *step) int {
		if meta.IsWorkload(st.Ref) {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), strings.Compare(a.ID, b.ID))
}

func (st *step) timedOut(ctx context.Context) plan.Finding {
	switch {
	case st.explainTimeout != nil:
		return st.explainTimeout(ctx)
	case st.waitMessage == "":
		return st.stepFailed("the server did not answer in time", "Run again")
	}
	return st.stepFailed("timed out; "+st.waitMessage, "")
}

func unfinished(steps []*step) plan.Finding {
	f := plan.Finding{Severity: plan.Error, Code: code.StepFailed, Summary: tally.Of(len(steps), "more step") + " had not finished"}
	for _, st := range steps {
		if st.Ref != (bundle.Ref{}) && len(f.Affected) < tally.Max {
			f.Affected = append(f.Affected, st.Ref)
		}
	}
	return f
}

// diagnose tells why an object is not ready: its events and, for a workload, the state, events and log of its newest unready Pod.
func (st *step) diagnose(ctx context.Context, object *unstructured.Unstructured) []string {
	ctx, cancel := context.WithTimeout(ctx, diagnosisTimeout)
	defer cancel()
	events := st.warningEvents(ctx, object)
	if !meta.IsWorkload(bundle.Object{Unstructured: object}.Ref()) {
		return events
	}
	pod := newestUnreadyPod(observe.Pods(ctx, st.cluster, object))
	switch {
	case pod == nil:
		return append(troubleConditions(object), events...)
	case object.GetKind() == "Pod":
		return st.describePod(ctx, *pod) // The description has the Pod's events already.
	}
	return append(events, st.describePod(ctx, *pod)...)
}

func newestUnreadyPod(all []corev1.Pod) (newest *corev1.Pod) {
	for _, pod := range all {
		isNewer := newest == nil || newest.CreationTimestamp.Before(&pod.CreationTimestamp)
		if isNewer && pods.IsUnready(pod) {
			newest = &pod
		}
	}
	return newest
}

// describePod returns a Pod's phase, the problems of its containers, its events, and the log of the first such container that has one.
func (st *step) describePod(ctx context.Context, pod corev1.Pod) []string {
	lines := []string{fmt.Sprintf("Pod %s is %s", pod.Name, withMessage(string(pod.Status.Phase), pod.Status.Message))}
	var log []string
	for _, container := range pods.Containers(pod) {
		problem := containerProblem(container)
		if problem == "" {
			continue
		}
		lines = append(lines, "container "+container.Name+": "+problem)
		if log == nil {
			log = st.logTail(ctx, pod, container)
		}
	}
	return slices.Concat(lines, st.warningEvents(ctx, &pod), log)
}

// containerProblem says why a container is not ready, or returns "" if it is ready or has succeeded.
func containerProblem(container corev1.ContainerStatus) string {
	var problem string
	waiting, terminated := container.State.Waiting, container.State.Terminated
	switch {
	case waiting != nil:
		problem = withMessage(waiting.Reason, waiting.Message)
	case terminated != nil && terminated.ExitCode != 0:
		problem = withMessage(fmt.Sprintf("%s, exit code %d", terminated.Reason, terminated.ExitCode), terminated.Message)
	case terminated == nil && !container.Ready:
		problem = "running, and not ready"
	}
	if last := container.LastTerminationState.Terminated; problem != "" && last != nil {
		problem += fmt.Sprintf(" (last ended with %s, exit code %d)", last.Reason, last.ExitCode)
	}
	return problem
}

func withMessage(reason, message string) string {
	if message == "" {
		return reason
	}
	return reason + ": " + message
}

// logTail returns the last lines of a container's log. If it has just restarted and logged nothing, they are those of its previous run.
func (st *step) logTail(ctx context.Context, pod corev1.Pod, container corev1.ContainerStatus) (lines []string) {
	client := st.cluster.Core.CoreV1().Pods(pod.Namespace)
	options := &corev1.PodLogOptions{Container: container.Name, TailLines: new(int64(maxLogLines)), LimitBytes: new(int64(maxLogBytes))}
	data, err := client.GetLogs(pod.Name, options).DoRaw(ctx)
	hasNoLog := err != nil || len(data) == 0
	if hasNoLog && container.RestartCount > 0 {
		options.Previous = true
		data, err = client.GetLogs(pod.Name, options).DoRaw(ctx)
	}
	if err != nil {
		return nil
	}
	if len(data) >= maxLogBytes {
		// The limit has cut the last word, and the redactor would not recognize a part of a secret.
		data = data[:bytes.LastIndexAny(data, " \n")+1]
	}
	for line := range strings.Lines(string(data)) {
		lines = append(lines, "log: "+strings.TrimRight(line, "\r\n"))
	}
	return lines
}

// warningEvents returns the latest Events of type Warning about an object.
func (st *step) warningEvents(ctx context.Context, object metav1.Object) (lines []string) {
	warnings := metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.uid=" + string(object.GetUID())}
	list, err := st.cluster.Core.CoreV1().Events(object.GetNamespace()).List(ctx, warnings)
	if err != nil {
		return nil
	}
	slices.SortStableFunc(list.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	for _, event := range list.Items[max(0, len(list.Items)-maxEvents):] {
		lines = append(lines, "event: "+withMessage(event.Reason, event.Message))
	}
	return lines
}

// troubleConditions lists the conditions that tell of trouble by being true. Examples are a Deployment's
// ReplicaFailure, when a quota keeps Pods from being made, and a Namespace's NamespaceContentRemaining.
func troubleConditions(object *unstructured.Unstructured) (lines []string) {
	for _, c := range conditionsOf(object) {
		tellsOfTrouble := strings.HasSuffix(c.Type, "Failure") || strings.HasSuffix(c.Type, "Remaining")
		if tellsOfTrouble && c.Status == string(metav1.ConditionTrue) {
			lines = append(lines, withMessage(c.Type, c.Message))
		}
	}
	return lines
}

// condition is an element of the status.conditions of any kind.
type condition struct {
	Type           string `json:"type"`
	Status         string `json:"status"`
	Reason         string `json:"reason"`
	Message        string `json:"message"`
	LastUpdateTime string `json:"lastUpdateTime"`
}

// conditionsOf returns an object's conditions. It leaves out those of another shape, which a custom resource may have.
func conditionsOf(object *unstructured.Unstructured) (conditions []condition) {
	elements, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, element := range elements {
		content, _ := element.(map[string]any)
		var c condition
		if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &c) == nil {
			conditions = append(conditions, c)
		}
	}
	return conditions
}
