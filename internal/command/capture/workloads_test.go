package capture

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

// The cases take turns, since a capture looks at every namespace.
func TestACaptureWaitsForEveryWorkload(t *testing.T) {
	client := sandboxtest.NewClient(t, sandboxtest.Config(t))
	cluster, err := kube.New(sandboxtest.Config(t))
	if err != nil {
		t.Fatal(err)
	}
	await := func(want ...string) {
		t.Helper()
		sandboxtest.Eventually(t, func() error {
			now, err := workloads{cluster: cluster}.state(t.Context())
			got := fmt.Sprintf("[%s] %v", now.starting, err)
			if slices.ContainsFunc(want, func(part string) bool { return !strings.Contains(got, part) }) {
				return fmt.Errorf("got %s, want %q", got, want)
			}
			return nil
		})
	}
	const nothing = "[] <nil>"
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet", "Job"} {
		version, selector, policy := "apps/v1", "selector: {matchLabels: {app: a}},", "Always"
		if kind == "Job" {
			version, selector, policy = "batch/v1", "", "Never"
		}
		workload := fixture.Objects(fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: a, namespace: default}, spec: {%s
			template: {metadata: {labels: {app: a}}, spec: {restartPolicy: %s, serviceAccountName: absent, nodeSelector: {disk: fast},
			containers: [{name: a, image: example.com/a}]}}}}`, version, kind, selector, policy))[0]
		client.Apply(withAPod(workload, topology.WorkloadOf(workload)))
		await(" default/a", `"absent" not found`)
		client.Delete(workload)
		await(nothing)
	}

	// The failed Pods of a Job stay, and their main containers wait for ever.
	job := fixture.Objects(`{apiVersion: batch/v1, kind: Job, metadata: {name: b, namespace: default}, spec: {backoffLimit: 1000,
		template: {spec: {restartPolicy: Never, initContainers: [{name: first, image: example.com/dunnage-crash}],
		containers: [{name: main, image: example.com/b}]}}}}`)[0]
	client.Apply(job)
	sandboxtest.Eventually(t, func() error {
		live, err := cluster.Core.BatchV1().Jobs("default").Get(t.Context(), "b", metav1.GetOptions{})
		if err == nil && live.Status.Failed == 0 {
			return errors.New("no Pod has failed")
		}
		return err
	})
	job.Object["spec"].(map[string]any)["suspend"] = true
	client.Apply(job)
	await(nothing)
}
