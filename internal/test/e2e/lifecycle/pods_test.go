package lifecycle_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func statefulSet(s *e2e.Scene, image string) e2e.Object {
	return e2e.With(e2e.With(s.Deployment("queue", image), "kind", "StatefulSet"), "spec/replicas", 3)
}

func podNamed(s *e2e.Scene, name string) e2e.Object {
	return sandboxtest.Ref("v1", "Pod", s.Namespace, name)
}

// withoutKubelet returns a workload whose Pods the sandbox leaves alone, so that a test can play their kubelet with setContainer.
func withoutKubelet(workload e2e.Object) e2e.Object {
	return e2e.With(workload, "spec/template/spec/schedulingGates", []any{map[string]any{"name": "example.com/by-hand"}})
}

// setContainer gives the container of each Pod of a workload a reason for waiting. With no reason, the Pod is ready.
func setContainer(s *e2e.Scene, workload, reason string, restarts int) {
	ready, state := corev1.ConditionTrue, `{"running": {}, "waiting": null}`
	if reason != "" {
		ready, state = corev1.ConditionFalse, fmt.Sprintf(`{"waiting": {"reason": %q}}`, reason)
	}
	patch := fmt.Appendf(nil, `{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": %q}],
"containerStatuses": [{"name": "main", "image": "a", "imageID": "a", "ready": %t, "restartCount": %d, "state": %s}]}}`,
		ready, reason == "", restarts, state)
	client := s.Kube.Core.CoreV1().Pods(s.Namespace)
	sandboxtest.Eventually(s.T, func() error {
		list, err := client.List(s.Context(), metav1.ListOptions{LabelSelector: "app=" + workload})
		if err != nil || len(list.Items) == 0 {
			return fmt.Errorf("there is no Pod: %w", err)
		}
		for _, pod := range list.Items {
			if _, err := client.Patch(s.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
				return err
			}
		}
		return nil
	})
}

// onWaiting calls do, beside the run, when a wait first reports this text.
func onWaiting(s *e2e.Scene, text string, do func()) {
	var once sync.Once
	var calls sync.WaitGroup
	s.Cleanup(calls.Wait)
	s.Options.OnEvent = func(e plan.Event) {
		if e.Type == plan.EventWaiting && strings.Contains(e.Message, text) {
			once.Do(func() { calls.Go(do) })
		}
	}
}

func statusOf(s *e2e.Scene, kind string) plan.ObjectStatus {
	status, err := s.Client.Status(s.Context(), s.Release)
	s.Check(err)
	return status.Objects[slices.IndexFunc(status.Objects, func(o plan.ObjectStatus) bool { return o.Ref.Kind == kind })]
}

func TestAStatefulSetGetsPastItsBrokenPod(t *testing.T) {
	s := e2e.NewScene(t)
	const podImage = "{.spec.containers[0].image}"
	good, broken := statefulSet(s, e2e.AnyImage), statefulSet(s, e2e.Crashes)
	s.Apply(good)
	healthy := s.UID(podNamed(s, "queue-1"))

	s.Try(broken).Is(plan.WentBack)
	s.Has(podNamed(s, "queue-2"), podImage, e2e.AnyImage)
	s.Has(podNamed(s, "queue-1"), "{.metadata.uid}", string(healthy))

	s.Options.NoRollback = true
	s.Try(broken).Is(plan.Stopped)
	corrected := s.Apply(statefulSet(s, "example.com/app:2"))
	if step := corrected.Step(plan.Delete, "Pod"); step.Ref.Name != "queue-2" {
		t.Fatalf("the plan deletes %s", step.Ref)
	}
	isOnOtherPod := func(line string) bool { return strings.Contains(line, "pods/") && !strings.Contains(line, "queue-2") }
	if slices.ContainsFunc(corrected.Writes, isOnOtherPod) {
		t.Fatalf("the run has touched a healthy Pod: %s", corrected)
	}
	s.Has(podNamed(s, "queue-0"), podImage, "example.com/app:2")
}

func TestARunThatFollowsAKilledRollbackDeletesTheStuckPod(t *testing.T) {
	s := e2e.NewScene(t)
	good := statefulSet(s, e2e.AnyImage)
	s.Apply(good)
	s.Options.NoRollback = true
	s.Try(statefulSet(s, e2e.Crashes)).Is(plan.Stopped)
	s.KillAt("/pods/", good)
	s.Kube.Await(good, "{.status.observedGeneration}", "3")
	s.Apply(good).Step(plan.Delete, "Pod")
	s.Steady(good)
}

