//go:build !nosandbox && unix

package sandbox_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

func TestWorkloadsRollOut(t *testing.T) {
	t.Parallel()
	for kind, status := range map[string]string{
		"Deployment":  "{.status.replicas} {.status.updatedReplicas} {.status.availableReplicas}",
		"StatefulSet": "{.status.replicas} {.status.updatedReplicas} {.status.availableReplicas}",
		"DaemonSet":   "{.status.desiredNumberScheduled} {.status.updatedNumberScheduled} {.status.numberAvailable}",
	} {
		t.Run(kind, func(t *testing.T) {
			s := newScene(t)
			s.Await(s.workload(kind, "a", "example.com/a:1", ""), "{.status.observedGeneration} "+status, "1 1 1 1")
			s.Await(s.workload(kind, "a", "example.com/a:2", ""), "{.status.observedGeneration} "+status, "2 1 1 1")
		})
	}
}

func TestTheAPIServerWritesUnderItsUsualName(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Await(s.crd("{strategy: None}"), `{.metadata.managedFields[?(@.subresource=="status")].manager}`, "kube-apiserver")
	s.Await(sandboxtest.Ref("v1", "Namespace", "", "kube-system"), "{.metadata.managedFields[*].manager}", "kube-apiserver")
}

func TestJobs(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {namespace: $NS, name: %s}, spec: {
		template: {spec: {restartPolicy: %s, containers: [{name: main, image: %s}]}}, %s}}`
	done := s.add(job, "done", "Never", "a", "")
	fleeting := s.add(job, "fleeting", "OnFailure", "a", "ttlSecondsAfterFinished: 0")
	never := s.add(job, "never", "Never", "dunnage-crash", "backoffLimit: 1")
	onFailure := s.add(job, "on-failure", "OnFailure", "dunnage-crash", "backoffLimit: 1")
	s.Await(done, condition("Complete", "status"), "True")
	s.AwaitGone(fleeting)
	s.Await(never, condition("Failed", "reason"), "BackoffLimitExceeded")
	s.Await(onFailure, condition("Failed", "reason"), "BackoffLimitExceeded")
}

func TestNamespaceIsFurnishedAndEmptied(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Await(sandboxtest.Ref("v1", "ConfigMap", s.namespace, "kube-root-ca.crt"), `{.data.ca\.crt}`, string(s.sandbox.Config().CAData))
	deployment := s.workload("Deployment", "a", "a", "")
	s.Await(deployment, "{.status.readyReplicas}", "1")
	s.crd("{strategy: None}")
	s.Apply(s.thing("v1"))
	held := s.add(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: $NS, name: held, finalizers: [example.com/hold]}}`)

	if err := s.Core.CoreV1().Namespaces().Delete(t.Context(), s.namespace, metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	namespace := sandboxtest.Ref("v1", "Namespace", "", s.namespace)
	s.Await(namespace, condition("NamespaceFinalizersRemaining", "status"), "True")
	s.AwaitGone(deployment)
	s.AwaitGone(s.thing("v1"))
	held.SetFinalizers(nil)
	s.Apply(held)
	s.AwaitGone(namespace)
}

func TestForegroundDeleteTakesThePods(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	deployment := s.workload("Deployment", "a", "a", "replicas: 2")
	s.Await(deployment, "{.status.readyReplicas}", "2")
	options := metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationForeground)}
	if err := s.Core.AppsV1().Deployments(s.namespace).Delete(t.Context(), "a", options); err != nil {
		t.Fatal(err)
	}
	s.AwaitGone(deployment)
	if pods, err := s.Core.CoreV1().Pods(s.namespace).List(t.Context(), metav1.ListOptions{}); err != nil || len(pods.Items) > 0 {
		t.Errorf("Pods: %v, %v", pods, err)
	}
}

func TestCollectorFollowsAKindThatComesAndGoes(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	for range 2 {
		crd := s.crd("{strategy: None}")
		s.Apply(s.thing("v1"))
		owner := s.Await(s.thing("v1"), "{.spec.size}", "3")
		owned := s.owned(owner)
		s.Delete(owner)
		s.AwaitGone(owned)
		s.Delete(crd)
	}
}

func TestClusterRolesAggregate(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	const role = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, %s}`
	s.add(role, `metadata: {name: $NS-part, labels: {part-of: $NS}}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]`)
	s.Await(s.add(role, `metadata: {name: $NS}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: $NS}}]}`), "{.rules[*].resources[*]}", "pods")
}

func TestClaimIsBoundAndReclaimed(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	claim := s.add(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: $NS, name: data},
		spec: {accessModes: [ReadWriteOnce], storageClassName: any, resources: {requests: {storage: 1Gi}}}}`)
	claim = s.Await(claim, "{.status.phase} {.status.capacity.storage}", "Bound 1Gi")
	volume := s.Await(sandboxtest.Ref("v1", "PersistentVolume", "", "pvc-"+string(claim.GetUID())), "{.status.phase}", "Bound")
	s.Delete(claim)
	s.AwaitGone(volume)
}

func TestLoadBalancerGetsAnAddress(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	service := s.add(`{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: a}, spec: {type: LoadBalancer, ports: [{port: 80}]}}`)
	s.Await(service, "{.status.loadBalancer.ingress[*].ip}", "127.0.0.1")
}
