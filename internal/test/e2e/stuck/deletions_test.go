package stuck_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/internal/test/fixture"
)

const hold = "example.org/hold"

func (c *clinic) claim(name string) e2e.Object {
	return c.One(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, namespace: $NS},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name)
}

// stopOperator leaves a Widget with the finalizer of an operator that is scaled to zero.
func (c *clinic) stopOperator(options fixture.Options) (widget e2e.Object) {
	c.Kube.Apply(c.Operator(options)...)
	widget = c.Theirs("w", fixture.V1alpha1, 1)
	c.Scale(fixture.Name, 0)
	c.awaitOperatorGone()
	return widget
}

func (c *clinic) awaitOperatorGone() {
	sandboxtest.Eventually(c.T, func() error {
		pods, err := c.Kube.Core.CoreV1().Pods(c.Namespace).List(c.Context(), metav1.ListOptions{LabelSelector: "app=" + fixture.Name})
		if err == nil && len(pods.Items) > 0 {
			err = errors.New("the operator still has a Pod")
		}
		return err
	})
}

func TestAStoppedControllerIsStartedToCleanUp(t *testing.T) {
	c := open(e2e.NewScene(t))
	c.stopOperator(fixture.Options{})
	c.remove(c.WidgetCRD())
	f := c.await(1, "error finalizer Widget", c.Finalizer(), "operator is scaled to zero", "deletion of CustomResourceDefinition widgets.")
	c.repair(f, 0)
	c.WantCleanedUp("w", true)
	c.Kube.AwaitGone(c.WidgetCRD())
}

func TestAControllerThatServesTheBlockingWebhookIsOneCause(t *testing.T) {
	c := open(e2e.NewScene(t))
	widget := c.stopOperator(fixture.Options{Webhooks: true})
	c.remove(widget)
	// Each of the two webhook configurations has a finding, and the Widget has none.
	c.repair(c.await(2, "error no-backend Mutating", "operator is scaled to zero", "blocks the deletion of Widget"), 0)
	c.Kube.AwaitGone(widget)
	c.WantCleanedUp("w", true)
}

func TestAControllerWithoutPermissionGetsIt(t *testing.T) {
	c := open(e2e.NewScene(t))
	c.Kube.Apply(c.Operator(fixture.Options{})...)
	widget := c.Theirs("w", fixture.V1alpha1, 1)
	role, err := c.Kube.Core.RbacV1().ClusterRoles().Get(c.Context(), c.Group, metav1.GetOptions{})
	c.Check(err)
	role.Rules[0].Verbs = []string{"get", "list", "watch"}
	_, err = c.Kube.Core.RbacV1().ClusterRoles().Update(c.Context(), role, metav1.UpdateOptions{})
	c.Check(err)
	config := rest.CopyConfig(c.Config)
	config.Impersonate.UserName = "system:serviceaccount:" + c.Namespace + ":" + fixture.Name
	sandboxtest.Eventually(t, func() error {
		if err := sandboxtest.NewClient(t, config).TryApply(widget); !apierrors.IsForbidden(err) {
			return fmt.Errorf("the operator may still patch: %w", err)
		}
		return nil
	})
	c.remove(widget)
	f := c.await(1, "error finalizer Widget", "operator has no permission")
	if exit, _, all := c.run("dunnage", "doctor", "--kubeconfig", c.kubeconfig, "--fix", f.Repairs[0].Command[3], "--yes"); exit != 1 {
		t.Fatal("permissions were granted without --allow:", all)
	}
	wider := c.One(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "dunnage-doctor:$NS:operator:widgets.$GROUP"},
  rules: [{apiGroups: [$GROUP], resources: ["*"], verbs: ["*"]}]}`)
	c.Kube.Apply(wider)
	_, _, all := c.run(append(f.Repairs[0].Command, "--yes")...)
	c.Check(lacks(all, "has other rules than the plan's"))
	c.remove(wider)
	c.repair(f, 0)
	c.WantCleanedUp("w", true)
}

func TestNoPermissionOnABuiltInKindIsGranted(t *testing.T) {
	c := open(e2e.NewScene(t))
	secret := held(c.SecretWith("key", "x"), hold)
	c.Kube.Apply(c.Deployment(c.Kube.Manager, e2e.AnyImage), secret) // Its name is that of the finalizer's field manager.
	c.remove(secret)
	f := c.await(1, "has no permission")
	exit, _, all := c.run("dunnage", "doctor", "--kubeconfig", c.kubeconfig, "--fix", f.Repairs[0].Command[3], "--yes", "--timeout=1s",
		"--allow", "forbidden=ServiceAccount/"+c.Namespace+"/default")
	if exit != 1 || strings.Contains(all, "ClusterRole") {
		t.Fatal(all)
	}
	c.repair(f, 0)
	c.Gone(secret)
}

func TestAControllerOutsideTheClusterIsNotCalledMissing(t *testing.T) {
	c := open(e2e.NewScene(t))
	widget, ingress := held(c.Widget("w", fixture.V1alpha1, 1), c.Finalizer()), held(c.Settings("cloud", "x"), "networking.gke.io/neg")
	c.Kube.Apply(c.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS},
  rules: [{apiGroups: [$GROUP], resources: [widgets, widgets/status], verbs: [update]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS}, subjects: [{kind: User, name: "cloud:$NS"}]}`)...)
	c.Kube.Apply(c.WidgetCRD(), widget, ingress)
	c.remove(widget)
	c.remove(ingress)
	if found := c.findings(); len(found) > 0 {
		t.Fatal(text(found...))
	}
	if found := text(c.findingsIn(time.Hour)...); strings.Count(found, "seems to run outside the cluster") != 2 {
		t.Fatal(found)
	}
}

