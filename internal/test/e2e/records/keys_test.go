package records_test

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
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

// denyCreation has admission refuse objects that match an expression, and waits until create fails. It returns the binding.
func denyCreation(s *e2e.Scene, resource, expression string, create func(metav1.CreateOptions) error) e2e.Object {
	sandboxtest.Since(s.T, "1.30")
	binding := s.One(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s},
  spec: {policyName: %[1]s, validationActions: [Deny]}}`, resource)
	s.Kube.Apply(s.One(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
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
	s := e2e.NewIsolatedScene(t)
	core := cluster(s).Core.CoreV1()
	namespace := func(name string) e2e.Object {
		return s.One(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, name)
	}
	createKeysNamespace := func(options metav1.CreateOptions) error {
		_, err := core.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: blob.KeysNamespace}}, options)
		return err
	}
	denyCreation(s, "secrets", "request.namespace == 'kube-system'", func(options metav1.CreateOptions) error {
		_, err := core.Secrets("kube-system").Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}, options)
		return err
	})
	noKeysNamespace := denyCreation(s, "namespaces", "object.metadata.name == '"+blob.KeysNamespace+"'", createKeysNamespace)
	s.Kube.Apply(namespace(s.Namespace)) // The release must not own it, or its backups would go to dunnage-system.
	own, vault, login := s.Settings("a", "1"), namespace("vault"), password(s, "vault", "only-copy")

	// While there is no lasting place, a run that creates or deletes the namespace is refused.
	s.Try(own, vault, login).Is(plan.Refused).Finds(plan.Error, code.Forbidden, "namespace vault does not exist", blob.KeysHint)
	s.Apply(own, vault)
	s.Apply(own, vault, login)
	s.Allow(code.SuspiciousPrune, s.Release.Name)
	s.Delete(false).Is(plan.Refused).Finds(plan.Error, code.Forbidden, "this run deletes namespace vault", blob.KeysHint)
	s.Try(own).Is(plan.Refused).Finds(plan.Error, code.Forbidden, "the record has to encrypt", "this run deletes namespace vault")

	// An earlier backup's key keeps its namespace, which says so.
	other := s.Sibling("other")
	other.Allow(code.SuspiciousPrune, "other")
	other.Apply(namespace("safe"))
	other.Apply(namespace("safe"), password(s, "safe", "older"))
	location := other.Apply(namespace("safe")).Backups[0]
	other.Delete(false).Is(plan.Done).Finds(plan.Warning, code.NamespaceKept, "the encryption key of backup "+location, "is lost")

	s.Kube.Delete(noKeysNamespace)
	sandboxtest.Eventually(t, func() error { return createKeysNamespace(metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}) })
	location = s.Apply(own).Backups[0]
	s.Gone(vault)
	if content, omission := exported(s, location); omission != nil || !strings.Contains(content, "b25seS1jb3B5") {
		t.Errorf("the backup has %s, and %v", content, omission)
	}
	s.Rollback(2).Is(plan.Done)
	s.Has(login, "{.data.password}", "b25seS1jb3B5")

	s.Kube.Delete(namespace(blob.KeysNamespace))
	s.Sibling("third").Apply(namespace("fresh"), password(s, "fresh", "new"))
	s.Exists(namespace(blob.KeysNamespace))
}

func TestABackupOfHelmsRecordHasTheKeysOfItsObjects(t *testing.T) {
	admin := e2e.NewScene(t)
	first, second := sandboxtest.Namespace(t), sandboxtest.Namespace(t)
	gets := func(s *e2e.Scene, location string, want error) {
		t.Helper()
		content, omission := exported(s, location)
		if !errors.Is(omission, want) || strings.Contains(content, "sh.helm.release") != (want == nil) {
			t.Errorf("got %s, and %v; want %v", content, omission, want)
		}
	}
	backUp := func(s *e2e.Scene, record e2e.Object) string {
		ref := bundle.Object{Unstructured: record}.Ref()
		kind := backup.Kind{Resource: corev1.SchemeGroupVersion.WithResource("secrets"), Objects: []bundle.Ref{ref}}
		info, err := backup.Create(t.Context(), cluster(s), backup.Target{Namespace: s.Namespace}, backup.Request{Kinds: []backup.Kind{kind}})
		s.Check(err)
		return info.Location()
	}
	developer, all := userOf(admin, admin.Namespace), userOf(admin, admin.Namespace, first, second)

	local := admin.HelmRecord(1, "deployed", admin.One(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}`))
	gets(developer, backUp(developer, local), nil)

	logins := e2e.Objects{password(admin, first, "one"), password(admin, second, "two")}
	byAll := backUp(all, admin.HelmInstall(logins...))
	gets(all, byAll, nil)
	gets(userOf(admin, admin.Namespace, first), byAll, blob.ErrWithheld)
	gets(userOf(admin, admin.Namespace, second), byAll, blob.ErrWithheld)
	admin.Check(backup.Delete(t.Context(), cluster(all), admin.Namespace, path.Base(byAll)))
	if left := keys(admin, meta.StoreBackup); len(left) > 0 {
		t.Errorf("the key %s/%s is left", left[0].Namespace, left[0].Name)
	}

	taken := admin.Apply(logins).Backups
	gets(admin, taken[len(taken)-1], nil)
	gets(developer, taken[len(taken)-1], blob.ErrWithheld)
}

