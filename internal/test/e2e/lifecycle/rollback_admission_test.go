package lifecycle_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

// policyOn returns an admission policy on a resource of the scene's namespace, and its binding. Each spec is completed by the given text.
func policyOn(s *e2e.Scene, kind, name, operations, resource, spec, binding string) e2e.Objects {
	return s.YAML(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: %[1]sAdmissionPolicy, metadata: {name: %[2]s-$NS},
  spec: {%[5]s, matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
  resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [%[3]s], resources: [%[4]s]}]}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: %[1]sAdmissionPolicyBinding, metadata: {name: %[2]s-$NS},
  spec: {policyName: %[2]s-$NS, %[6]s}}`, kind, name, operations, resource, spec, binding))
}

func denyUnless(s *e2e.Scene, name, operations, resource, expression string) e2e.Objects {
	sandboxtest.Since(s.T, "1.30")
	spec := fmt.Sprintf("validations: [{expression: %q}]", expression)
	return policyOn(s, "Validating", name, operations, resource, spec, "validationActions: [Deny]")
}

// awaitDenial waits until a policy denies the dry run of an object.
func awaitDenial(s *e2e.Scene, object e2e.Object) {
	s.Helper()
	resource := meta.Core(strings.ToLower(object.GetKind()) + "s")
	sandboxtest.Eventually(s.T, func() error {
		_, err := s.AsAdministrator().Apply(s.Context(), resource, object, kube.Write{Manager: "probe", DryRun: true})
		if !kube.Denied(err) {
			return fmt.Errorf("it is not denied: %w", err)
		}
		return nil
	})
}

func TestARollbackPassesThePolicyOfTheRevisionThatItLeaves(t *testing.T) {
	floor := func(s *e2e.Scene, least string) e2e.Objects {
		return denyUnless(s, "floor", "CREATE, UPDATE", "configmaps", "object.metadata.name != 'app' || object.data.key >= '"+least+"'")
	}
	byParameters := func(s *e2e.Scene, least string) e2e.Objects {
		sandboxtest.Since(s.T, "1.30")
		return append(policyOn(s, "Validating", "floor", "CREATE, UPDATE", "configmaps",
			`paramKind: {apiVersion: v1, kind: ConfigMap},
  validations: [{expression: "object.metadata.name != 'app' || object.data.key >= params.data.key"}]`,
			"validationActions: [Deny], paramRef: {name: least, namespace: $NS, parameterNotFoundAction: Deny}"), s.Settings("least", least))
	}
	onlyInTheSecond := func(s *e2e.Scene, least string) e2e.Objects {
		if least == "1" {
			return nil
		}
		return floor(s, least)
	}
	for name, policy := range map[string]func(*e2e.Scene, string) e2e.Objects{
		"it is new": onlyInTheSecond, "it was tightened": floor, "its parameters were tightened": byParameters,
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			old, app := s.Settings("app", "1"), s.Settings("app", "2")
			s.Apply(old, policy(s, "1"))

			s.OnRollback(func() { awaitDenial(s, old) })
			s.Try(app, policy(s, "2"), s.Job("bad", e2e.Crashes)).Is(plan.WentBack)
			s.Has(app, "{.data.key}", "1")

			s.Apply(app, policy(s, "2"))
			awaitDenial(s, old)
			s.Rollback(0).Is(plan.Done)
			s.Has(app, "{.data.key}", "1")
		})
	}
}

func TestADowngradeIsStillJudgedByThePolicyThatItKeeps(t *testing.T) {
	s := e2e.NewScene(t)
	floor := denyUnless(s, "floor", "UPDATE", "configmaps", "object.data.key >= '2'")
	s.Apply(s.Settings("app", "2"), floor)
	awaitDenial(s, s.Settings("app", "1"))
	s.Try(s.Settings("app", "1"), floor).Is(plan.Refused).Finds(plan.Error, code.Denied, "floor-")

	// A policy that takes the place of another is in force before that one goes.
	lower := denyUnless(s, "lower", "UPDATE", "configmaps", "object.data.key >= '1'")
	s.Allow(code.SuspiciousPrune, "app")
	s.Apply(s.Settings("app", "1"), lower).InOrder("PATCH /lower-", "DELETE /floor-", "PATCH configmaps/app")
}

func TestARollbackPassesPoliciesOnItsPodsAndItsDeletions(t *testing.T) {
	s := e2e.NewScene(t)
	app, added := s.Deployment("app", e2e.AnyImage), s.Settings("added", "1")
	s.Apply(app)
	s.Apply(s.Deployment("app", "example.com/app:2"), added,
		denyUnless(s, "images", "CREATE", "pods", "object.spec.containers.all(c, c.image.endsWith(':2'))"),
		denyUnless(s, "keep", "DELETE", "configmaps", "false"))
	awaitDenial(s, s.One(`{apiVersion: v1, kind: Pod, metadata: {name: probe, namespace: $NS}, spec: {containers: [{name: a, image: a}]}}`))
	s.Rollback(0).Is(plan.Done).InOrder("DELETE /images-", "PATCH deployments/app").InOrder("DELETE /keep-", "DELETE configmaps/added")
	s.Has(app, e2e.Image, e2e.AnyImage)
	s.Gone(added)
}

func TestARollbackIsNotUndoneByAMutatingPolicy(t *testing.T) {
	s := e2e.NewScene(t)
	sandboxtest.Since(t, "1.36")
	pin := policyOn(s, "Mutating", "pin", "CREATE, UPDATE", "configmaps", `reinvocationPolicy: Never,
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'key': '2'}}"}}]`, "matchResources: {}")
	app := s.Settings("app", "1")
	s.Apply(app)
	s.Apply(s.Settings("app", "2"), pin)
	sandboxtest.Eventually(t, func() error {
		s.Kube.Apply(s.Settings("probe", "1"))
		if data, _, _ := unstructured.NestedString(s.Live(s.Settings("probe", "")).Object, "data", "key"); data != "2" {
			return errors.New("the policy is not in force")
		}
		return nil
	})
	s.Rollback(0).Is(plan.Done)
	s.Has(app, "{.data.key}", "1")
}

