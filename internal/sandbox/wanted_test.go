//go:build !nosandbox && unix

package sandbox_test

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	sandboxinfo "dunnage.dev/dunnage/internal/sandbox/info"
	"dunnage.dev/dunnage/internal/sandbox/pull"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

func TestOnlyAnInstallersWorkloadsArePulled(t *testing.T) {
	t.Parallel()
	const image = "example.com/both:1"
	ctx, namespace, client := t.Context(), sandboxtest.Namespace(t), kubernetes.NewForConfigOrDie(sandboxtest.Config(t))
	check := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	template := func(name string, policy corev1.RestartPolicy) corev1.PodTemplateSpec {
		return corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}},
			Spec:       corev1.PodSpec{RestartPolicy: policy, Containers: []corev1.Container{{Name: "main", Image: image}}},
		}
	}
	deployments := client.AppsV1().Deployments(namespace)
	for name, manager := range map[string]string{"operator": "dunnage", "operand": "the-operator"} {
		pod := template(name, corev1.RestartPolicyAlways)
		check(deployments.Create(ctx, &appsv1.Deployment{
			ObjectMeta: pod.ObjectMeta, Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}, Template: pod},
		}, metav1.CreateOptions{FieldManager: manager}))
	}
	check(deployments.Patch(ctx, "operand", types.MergePatchType, []byte(`{"spec":{"replicas":2}}`), metav1.PatchOptions{FieldManager: "kubectl-patch"}))
	hook, bare := template("hook", corev1.RestartPolicyNever), template("bare", corev1.RestartPolicyNever)
	check(client.BatchV1().Jobs(namespace).Create(ctx, &batchv1.Job{ObjectMeta: hook.ObjectMeta, Spec: batchv1.JobSpec{Template: hook}},
		metav1.CreateOptions{FieldManager: "helm"}))
	check(client.CoreV1().Pods(namespace).Create(ctx, &corev1.Pod{ObjectMeta: bare.ObjectMeta, Spec: bare.Spec}, metav1.CreateOptions{FieldManager: "kubectl-run"}))

	given := &pull.Given{}
	given.Add(image)
	for name, installed := range map[string]bool{"operator": true, "hook": true, "bare": true, "operand": false} {
		var pod corev1.Pod
		sandboxtest.Eventually(t, func() error {
			pods, err := client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: "app=" + name})
			if err != nil || len(pods.Items) == 0 {
				return fmt.Errorf("%s has no Pod: %w", name, err)
			}
			pod = pods.Items[0]
			return nil
		})
		for _, c := range []struct {
			info sandboxinfo.Info
			want bool
		}{
			{sandboxinfo.Info{}, false},
			{sandboxinfo.Info{Pull: sandboxinfo.Pull{Installed: true}}, installed},
			{sandboxinfo.Info{Pull: sandboxinfo.Pull{Patterns: []string{"*/both"}}}, true},
			{sandboxinfo.Info{Pull: sandboxinfo.Pull{Patterns: []string{"*/other"}}}, false},
			{sandboxinfo.Info{Pull: sandboxinfo.Pull{Installed: true}, Run: []string{image}}, false},
		} {
			if got, err := pull.Wanted(ctx, client, c.info, given, &pod, image); got != c.want || err != nil {
				t.Errorf("%s with %+v: got %t, %v", name, c.info, got, err)
			}
		}
	}
}