func TestANewBackupEncryptsThoseOfADeletedRelease(t *testing.T) {
	t.Parallel()
	s, location := withGoldenFiles(t)
	s.Check(cluster(s).Core.CoreV1().Secrets(s.Namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{},
		metav1.ListOptions{LabelSelector: meta.StoreLabel + "=" + string(meta.StoreRecord)}))
	isMarked := func() bool {
		infos, err := backup.List(t.Context(), cluster(s), s.Namespace)
		s.Check(err)
		s.Check(backup.CountLastCopies(t.Context(), cluster(s), infos))
		return slices.ContainsFunc(infos, func(info plan.BackupInfo) bool { return info.Unencrypted })
	}
	before, _ := exported(s, location)
	if !isMarked() {
		t.Error("the list does not mark the backup")
	}
	s.Apply(s.Settings("a", "1"))
	s.BackedUp(s.Settings("a", "1"))
	hides(s, `"colour":"blue"`)
	if after, omission := exported(s, location); after != before || omission != nil || isMarked() {
		t.Errorf("the backup is still marked, or has %s and %v; want %s", after, omission, before)
	}
	s.Steady(s.Settings("a", "1"))
}

func TestAKeyDoesNotGoWithANamespaceThatIsDeletedWithItsOwner(t *testing.T) {
	// withTenant gives a release a ClusterRole that owns a namespace with a Secret. Its user may store a key only in that namespace.
	withTenant := func(t *testing.T) (admin, user *e2e.Scene, namespace, login e2e.Object) {
		admin = e2e.NewScene(t)
		admin.Allow(code.SuspiciousPrune, admin.Release.Name)
		owner := admin.One(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS-tenant}}`)
		admin.Apply(admin.Settings("a", "1"), owner)
		namespace = admin.OwnedBy(admin.NamespaceNamed(admin.Namespace+"-tenant"), owner)
		login = password(admin, namespace.GetName(), "only-copy")
		admin.Kube.Apply(namespace, login)
		name := "user-of-" + admin.Namespace + "-" + namespace.GetName()
		admin.Kube.Apply(admin.One(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [
  {apiGroups: ["*"], resources: ["*"], verbs: [list, watch]}, {apiGroups: [""], resources: [namespaces], verbs: [get, patch]},
  {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [get, delete]}]}`),
			admin.One(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS}, subjects: [{kind: User, name: %s}]}`, name))
		user = userOf(admin, admin.Namespace, namespace.GetName())
		user.Options = admin.Options
		return admin, user, namespace, login
	}
	t.Run("the run's own", func(t *testing.T) {
		admin, user, namespace, login := withTenant(t)
		user.Try(admin.Settings("a", "1")).Is(plan.Refused).
			Finds(plan.Error, code.Forbidden, "this run deletes namespace "+namespace.GetName())
		admin.Exists(namespace, login)
	})
	t.Run("an earlier backup's", func(t *testing.T) {
		admin, user, namespace, login := withTenant(t)
		kind := backup.Kind{Resource: meta.Core("secrets"), Objects: []bundle.Ref{bundle.Object{Unstructured: login}.Ref()}}
		request := backup.Request{Kinds: []backup.Kind{kind}}
		info, err := backup.Create(t.Context(), cluster(user), backup.Target{Namespace: admin.Namespace}, request)
		admin.Check(err)
		admin.Apply(admin.Settings("a", "1")).Finds(plan.Warning, code.DependentsKept)
		admin.Has(namespace, "{.metadata.deletionTimestamp}{.metadata.ownerReferences}", "")
		if content, omission := exported(user, info.Location()); omission != nil || !strings.Contains(content, "b25seS1jb3B5") {
			t.Errorf("the backup has %s, and %v", content, omission)
		}
	})
}
