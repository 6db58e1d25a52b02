package dunnage_test

import (
	"errors"
	"path"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

// denyCreation has admission refuse objects that match an expression, and waits until create fails. It returns the binding.
func (s *scene) denyCreation(resource, expression string, create func(metav1.CreateOptions) error) object {
	binding := s.one(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s},
  spec: {policyName: %[1]s, validationActions: [Deny]}}`, resource)
	s.kube.Apply(s.one(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [%[1]s]}]},
  validations: [{expression: %[2]q, reason: Forbidden}]}}`, resource, "!("+expression+")"), binding)
	sandboxtest.Eventually(s.T, func() error {
		if create(metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}) == nil {
			return errors.New("the policy is not in force yet")
		}
		return nil
	})
	return binding
}

func TestAKeyOutlastsItsNamespaceWhereKubeSystemTakesNoSecrets(t *testing.T) {
	s := ownScene(t)
	core := s.cluster().Core.CoreV1()
	namespace := func(name string) object {
		return s.one(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, name)
	}
	createKeysNamespace := func(options metav1.CreateOptions) error {
		_, err := core.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: blob.KeysNamespace}}, options)
		return err
	}
	s.denyCreation("secrets", "request.namespace == 'kube-system'", func(options metav1.CreateOptions) error {
		_, err := core.Secrets("kube-system").Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}, options)
		return err
	})
	noKeysNamespace := s.denyCreation("namespaces", "object.metadata.name == '"+blob.KeysNamespace+"'", createKeysNamespace)
	s.kube.Apply(namespace(s.Namespace)) // The release must not own it, or its backups would go to dunnage-system.
	own, vault, login := s.settings("a", "1"), namespace("vault"), s.password("vault", "only-copy")

	// While there is no lasting place, a run that creates or deletes the namespace is refused.
	s.try(own, vault, login).is(plan.Refused).finds(plan.Error, code.Forbidden, "namespace vault does not exist", blob.KeysHint)
	s.apply(own, vault)
	s.apply(own, vault, login)
	s.allow(code.SuspiciousPrune, s.release.Name)
	s.delete(false).is(plan.Refused).finds(plan.Error, code.Forbidden, "this run deletes namespace vault", blob.KeysHint)
	s.try(own).is(plan.Refused).finds(plan.Error, code.Forbidden, "the record has to encrypt", "this run deletes namespace vault")

	// An earlier backup's key keeps its namespace, which says so.
	other := s.sibling("other")
	other.allow(code.SuspiciousPrune, "other")
	other.apply(namespace("safe"))
	other.apply(namespace("safe"), s.password("safe", "older"))
	location := other.apply(namespace("safe")).Backups[0]
	other.delete(false).is(plan.Done).finds(plan.Warning, code.NamespaceKept, "the encryption key of backup "+location, "is lost")

	s.kube.Delete(noKeysNamespace)
	sandboxtest.Eventually(t, func() error { return createKeysNamespace(metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}) })
	location = s.apply(own).Backups[0]
	s.gone(vault)
	if content, omission := s.exported(location); omission != nil || !strings.Contains(content, "b25seS1jb3B5") {
		t.Errorf("the backup has %s, and %v", content, omission)
	}
	s.rollback(2).is(plan.Done)
	s.has(login, "{.data.password}", "b25seS1jb3B5")

	s.kube.Delete(namespace(blob.KeysNamespace))
	s.sibling("third").apply(namespace("fresh"), s.password("fresh", "new"))
	s.exists(namespace(blob.KeysNamespace))
}

func TestABackupOfHelmsRecordHasTheKeysOfItsObjects(t *testing.T) {
	admin := newScene(t)
	first, second := sandboxtest.Namespace(t), sandboxtest.Namespace(t)
	gets := func(s *scene, location string, want error) {
		t.Helper()
		content, omission := s.exported(location)
		if !errors.Is(omission, want) || strings.Contains(content, "sh.helm.release") != (want == nil) {
			t.Errorf("got %s, and %v; want %v", content, omission, want)
		}
	}
	backUp := func(s *scene, record object) string {
		ref := bundle.Object{Unstructured: record}.Ref()
		kind := backup.Kind{Resource: corev1.SchemeGroupVersion.WithResource("secrets"), Objects: []bundle.Ref{ref}}
		info, err := backup.Create(t.Context(), s.cluster(), backup.Target{Namespace: s.Namespace}, backup.Request{Kinds: []backup.Kind{kind}})
		s.check(err)
		return info.Location()
	}
	developer, all := admin.userOf(admin.Namespace), admin.userOf(admin.Namespace, first, second)

	local := admin.helmRecord(1, "deployed", admin.one(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}`))
	gets(developer, backUp(developer, local), nil)

	logins := objects{admin.password(first, "one"), admin.password(second, "two")}
	byAll := backUp(all, admin.helmInstall(logins...))
	gets(all, byAll, nil)
	gets(admin.userOf(admin.Namespace, first), byAll, blob.ErrWithheld)
	gets(admin.userOf(admin.Namespace, second), byAll, blob.ErrWithheld)
	admin.check(backup.Delete(t.Context(), all.cluster(), admin.Namespace, path.Base(byAll)))
	if left := admin.keys(blob.Backup); len(left) > 0 {
		t.Errorf("the key %s/%s is left", left[0].Namespace, left[0].Name)
	}

	taken := admin.apply(logins).Backups
	gets(admin, taken[len(taken)-1], nil)
	gets(developer, taken[len(taken)-1], blob.ErrWithheld)
}

func TestANewBackupEncryptsThoseOfADeletedRelease(t *testing.T) {
	t.Parallel()
	s, location := withGoldenFiles(t)
	s.check(s.cluster().Core.CoreV1().Secrets(s.Namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{},
		metav1.ListOptions{LabelSelector: blob.StoreLabel + "=" + string(blob.Record)}))
	isMarked := func() bool {
		infos, err := backup.List(t.Context(), s.cluster(), s.Namespace)
		s.check(err)
		s.check(backup.CountLastCopies(t.Context(), s.cluster(), infos))
		return slices.ContainsFunc(infos, func(info backup.Info) bool { return info.Unencrypted })
	}
	before, _ := s.exported(location)
	if !isMarked() {
		t.Error("the list does not mark the backup")
	}
	s.apply(s.settings("a", "1"))
	s.backedUp(s.settings("a", "1"))
	s.hides(`"colour":"blue"`)
	if after, omission := s.exported(location); after != before || omission != nil || isMarked() {
		t.Errorf("the backup is still marked, or has %s and %v; want %s", after, omission, before)
	}
	s.steady(s.settings("a", "1"))
}