func TestARollbackPassesAWebhookThatIsDownAndInterceptsItsPods(t *testing.T) {
	for name, before := range map[string]func(guard e2e.Objects) e2e.Objects{
		"its configuration is new": func(e2e.Objects) e2e.Objects { return nil },
		"its configuration stays":  func(guard e2e.Objects) e2e.Objects { return e2e.Objects{e2e.With(guard[2], "webhooks", nil)} },
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			guard, app := s.Guard(e2e.AnyImage, "", "pods"), s.Deployment("app", e2e.AnyImage)
			s.Apply(app, before(guard))
			s.Apply(s.Deployment("app", "example.com/app:2"), before(guard))
			// Nothing answers the webhook, whose Service and backend are left out.
			s.Apply(s.Deployment("app", "example.com/app:2"), guard[2])
			s.Rollback(1).Is(plan.Done).InOrder(" webhookconfigurations", "PATCH deployments/app")
			s.Has(app, e2e.Image+" {.status.updatedReplicas}", e2e.AnyImage+" 1")
		})
	}
}

func TestARollbackPassesALimitRangeThatRefusesItsPods(t *testing.T) {
	s := e2e.NewScene(t)
	needing := func(memory string) e2e.Object {
		container := map[string]any{"name": "main", "image": e2e.AnyImage, "resources": map[string]any{"limits": map[string]any{"memory": memory}}}
		return e2e.With(s.Deployment("app", ""), "spec/template/spec/containers", []any{container})
	}
	s.Apply(needing("2Gi"))
	s.Apply(needing("1Gi"), `{apiVersion: v1, kind: LimitRange, metadata: {name: small, namespace: $NS},
  spec: {limits: [{type: Container, max: {memory: 1Gi}}]}}`)
	s.Rollback(0).Is(plan.Done).InOrder("DELETE limitranges/small", "PATCH deployments/app")
}

