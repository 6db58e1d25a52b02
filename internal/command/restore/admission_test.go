package restore

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func TestADenialIsFoundFirstAndARefusedOwnerIsLinkedLater(t *testing.T) {
	s := newScene(t, "parent")
	s.own(s.thing("child"), s.thing("parent"))
	b := s.backUp()
	s.Delete(s.thing("child"))
	s.Delete(s.thing("parent"))
	binding := s.deny("things", "object.metadata.name != 'parent'", `"'no parents'"`, s.thing("parent"))

	s.wantDetail(s.check(b, Options{}, "error restore-invalid").Findings[0], "no parents")
	p := s.check(b, Options{Allow: []plan.Permit{{Code: code.RestoreInvalid, Object: s.CRDName}}}, "accepted restore-invalid")
	result, err := Run(t.Context(), p, RunOptions{})
	if s.wantFindings(result.Findings, "error restore-failed"); !errors.Is(err, ErrIncomplete) || result.Created != 1 {
		t.Fatalf("got %+v, %v", result, err)
	}

	s.Delete(binding)
	sandboxtest.Eventually(t, func() error { return s.dryRun(s.thing("parent")) })
	s.restore(s.check(b, Options{}), plan.RestoreCounts{Created: 2})
	s.wantOwners(s.thing("child"), s.thing("parent"))
}

func TestADenialDoesNotQuoteASecret(t *testing.T) {
	s := newScene(t)
	secret := sandboxtest.Ref("v1", "Secret", s.Namespace, "key")
	secret.Object["data"] = map[string]any{"key": "c3dvcmRmaXNo"}
	s.Apply(secret)
	b := s.backUp(backup.Kind{Resource: meta.Core("secrets"), Objects: []bundle.Ref{{Namespace: s.Namespace, Name: "key"}}})
	s.Delete(secret)
	s.deny("secrets", "false", `"'weak: ' + object.data.key"`, secret)

	p := s.check(b, Options{Allow: []plan.Permit{{Code: code.RestoreInvalid, Object: "secrets"}}}, "accepted restore-invalid")
	result, _ := Run(t.Context(), p, RunOptions{})
	if said := fmt.Sprint(p.Findings, result.Findings); strings.Contains(said, "c3dvcmRmaXNo") || strings.Count(said, "weak: ") != 2 {
		t.Errorf("said %s", said)
	}
}

func (s scene) dryRun(object *unstructured.Unstructured) error {
	resource, _ := apimeta.UnsafeGuessKindToResource(object.GroupVersionKind())
	_, err := s.Cluster.Create(s.t.Context(), resource, object, kube.Write{DryRun: true})
	return err
}

// deny adds an admission policy to the namespace, waits until it refuses the example, and returns its binding.
func (s scene) deny(resource, rule, message string, example *unstructured.Unstructured) *unstructured.Unstructured {
	sandboxtest.Since(s.t, "1.30")
	objects := fixture.Objects(fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE], resources: [%s], scope: Namespaced}]
  validations: [{expression: %q, messageExpression: %s}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, s.Namespace, resource, rule, message))
	s.Apply(objects...)
	sandboxtest.Eventually(s.t, func() error {
		if err := s.dryRun(example); !kube.Inadmissible(err) {
			return fmt.Errorf("the policy is not in force: %w", err)
		}
		return nil
	})
	return objects[1]
}

