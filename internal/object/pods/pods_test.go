package pods_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/internal/object/pods"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestAPodGivesItsOwnReason(t *testing.T) {
	for status, want := range map[string]string{
		`{conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "no node\nfits"}]}`: "Pod p: Unschedulable: no node fits",
		`{phase: Failed, reason: Evicted}`: "Pod p: Evicted",
		`{initContainerStatuses: [{name: init, state: {waiting: {reason: ImagePullBackOff}}}],
		  containerStatuses: [{name: app, state: {waiting: {reason: PodInitializing}}}]}`: "Pod p, container init: ImagePullBackOff",
		`{containerStatuses: [{name: app, state: {waiting: {reason: CrashLoopBackOff}},
		  lastState: {terminated: {reason: OOMKilled, exitCode: 137}}}]}`: "Pod p, container app: CrashLoopBackOff: it last ended with OOMKilled, exit code 137",
		`{containerStatuses: [{name: app, state: {waiting: {reason: ContainerCreating}}}]}`:      "",
		`{phase: Succeeded, containerStatuses: [{name: a, state: {terminated: {exitCode: 1}}}]}`: "",
	} {
		pod := parse[corev1.Pod](t, "{metadata: {name: p}, status: "+status+"}")
		if got := pods.NewestTrouble([]corev1.Pod{pod}).AppendTo(""); got != want {
			t.Errorf("%s gives %q, want %q", status, got, want)
		}
	}
}

func TestWhichPodsARollingUpdateReaches(t *testing.T) {
	for spec, want := range map[string]bool{
		`{replicas: 3}`:                                   true,
		`{replicas: 2}`:                                   false,
		`{replicas: 2, ordinals: {start: 1}}`:             true,
		`{replicas: 3, updateStrategy: {type: OnDelete}}`: false,
		`{replicas: 4, updateStrategy: {rollingUpdate: {partition: 2}}}`: true,
		`{replicas: 4, updateStrategy: {rollingUpdate: {partition: 3}}}`: false,
	} {
		set := parse[appsv1.StatefulSet](t, "{metadata: {name: db}, spec: "+spec+"}")
		if got := pods.RollingUpdateReaches(set, parse[corev1.Pod](t, "{metadata: {name: db-2}}")); got != want {
			t.Errorf("%s gives %t", spec, got)
		}
	}
}