func TestACrashingControllerIsNamed(t *testing.T) {
	c := open(e2e.NewScene(t))
	c.Kube.Apply(c.Operator(fixture.Options{Image: e2e.Crashes})...)
	widget := held(c.Widget("w", fixture.V1alpha1, 1), c.Finalizer())
	c.Kube.Apply(widget)
	c.remove(widget)
	c.repair(c.await(1, "error finalizer Widget", "operator is down", "CrashLoopBackOff"), 0)
	c.Gone(widget)
}

func TestADeletionUnderWayIsNoAlarm(t *testing.T) {
	c := open(e2e.NewScene(t))
	c.Kube.Apply(c.Operator(fixture.Options{Image: e2e.AnyImage})...) // It runs, and is slow.
	c.awaitPods(c.Controller(), "1")
	widget := held(c.Widget("w", fixture.V1alpha1, 1), c.Finalizer())
	balancer := held(c.Settings("cloud", "x"), "service.kubernetes.io/load-balancer-cleanup")
	c.Kube.Apply(widget, balancer)
	c.remove(widget)
	c.remove(balancer)
	if found := c.findings(); len(found) > 0 {
		t.Fatal(text(found...))
	}
	c.Check(lacks(text(c.findingsIn(time.Hour)...), "warning finalizer Widget", "operator is running", "error finalizer ConfigMap"))
}

func TestANamespaceIsTracedToTheFinalizerOfItsContents(t *testing.T) {
	c := open(e2e.NewScene(t))
	namespace := c.NamespaceNamed(c.Namespace)
	c.Kube.Apply(c.Things(e2e.Sized), held(c.Thing("a", "size: 41"), hold), held(c.Settings("b", "precious"), hold))
	c.AwaitKind("Thing")
	c.remove(namespace)
	f := c.await(1, "error finalizer Namespace", "has 2 objects", hold, "controller is missing")

	unnamed := []string{"dunnage", "doctor", "--kubeconfig", c.kubeconfig, "--yes", "--fix", f.Repairs[0].Command[3]}
	for _, command := range [][]string{unnamed, append(unnamed, "--finalizer", "kubernetes")} {
		if exit, _, all := c.run(command...); exit == 0 || !strings.Contains(all, hold) {
			t.Fatalf("%q was not refused with the finalizer's name: %s", command, all)
		}
	}
	c.Has(c.Settings("b", ""), "{.metadata.finalizers[0]}", hold)

	output := c.repair(f, 0)
	c.Kube.AwaitGone(namespace)
	c.Check(lacks(c.backedUp(output, backup.FallbackNamespace), "precious", `"size":41`))
}

