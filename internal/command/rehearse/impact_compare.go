package rehearse

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// maxOwners bounds a walk up owner references, which may form a cycle.
const maxOwners = 16

// comparison is the sandbox under the old operator and under the new one. Its methods do no I/O.
type comparison struct {
	before, after *snapshot
	// planned are the objects that the upgrade itself writes. Its plan shows what becomes of them.
	planned map[bundle.Ref]bool
	// operators are the new bundle's workloads that really run, and upgraded is when they were all ready.
	operators []bundle.Ref
	upgraded  time.Time
	secrets   *redact.Redactor
}

// impact has all but the losses in conversion, which take requests.
func (c *comparison) impact() *verdict.Impact {
	impact := &verdict.Impact{}
	pods := c.podFates()
	for _, ref := range c.before.refs() {
		was := c.before.objects[ref]
		is, exists := c.after.objects[ref]
		if c.planned[ref] || c.after.unread[ref.GroupKind()] != nil || was.GetDeletionTimestamp() != nil || c.before.isDerived(ref) {
			continue
		}
		exists = exists && is.GetDeletionTimestamp() == nil
		same := exists && is.GetUID() == was.GetUID()
		switch {
		case !same && c.goesWithPlan(ref):
		case exists && keepsPodsRunning(ref):
			if restart, ok := c.restart(ref, was, is, pods[ref]); ok {
				impact.Restarts = append(impact.Restarts, restart)
			}
		case !same:
			impact.Deleted = append(impact.Deleted, ref)
		case was.rejection == "" && is.rejection != "":
			impact.Rejected = append(impact.Rejected, verdict.Problem{Ref: ref, Message: c.secrets.Text(is.rejection)})
		}
	}
	impact.NoLongerReady, impact.NeverReady = c.readiness()
	impact.NoLongerReady = append(c.crashes(), impact.NoLongerReady...)
	return impact
}

func keepsPodsRunning(ref bundle.Ref) bool { return meta.IsWorkload(ref) && ref.Group != "batch" }

// workloadAbove returns the built-in workload that controls an object, if one does.
func (s *snapshot) workloadAbove(ref bundle.Ref) (bundle.Ref, bool) {
	owner := metav1.GetControllerOf(s.objects[ref])
	if owner == nil {
		return bundle.Ref{}, false
	}
	above, known := s.byUID[owner.UID]
	return above, known && meta.IsWorkload(above)
}

// isDerived reports whether Kubernetes makes an object anew from a workload, as it does a ReplicaSet or a Pod.
func (s *snapshot) isDerived(ref bundle.Ref) bool {
	_, controlled := s.workloadAbove(ref)
	return controlled && !meta.IsVolume(ref)
}

// topWorkload returns the workload that a Pod comes from, or else the Pod.
func (s *snapshot) topWorkload(ref bundle.Ref) bundle.Ref {
	for range maxOwners {
		above, ok := s.workloadAbove(ref)
		if !ok {
			break
		}
		ref = above
	}
	return ref
}

// podFate is what has become of the Pods that a workload had.
type podFate int

const (
	hadNone podFate = iota
	allStayed
	someWent
)

func (c *comparison) podFates() map[bundle.Ref]podFate {
	fates := map[bundle.Ref]podFate{}
	for ref, pod := range c.before.objects {
		if !meta.Is(ref, "", "Pod") || pod.GetDeletionTimestamp() != nil {
			continue
		}
		fate := allStayed
		if now, ok := c.after.objects[ref]; !ok || now.GetUID() != pod.GetUID() || now.GetDeletionTimestamp() != nil {
			fate = someWent
		}
		top := c.before.topWorkload(ref)
		fates[top] = max(fates[top], fate)
	}
	return fates
}

// goesWithPlan reports whether an object went with an owner that the upgrade deleted, which its plan shows.
func (c *comparison) goesWithPlan(ref bundle.Ref) bool {
	for owners, depth := []bundle.Ref{ref}, 0; len(owners) > 0 && depth < maxOwners; depth++ {
		var next []bundle.Ref
		for _, child := range owners {
			for _, reference := range c.before.objects[child].GetOwnerReferences() {
				owner, existed := c.before.byUID[reference.UID]
				if _, exists := c.after.byUID[reference.UID]; existed && !exists && !slices.Contains(next, owner) {
					next = append(next, owner)
				}
			}
		}
		if slices.ContainsFunc(next, func(owner bundle.Ref) bool { return c.planned[owner] }) {
			return true
		}
		owners = next
	}
	return false
}

