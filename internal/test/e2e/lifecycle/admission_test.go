package lifecycle_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestTheReleasesNamespaceIsCreatedWhole(t *testing.T) {
	sandboxtest.Since(t, "1.30")
	s := e2e.NewScene(t)
	s.Kube.Apply(s.YAML(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE]}]},
  validations: [{expression: "!object.metadata.name.startsWith('$NS-') || has(object.metadata.annotations)", message: unpaid}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS},
  spec: {policyName: $NS, validationActions: [Deny]}}`)...)
	awaitRefusal(s, "unpaid", s.NamespaceNamed(s.Namespace+"-bare"))

	for name, scope := range map[string]dunnage.Scope{"all": dunnage.Everything, "crds": dunnage.OnlyCRDs} {
		s.Release.Namespace, s.Options.Scope = s.Namespace+"-"+name, scope
		namespace := e2e.Annotated(s.NamespaceNamed(s.Release.Namespace), "example.com/cost-centre", "7")
		s.Apply(namespace, s.Things(e2e.Sized))
		s.Has(namespace, `{.metadata.annotations.example\.com/cost-centre}`, "7")
	}
}

func TestAPodGetsTheDefaultsOfItsReleasesLimitRange(t *testing.T) {
	s := e2e.NewScene(t)
	limits := s.One(`{apiVersion: v1, kind: LimitRange, metadata: {name: limits, namespace: $NS},
  spec: {limits: [{type: Container, default: {memory: 64Mi}}]}}`)
	s.Apply(s.Deployment("app", e2e.AnyImage), limits).InOrder("PATCH /limitranges/", "PATCH /deployments/")
	pods, err := s.Kube.Core.CoreV1().Pods(s.Namespace).List(t.Context(), metav1.ListOptions{})
	s.Check(err)
	if memory := pods.Items[0].Spec.Containers[0].Resources.Limits.Memory().String(); memory != "64Mi" {
		t.Errorf("the Pod's memory limit is %s", memory)
	}
}

func TestAHookReplacesItselfUnderAFullQuota(t *testing.T) {
	s := e2e.NewScene(t)
	hook := e2e.Hook(s.Job("migrate", e2e.AnyImage), "pre-install,pre-upgrade", "0", "")
	s.Apply(hook, s.Settings("a", "1"))
	first := s.UID(hook)

	// The test is the quota's controller, and notices the deletion only after the first try.
	quotas, one := s.Kube.Core.CoreV1().ResourceQuotas(s.Namespace), corev1.ResourceList{"count/jobs.batch": resource.MustParse("1")}
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "jobs"}, Spec: corev1.ResourceQuotaSpec{Hard: one}}
	quota, err := quotas.Create(t.Context(), quota, metav1.CreateOptions{})
	s.Check(err)
	quota.Status = corev1.ResourceQuotaStatus{Hard: one, Used: one}
	quota, err = quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{})
	s.Check(err)
	awaitRefusal(s, "exceeded quota", hook, s.Settings("a", "1"), s.Job("another", e2e.AnyImage))
	counted := false
	s.Options.OnEvent = func(e plan.Event) {
		if !counted && strings.Contains(e.Message, "exceeded quota") {
			counted, quota.Status.Used = true, corev1.ResourceList{"count/jobs.batch": resource.MustParse("0")}
			if _, err := quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{}); err != nil {
				t.Error(err)
			}
		}
	}
	s.Apply(hook, s.Settings("a", "2"))
	if s.UID(hook) == first {
		t.Error("the hook has not run again")
	}
}

func TestAnotherReleasesControllerMayRegisterAKind(t *testing.T) {
	s := e2e.NewScene(t)
	s.Sibling("engine").Apply(s.Things(`names: {type: object, properties: {kind: {type: string}}}`))
	registered := false
	s.Options.OnEvent = func(e plan.Event) {
		if !registered && e.Type == plan.EventFinished && e.Ref.Kind == "Thing" {
			registered = true
			if err := s.Kube.TryApply(s.GadgetCRD()); err != nil {
				t.Error(err)
			}
		}
	}
	s.Apply(s.Thing("template", "names: {kind: Gadget}"), s.Gadget("own"))
	s.Exists(s.Gadget("own"))

	// The kind is not the release's, and neither are its other objects.
	s.Kube.Apply(s.Gadget("theirs"))
	s.Options.Instances = dunnage.DeleteInstances
	s.Delete(false).Is(plan.Done)
	s.Exists(s.Gadget("theirs"))
}