func TestAFinalizerIsNotRemovedAtTheCostOfAVolume(t *testing.T) {
	c := open(e2e.NewScene(t))
	keeps, loses := held(c.Settings("keeps", "x"), hold), held(c.Settings("loses", "x"), hold)
	c.Kube.Apply(keeps, loses)
	c.Kube.Apply(c.OwnedBy(c.claim("kept"), keeps), c.OwnedBy(c.claim("lost"), loses), c.OwnedBy(c.SecretWith("key", "s3cret"), loses))
	c.remove(keeps)
	c.remove(loses)

	f := c.await(2, "ConfigMap "+c.Namespace+"/loses")
	c.Check(lacks(c.repair(f, 1), "volume-data", "lost"))
	c.Has(loses, "{.metadata.finalizers[0]}", hold)
	output := c.repair(f, 0, "--allow", "volume-data=PersistentVolumeClaim/"+c.Namespace+"/lost")
	c.Kube.AwaitGone(c.claim("lost"))
	c.Check(lacks(c.backedUp(output, c.Namespace), `"name":"key"`, `"name":"lost"`, `"name":"loses"`))

	c.repair(c.await(1, "keeps"), 0, "--keep-volumes")
	c.Gone(keeps)
	c.Has(c.claim("kept"), "{.metadata.ownerReferences}{.metadata.deletionTimestamp}", "")
}

func TestAFinalizerStaysIfItsControllerComesBack(t *testing.T) {
	c := open(e2e.NewScene(t))
	widget := held(c.Widget("w", fixture.V1alpha1, 1), c.Finalizer())
	c.Kube.Apply(c.WidgetCRD(), widget)
	c.remove(widget)
	err := c.repairAfter(c.await(1, "controller is missing"), c.Finalizer(), func() {
		c.Kube.Apply(c.Operator(fixture.Options{Image: e2e.AnyImage})...)
		c.awaitPods(c.Controller(), "1")
	})
	c.Check(lacks(fmt.Sprint(err), "operator is running"))
	c.Has(widget, "{.metadata.finalizers[0]}", c.Finalizer())
}

func TestAForegroundDeletionIsTracedToItsDependent(t *testing.T) {
	c := open(e2e.NewScene(t))
	owner := c.Settings("owner", "x")
	c.Kube.Apply(owner)
	dependent := held(c.Settings("dependent", "x"), hold)
	dependent.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(c.Live(owner), owner.GroupVersionKind())})
	c.Kube.Apply(dependent)
	c.remove(owner, client.PropagationPolicy(metav1.DeletePropagationForeground))
	c.repair(c.await(1, "/dependent: is stuck", "blocks the deletion of ConfigMap "+c.Namespace+"/owner"), 0)
	c.Kube.AwaitGone(owner)
}

func TestAPVCIsTracedToItsPod(t *testing.T) {
	c := open(e2e.NewScene(t))
	pod := c.One(`{apiVersion: v1, kind: Pod, metadata: {name: user, namespace: $NS}, spec: {terminationGracePeriodSeconds: 1,
  containers: [{name: main, image: %q}], volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}`, e2e.AnyImage)
	c.Kube.Apply(c.claim("data"), pod)
	c.Kube.Await(pod, "{.status.phase}", "Running")
	c.remove(c.claim("data"))
	f := c.await(1, "error volume-in-use", "in use by 1 Pod")
	if exit, _, all := c.run("dunnage", "doctor", "--kubeconfig", c.kubeconfig, "--fix", f.Repairs[0].Command[3], "--yes"); exit != 1 {
		t.Fatal("a volume was given up without --allow:", all)
	}
	c.repair(f, 0)
	c.Kube.AwaitGone(c.claim("data"))
}