func TestARollbackPassesALimitRangeThatRefusesItsPVC(t *testing.T) {
	pvc := func(s *e2e.Scene, name, tier string) e2e.Object {
		return s.One(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, namespace: $NS, labels: {tier: %s}},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}}`, name, tier)
	}
	atMost := func(s *e2e.Scene, size string) e2e.Objects {
		if size == "" {
			return nil
		}
		return e2e.Objects{s.One(`{apiVersion: v1, kind: LimitRange, metadata: {name: sizes, namespace: $NS},
  spec: {limits: [{type: PersistentVolumeClaim, max: {storage: %s}}]}}`, size)}
	}
	for name, before := range map[string]string{"it is new": "", "it was tightened": "100Gi"} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			s.Apply(pvc(s, "data", "cold"), atMost(s, before))
			s.Apply(pvc(s, "data", "hot"), atMost(s, before))
			s.Apply(pvc(s, "data", "hot"), atMost(s, "1Gi"))
			sandboxtest.Eventually(t, func() error {
				_, err := s.AsAdministrator().Create(s.Context(), meta.Core("persistentvolumeclaims"), pvc(s, "probe", "hot"), kube.Write{DryRun: true})
				if !kube.BreaksLimitRange(err) {
					return errors.Join(errors.New("the limit range is not in force"), err)
				}
				return nil
			})
			s.Rollback(1).Is(plan.Done).InOrder(" limitranges/sizes", "PATCH persistentvolumeclaims/data")
			s.Has(pvc(s, "data", "cold"), "{.metadata.labels.tier}", "cold")
		})
	}
}

func TestALimitRangeThatStaysRefusesAPVCInThePlan(t *testing.T) {
	s := e2e.NewScene(t)
	atMost := func(name, size string) e2e.Object {
		return s.One(`{apiVersion: v1, kind: LimitRange, metadata: {name: %s, namespace: $NS},
  spec: {limits: [{type: PersistentVolumeClaim, max: {storage: %s}}]}}`, name, size)
	}
	pvc := s.One(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: $NS},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}}`)
	s.Kube.Apply(atMost("theirs", "1Gi"))
	s.Apply(atMost("ours", "100Gi"))
	sandboxtest.Eventually(t, func() error {
		if _, err := s.AsAdministrator().Create(s.Context(), meta.Core("persistentvolumeclaims"), pvc, kube.Write{DryRun: true}); err == nil {
			return errors.New("the limit range is not in force")
		}
		return nil
	})
	if e := s.Try(atMost("ours", "200Gi"), pvc).Is(plan.Refused); !e.Plan.Findings.Refused() {
		t.Errorf("the plan has no error: %s", e)
	}
}

func TestANewPolicyDoesNotDenyThePruningOfItsOwnUpgrade(t *testing.T) {
	s := e2e.NewScene(t)
	dropped := s.Settings("dropped", "1")
	s.Apply(s.Settings("app", "1"), dropped)
	s.Apply(s.Settings("app", "2"), denyUnless(s, "keep", "DELETE", "configmaps", "false")).
		InOrder("DELETE configmaps/dropped", "PATCH policybindings/keep-")
	s.Gone(dropped)
}

func TestARollbackPassesAQuotaThatHasNoRoomForItsObjects(t *testing.T) {
	s := e2e.NewScene(t)
	app := s.Settings("app", "1")
	service := s.One(`{apiVersion: v1, kind: Service, metadata: {name: web, namespace: $NS}, spec: {ports: [{port: 80}]}}`)
	quota := s.One(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: none, namespace: $NS}, spec: {hard: {services: "0"}}}`)
	s.Apply(app, service)
	s.Allow(code.SuspiciousPrune, s.Release.Name)
	s.Apply(app, quota)
	// The sandbox has no quota controller, and admission goes by the status.
	_, err := s.Kube.Core.CoreV1().ResourceQuotas(s.Namespace).Patch(s.Context(), "none", types.MergePatchType,
		[]byte(`{"status":{"hard":{"services":"0"},"used":{"services":"0"}}}`), metav1.PatchOptions{}, "status")
	s.Check(err)
	sandboxtest.Eventually(t, func() error {
		if _, err := s.AsAdministrator().Create(s.Context(), meta.Core("services"), service, kube.Write{DryRun: true}); !kube.ExceedsQuota(err) {
			return errors.Join(errors.New("the quota is not in force"), err)
		}
		return nil
	})
	s.Rollback(0).Is(plan.Done).InOrder("DELETE resourcequotas/none", "PATCH services/web")
	s.Exists(service)
}