func TestAUserWithPermissionsInOneNamespace(t *testing.T) {
	s := newScene(t, "a")
	s.patch("a", `{"status":{"phase":"Running"}}`, "status")
	named := backup.Kind{Resource: s.Things("v1"), Objects: []bundle.Ref{{Namespace: s.Namespace, Name: "a"}}}
	administrators := s.backUp(named)
	user := s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.Header.Set("Impersonate-User", s.Namespace)
		return next.RoundTrip(r)
	})
	grant := func(resources string, done func() error) {
		s.Apply(fixture.Objects(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: user, namespace: %[1]s},
  rules: [{apiGroups: ["", %[2]s], resources: [%[3]s], verbs: ["*"]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: user, namespace: %[1]s},
  roleRef: {kind: Role, name: user}, subjects: [{kind: User, name: %[1]s}]}`, s.Namespace, s.Group, resources))...)
		sandboxtest.Eventually(t, done)
	}
	restore := func(b *backup.Backup) plan.Restored {
		s.Delete(s.thing("a"))
		p, err := Check(t.Context(), user, b, Options{})
		s.Check(err)
		s.wantFindings(p.Findings, "unchecked not-validated")
		return s.restore(p, plan.RestoreCounts{Created: 1})
	}
	var info plan.BackupInfo
	grant("secrets, things", func() (err error) {
		info, err = backup.Create(t.Context(), user, backup.Target{Namespace: s.Namespace}, backup.Request{Kinds: []backup.Kind{named}})
		return err
	})
	own, err := backup.Open(t.Context(), user, s.Namespace, info.Name)
	s.Check(err)
	s.wantFindings(restore(administrators).Findings, "warning restore-prunes")

	grant("secrets, things, things/status", func() error {
		_, err := user.Dynamic.Resource(s.Things("v1")).Namespace(s.Namespace).Get(t.Context(), "a", metav1.GetOptions{}, "status")
		return err
	})
	s.wantFindings(restore(own).Findings)
	s.Await(s.thing("a"), "{.spec.size} {.status.phase}", "1 Running")

	// A custom kind that was named by its resource has its CRD in an administrator's backup.
	s.DeleteCRD(s.CRDName)
	s.restore(s.check(administrators, Options{WithCRDs: true}), plan.RestoreCounts{Created: 1})
}

func TestObjectsBehindAConversionWebhook(t *testing.T) {
	s := scene{kindtest.New(t), t}
	f := fixture.New(s.Group, s.Namespace)
	widgets, old := backup.Kind{CRD: f.WidgetCRDName(), All: true}, f.Widget("a", fixture.V1alpha1, 3)
	s.Apply(f.Operator(fixture.Options{})[0], old)

	// With no backend, only the version that the object is stored in answers.
	s.RollOut(f, fixture.Options{Version: 2, ScaledToZero: true})
	unconverted := s.backUp(widgets)
	s.want(old, unconverted.Kinds, []plan.BackupKind{{Name: widgets.CRD, Objects: 1, Unread: []string{fixture.V1}}})
	s.want(old, s.content(unconverted)[0].Object["spec"], old.Object["spec"])

	s.RollOut(f, fixture.Options{Version: 2})
	s.Await(f.Widget("a", fixture.V1, 0), "{.status.conditions[0].status}", "True")
	b := s.backUp(widgets)
	s.DeleteCRD(widgets.CRD)
	s.Delete(sandboxtest.Ref("apps/v1", "Deployment", s.Namespace, fixture.Name))
	s.Delete(sandboxtest.Ref("v1", "Service", s.Namespace, fixture.Name))

	s.restore(s.check(b, Options{WithCRDs: true}, "warning converter-gone"), plan.RestoreCounts{Created: 1})
	s.Await(f.Widget("a", fixture.V1, 0), "{.spec} {.status.conditions[0].status}", `{"color":"blue","dimensions":{"size":3}} True`)
	if meta.ConversionWebhook(s.CRD(widgets.CRD)) != nil {
		t.Error("the CRD names a webhook that is not there")
	}

	// After a downgrade, the backup has the shape that the old CRD needs.
	_, err := s.Cluster.Dynamic.Resource(f.Widgets(fixture.V1)).Namespace(s.Namespace).
		Patch(t.Context(), "a", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	s.Check(err)
	s.DeleteCRD(widgets.CRD)
	s.Apply(f.Operator(fixture.Options{})[0])
	s.Check(s.Cluster.AwaitCRD(t.Context(), s.CRD(widgets.CRD)))
	s.restore(s.check(b, Options{}), plan.RestoreCounts{Created: 1})
	s.Check(s.TryApply(old))
	s.Await(old, "{.spec}", `{"colour":"blue","size":3}`)
}