func TestAFinalizerInANamespacesSpecCountsOnceItIsEmpty(t *testing.T) {
	c := open(e2e.NewScene(t))
	namespace := e2e.With(c.NamespaceNamed(c.Namespace+"-spec"), "spec/finalizers", []string{"example.org/billing"})
	inside := e2e.With(held(c.Settings("inside", "x"), hold), "metadata/namespace", namespace.GetName())
	c.Kube.Apply(namespace, inside)
	c.remove(namespace)
	c.repair(c.await(1, "ConfigMap", hold, "blocks the deletion of Namespace"), 0)
	c.repair(c.await(1, "error finalizer Namespace", "example.org/billing"), 0)
	c.Kube.AwaitGone(namespace)
}

func TestObjectsOfAForcedNamespaceAreFound(t *testing.T) {
	c := open(e2e.NewScene(t))
	hidden, namespaces := held(c.Settings("hidden", "x"), hold), c.Kube.Core.CoreV1().Namespaces()
	c.Kube.Apply(hidden)
	c.remove(c.NamespaceNamed(c.Namespace))
	c.await(1, hold)
	sandboxtest.Eventually(t, func() error {
		namespace, err := namespaces.Get(c.Context(), c.Namespace, metav1.GetOptions{})
		if err == nil {
			namespace.Spec.Finalizers = nil
			_, err = namespaces.Finalize(c.Context(), namespace, metav1.UpdateOptions{})
		}
		return err
	})
	f := c.await(2, "warning namespace-missing", "1 object")
	c.repairWithKubectl(f)
	c.repair(c.await(1, hold), 0)
	c.Gone(hidden)
}

func TestAPolicyThatKeepsANamespaceIsQuoted(t *testing.T) {
	c := open(e2e.NewScene(t))
	c.Kube.Apply(c.Settings("kept", "x"))
	c.Deny("configmaps", "DELETE, CREATE, UPDATE", c.Settings("probe", "x")) // The first probe may be created before the policy works.
	c.remove(c.NamespaceNamed(c.Namespace))
	c.await(1, "error stuck-deletion Namespace", "frozen")
}

func TestAPodOnALostNodeIsReportedAfterItsGracePeriod(t *testing.T) {
	c := open(e2e.NewScene(t))
	pod := c.One(`{apiVersion: v1, kind: Pod, metadata: {name: lost, namespace: $NS},
  spec: {nodeName: lost, terminationGracePeriodSeconds: 600, containers: [{name: main, image: %q}]}}`, e2e.AnyImage)
	// The sandbox's node confirms the deletion of every Pod, so a policy refuses its request, which alone has a precondition.
	sandboxtest.Since(t, "1.30")
	c.Kube.Apply(append(c.YAML(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS},
  spec: {matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}]},
  validations: [{expression: "request.namespace != '$NS' || !has(request.options.preconditions)"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS},
  spec: {policyName: $NS, validationActions: [Deny]}}`), pod)...)
	asNode := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(c.UID(pod))), DryRun: []string{metav1.DryRunAll}}
	sandboxtest.Eventually(t, func() error {
		if err := c.Kube.Core.CoreV1().Pods(c.Namespace).Delete(c.Context(), "lost", asNode); !kube.Denied(err) {
			return fmt.Errorf("the policy is not in force: %w", err)
		}
		return nil
	})
	c.remove(pod)
	if found := c.findingsIn(5 * time.Minute); len(found) > 0 {
		t.Fatal(text(found...))
	}
	found := c.findingsIn(time.Hour)
	c.Check(lacks(text(found...), "error stuck-deletion Pod", "its node"))
	c.repairWithKubectl(found[0])
	c.Gone(pod)
}