func (c *comparison) restart(ref bundle.Ref, was, is listed, pods podFate) (verdict.Restart, bool) {
	if pods == hadNone {
		return verdict.Restart{}, false
	}
	changes := fields.Diff(withoutToken(was.content), withoutToken(is.content))
	below := func(path string) []plan.Change {
		outside := func(change fields.Change) bool { return !strings.HasPrefix(change.Field, path) }
		return fields.Excerpts(slices.DeleteFunc(slices.Clone(changes), outside), c.secrets)
	}
	restart := verdict.Restart{Ref: ref, Changes: below("spec.template.")}
	switch {
	case was.GetUID() != is.GetUID():
		restart.Cause, restart.Changes = verdict.Recreated, below("spec.")
	case len(restart.Changes) > 0 && pods == allStayed && holdsRollout(is.content):
		restart.Cause = verdict.TemplateHeld
	case len(restart.Changes) > 0:
		restart.Cause = verdict.TemplateChanged
	case pods == someWent:
		restart.Cause, restart.Changes = verdict.PodsDeleted, below("spec.replicas")
	}
	return restart, restart.Cause != ""
}

func holdsRollout(workload *unstructured.Unstructured) bool {
	paused, _, _ := unstructured.NestedBool(workload.Object, "spec", "paused")
	strategy, _, _ := unstructured.NestedString(workload.Object, "spec", "updateStrategy", "type")
	return paused || strategy == "OnDelete"
}

// withoutToken returns a Pod without the volume of its ServiceAccount's token, which has a random name.
func withoutToken(object *unstructured.Unstructured) *unstructured.Unstructured {
	pod, ok := asPod(object)
	if !ok {
		return object
	}
	const prefix = "kube-api-access-"
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, prefix) })
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			isToken := func(m corev1.VolumeMount) bool { return strings.HasPrefix(m.Name, prefix) }
			containers[i].VolumeMounts = slices.DeleteFunc(containers[i].VolumeMounts, isToken)
		}
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
	if err != nil {
		return object
	}
	return &unstructured.Unstructured{Object: content}
}

func asPod(object *unstructured.Unstructured) (*corev1.Pod, bool) {
	pod := &corev1.Pod{}
	return pod, object.GetKind() == "Pod" && runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, pod) == nil
}

// readiness returns the custom resources that are not ready under the new operator, by whether they were under the old one.
func (c *comparison) readiness() (noLonger, never []verdict.Problem) {
	for _, ref := range c.before.refs() {
		was := c.before.objects[ref]
		is, exists := c.after.objects[ref]
		if !meta.IsCustomResource(ref) || !exists || is.GetUID() != was.GetUID() {
			continue
		}
		now := health.Of(is.content, false)
		problem := verdict.Problem{Ref: ref, Message: c.secrets.Text(now.Message)}
		switch {
		case now.Health == plan.Terminating:
		case now.Health != plan.Ready && health.Of(was.content, false).Health == plan.Ready:
			noLonger = append(noLonger, problem)
		case isAbandoned(was, is):
			problem.Message = "nothing reconciles it, since the old operator watched it and the new one does not"
			noLonger = append(noLonger, problem)
		case now.Health == plan.Ready:
		case is.content.Object["status"] != nil: // With no status, it may be of a kind that no operator here reconciles.
			never = append(never, problem)
		}
	}
	return noLonger, never
}

// isAbandoned reports whether the new operator has stopped reconciling a custom resource, as when it lacks a permission or
// watches fewer namespaces. The status cannot show that: it stays as the old operator left it.
func isAbandoned(was, is listed) bool {
	reconciled := was.content.Object["status"] != nil || len(was.GetFinalizers()) > 0
	return reconciled && was.watched && !is.watched
}

// crashes returns the operators that turned ready and then crashed. They change nothing, which would pass for no impact.
func (c *comparison) crashes() (crashed []verdict.Problem) {
	for _, ref := range c.after.refs() {
		if !meta.Is(ref, "", "Pod") {
			continue
		}
		top := c.after.topWorkload(ref)
		pod, ok := asPod(c.after.objects[ref].content)
		reported := slices.ContainsFunc(crashed, func(p verdict.Problem) bool { return p.Ref == top })
		if !ok || reported || !slices.Contains(c.operators, top) {
			continue
		}
		for _, status := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) { // Sidecars count.
			if end := status.LastTerminationState.Terminated; end != nil && end.FinishedAt.After(c.upgraded) {
				message := fmt.Sprintf("its container %s exited with code %d after it had turned ready", status.Name, end.ExitCode)
				crashed = append(crashed, verdict.Problem{Ref: top, Message: message})
				break
			}
		}
	}
	return crashed
}
