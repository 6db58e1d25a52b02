package lifecycle_test

import (
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/exemption"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestAPolicyOfTheReleaseDoesNotLockItsRecord(t *testing.T) {
	s := e2e.NewScene(t)
	app, probe := s.Settings("app", "1"), s.SecretWith("probe", "1")
	policy := denyUnless(s, "closed", "CREATE, UPDATE, DELETE", "secrets, leases", "false")
	s.Apply(app)

	// The policy comes into force during the run, and denies the renewals of its Lease and the record of its end.
	s.Options.Timeout = 12 * time.Second
	s.Try(s.Settings("app", "2"), policy, s.Deployment("stuck", e2e.NeverStart)).Is(plan.WentBack).
		Finds(plan.Warning, code.WebhookSkipped, "policy closed-")
	s.Has(app, "{.data.key}", "1")
	s.Gone(policy...)
	s.WantStates(plan.Succeeded, plan.Failed, plan.Succeeded)

	s.Options.Timeout = time.Minute
	s.Apply(s.Settings("app", "2"), policy)
	awaitDenial(s, probe)
	s.Apply(s.Settings("app", "3"), policy)
	s.Has(policy[0], "{.spec.matchConditions}", "")
	s.Rollback(1).Is(plan.Done)
	s.Has(app, "{.data.key}", "1")
}

func TestAPolicyOfTheReleaseDoesNotDenyTheLockOfItsCRD(t *testing.T) {
	s := e2e.NewScene(t)
	sandboxtest.Since(t, "1.30")
	crd := s.Things(e2e.Coloured)
	policy := s.YAML(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS},
  spec: {validations: [{expression: "false"}], matchConstraints: {resourceRules: [{apiGroups: [apiextensions.k8s.io], apiVersions: [v1],
  operations: [UPDATE], resources: [customresourcedefinitions], resourceNames: [things.$GROUP]}]}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS},
  spec: {policyName: $NS, validationActions: [Deny]}}`)
	s.Apply(s.Things(e2e.Sized))
	s.Apply(crd)
	s.Apply(crd, policy)
	admin := s.AsAdministrator()
	awaitVerdict := func(patch string, denied bool) {
		t.Helper()
		sandboxtest.Eventually(t, func() error {
			dryRun := metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
			_, err := admin.Metadata.Resource(meta.CRDs()).Patch(s.Context(), crd.GetName(), types.MergePatchType, []byte(patch), dryRun)
			if kube.Denied(err) != denied {
				return errors.Join(errors.New("the wrong verdict on "+patch), err)
			}
			return nil
		})
	}
	const locks = `{"metadata": {"annotations": {"` + meta.LockKey + `": "a/b/c"`

	// The exemption lets nothing else through with the lock.
	ref := bundle.Object{Unstructured: policy[0]}.Ref()
	awaitVerdict(locks+`}}}`, true)
	_, err := exemption.Add(s.Context(), admin, s.Release, model.Admitter{Object: ref, Name: ref.Name})
	s.Check(err)
	awaitVerdict(locks+`}}}`, false)
	awaitVerdict(locks+`, "other": "1"}}}`, true)
	awaitVerdict(locks+`}, "labels": {"other": "1"}}}`, true)
	awaitVerdict(locks+`}}, "spec": {"names": {"shortNames": ["th"]}}}`, true)
	s.Check(exemption.Remove(s.Context(), admin, ref))
	awaitVerdict(locks+`}}}`, true)

	s.Rollback(1).Is(plan.Done) // The first stage locks the CRD, once the policy has gone.
	s.Has(crd, "{..colour}", "")
	s.Gone(policy...)
}