func TestAPodThatIsOnlySlowOrHasRecoveredStays(t *testing.T) {
	s := e2e.NewScene(t)
	set := func(image string) e2e.Object {
		return withoutKubelet(e2e.With(statefulSet(s, image), "spec/replicas", 1))
	}
	deletesPod := func(step plan.Step) bool { return step.Ref.Kind == "Pod" }
	s.Options.NoWait = true
	s.Apply(set(e2e.AnyImage))
	setContainer(s, "queue", "ContainerCreating", 0)
	s.Kube.Await(set(""), "{.status.replicas}", "1")
	if p := s.Plan(set("example.com/app:2")); slices.ContainsFunc(p.Plan.Steps, deletesPod) {
		t.Fatalf("a Pod that is starting is deleted: %s", p)
	}

	setContainer(s, "queue", "ImagePullBackOff", 0)
	onDelete := e2e.With(set("example.com/app:2"), "spec/updateStrategy/type", "OnDelete")
	if p := s.Plan(onDelete); slices.ContainsFunc(p.Plan.Steps, deletesPod) {
		t.Fatalf("a Pod that is left to its user is deleted: %s", p)
	}

	s.OnRequest(func(r *http.Request) error {
		if r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/pods/") {
			t.Error("a Pod that has turned ready is deleted")
		}
		return nil
	})
	s.During(plan.Update, func() { setContainer(s, "queue", "", 0) })
	s.Apply(set("example.com/app:2")).Step(plan.Delete, "Pod")
}

func TestRestartsFromBeforeTheRunDoNotFailIt(t *testing.T) {
	s := e2e.NewScene(t)
	app := withoutKubelet(s.Deployment("app", e2e.AnyImage))
	s.Options.NoWait = true
	s.Apply(app, s.Settings("config", "wrong"))
	setContainer(s, "app", "CrashLoopBackOff", 40)
	if got := statusOf(s, "Deployment"); !strings.Contains(got.Message, "container main: CrashLoopBackOff") {
		t.Fatalf("the status is %+v", got)
	}

	s.Options.NoWait = false
	onWaiting(s, "CrashLoopBackOff", func() { setContainer(s, "app", "CrashLoopBackOff", 43) })
	s.Options.NoRollback = true
	s.Try(app, s.Settings("config", "still wrong")).Is(plan.Stopped).Finds(plan.Error, code.NotReady, "keeps crashing")

	onWaiting(s, "CrashLoopBackOff", func() { setContainer(s, "app", "", 44) })
	s.Apply(app, s.Settings("config", "right"))
}

func TestAProgressDeadlineFromBeforeTheRunDoesNotFailIt(t *testing.T) {
	s := e2e.NewScene(t)
	app := e2e.With(withoutKubelet(s.Deployment("app", e2e.AnyImage)), "spec/progressDeadlineSeconds", 1)
	s.Options.NoWait = true
	s.Apply(app)
	setContainer(s, "app", "CreateContainerConfigError", 0)
	s.Kube.Await(app, `{.status.conditions[?(@.type=="Progressing")].reason}`, "ProgressDeadlineExceeded")

	s.Options.NoWait = false
	onWaiting(s, "CreateContainerConfigError", func() { setContainer(s, "app", "", 0) })
	s.Apply(app, s.SecretWith("missing", "here now"))
}

func TestACrashLoopWaitsForAPendingHook(t *testing.T) {
	s := e2e.NewScene(t)
	app := e2e.With(withoutKubelet(s.Deployment("app", e2e.AnyImage)), "spec/progressDeadlineSeconds", 2)
	hook := e2e.Hook(s.Settings("migrated", "yes"), "post-install", "0", "")
	s.Options.Timeout = 12 * time.Second // The hook stops waiting for the Deployment after three quarters of this.
	var kubelet sync.WaitGroup
	defer kubelet.Wait()
	s.Options.OnEvent = func(e plan.Event) {
		switch {
		case e.Type == plan.EventFinished && e.Action == plan.Create && e.Ref.Kind == "Deployment":
			kubelet.Go(func() { setContainer(s, "app", "CrashLoopBackOff", 9) })
		case e.Type == plan.EventFinished && e.Action == plan.RunHook:
			kubelet.Go(func() { setContainer(s, "app", "", 10) })
		}
	}
	s.Apply(app, hook)
}

func TestAJobThatNobodySawSucceedIsNotReady(t *testing.T) {
	s := e2e.NewScene(t)
	job := func(name, image string) e2e.Object {
		return e2e.With(s.Job(name, image), "spec/ttlSecondsAfterFinished", 1)
	}
	s.Apply(job("seen", e2e.AnyImage))
	s.Kube.AwaitGone(job("seen", ""))
	if got := statusOf(s, "Job"); got.Health != plan.Ready {
		t.Fatalf("a Job that has succeeded is %+v", got)
	}

	unseen := job("unseen", e2e.Crashes)
	s.Options.NoWait = true
	s.Allow(code.SuspiciousPrune, "app")
	s.Apply(unseen)
	s.Kube.AwaitGone(unseen)
	s.Options.NoWait = false
	s.Try(unseen).Is(plan.Unchanged).Finds(plan.Unchecked, code.NotReady, "no run has seen it succeed")
	if got := statusOf(s, "Job"); got.Health != plan.Unknown {
		t.Fatalf("a Job that has failed is %+v", got)
	}
}
