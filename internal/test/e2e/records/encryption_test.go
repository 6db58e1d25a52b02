package records_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/command/restore"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func cluster(s *e2e.Scene) *kube.Cluster {
	c, err := kube.New(s.Config)
	s.Check(err)
	return c
}

// userOf returns the same release, as a user who may do anything in these namespaces and nothing outside them.
func userOf(s *e2e.Scene, namespaces ...string) *e2e.Scene {
	config := rest.CopyConfig(s.Config)
	config.Impersonate.UserName = "user-of-" + strings.Join(namespaces, "-")
	user := e2e.SceneIn(s.T, config, s.Namespace)
	user.Release = s.Release
	for _, namespace := range namespaces {
		s.Kube.Apply(s.One(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s, namespace: %[2]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: %[1]s}]}`,
			config.Impersonate.UserName, namespace))
		sandboxtest.Eventually(s.T, func() error {
			_, err := cluster(user).Core.CoreV1().Secrets(namespace).List(s.Context(), metav1.ListOptions{})
			return err
		})
	}
	return user
}

func password(s *e2e.Scene, namespace, value string) e2e.Object {
	return s.One(`{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: %s}, stringData: {password: %s}}`, namespace, value)
}

// readable returns all that a reader of the release's namespace can get out of Dunnage's Secrets there.
func readable(s *e2e.Scene) string {
	list, err := cluster(s).Core.CoreV1().Secrets(s.Namespace).List(s.Context(), metav1.ListOptions{LabelSelector: meta.StoreLabel})
	s.Check(err)
	var text strings.Builder
	for _, secret := range list.Items {
		fmt.Fprintln(&text, secret.Annotations)
		for _, data := range secret.Data {
			unpacked, _ := blob.Decompress(data) // Not every value is compressed.
			fmt.Fprintf(&text, "%s\n%s\n", data, unpacked)
		}
	}
	return text.String()
}

func hides(s *e2e.Scene, texts ...string) {
	s.Helper()
	readable := readable(s)
	for _, text := range texts {
		if strings.Contains(readable, text) {
			s.Errorf("a reader of namespace %s finds %q", s.Namespace, text)
		}
	}
}

// keys returns the copies of the keys for one use, in all namespaces.
func keys(s *e2e.Scene, use meta.StoreUse) []corev1.Secret {
	selector := fmt.Sprintf("%s=%s,%s=%s", meta.StoreLabel, use, meta.StoreNamespaceLabel, s.Namespace)
	list, err := cluster(s).Core.CoreV1().Secrets("").List(s.Context(), metav1.ListOptions{LabelSelector: selector})
	s.Check(err)
	return list.Items
}

// replaceKeys does what a hostile user of a namespace can do to the keys that are kept there.
func replaceKeys(s *e2e.Scene, use meta.StoreUse, namespace string) {
	s.Helper()
	keys := slices.DeleteFunc(keys(s, use), func(key corev1.Secret) bool { return key.Namespace != namespace })
	if len(keys) == 0 {
		s.Fatalf("namespace %s has no key", namespace)
	}
	secrets := cluster(s).Core.CoreV1().Secrets(namespace)
	for _, key := range keys {
		s.Check(secrets.Delete(s.Context(), key.Name, metav1.DeleteOptions{}))
		key.ResourceVersion, key.Data["key"] = "", []byte("chosen")
		_, err := secrets.Create(s.Context(), &key, metav1.CreateOptions{})
		s.Check(err)
	}
}

// exported returns what this user gets from an export of a backup, as read back from the file, and what was left out.
func exported(s *e2e.Scene, location string) (content string, omission error) {
	s.Helper()
	namespace, name, _ := strings.Cut(location, "/")
	saved, err := backup.Open(s.Context(), cluster(s), namespace, name)
	s.Check(err)
	path := filepath.Join(s.TempDir(), "export"+backup.Extension)
	s.Check(saved.Export(s.Context(), path))
	file, err := backup.OpenFile(s.Context(), path)
	s.Check(err)
	s.Check(file.Each(s.Context(), func(o e2e.Object) error {
		content += fmt.Sprintln(o.Object)
		return nil
	}))
	return content, saved.Omission()
}

func TestARecordHidesWhatIsNotOfItsNamespace(t *testing.T) {
	s := e2e.NewScene(t)
	vault := s.Namespace + "-vault"
	namespace := s.One(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, vault)
	class := s.One(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: example.com/disk,
  parameters: {login: class-password}}`)
	first := s.Load(namespace, password(s, vault, "first-password"), class, s.Settings("a", "own-value"))
	first.Notes, first.Memo = "Log in with noted-password", []byte(`{"values":"kept-password"}`)
	s.Do(func(ctx context.Context) (*plan.Result, error) {
		return s.Client.Apply(ctx, s.Release, first, s.Options)
	}).Is(plan.Done)
	second := password(s, vault, "second-password")
	s.Apply(namespace, second, class, s.Settings("a", "own-value"))
	s.Steady(namespace, second, class, s.Settings("a", "own-value"))

	rec, err := store.New(cluster(s), s.Release).Load(t.Context())
	s.Check(err)
	hides(s, "first-password", "second-password", "class-password", "noted-password", `"memo"`, record.Digest(second), rec.Latest().Digest)
	if !strings.Contains(readable(s), "own-value") {
		t.Error("the namespace's own object is not readable either")
	}

	developer := userOf(s, s.Namespace)
	status, err := developer.Client.Status(t.Context(), s.Release)
	if s.Check(err); len(status.Objects) != 4 || len(status.Damage) > 0 {
		t.Errorf("the developer gets the status %+v", status)
	}
	if _, err := developer.Client.Previous(t.Context(), s.Release); !errors.Is(err, blob.ErrWithheld) {
		t.Errorf("the developer's chart would be rendered without its last values: %v", err)
	}

	replaceKeys(s, meta.StoreRecord, vault)
	s.Rollback(1).Is(plan.Done)
	s.Has(second, "{.data.password}", "Zmlyc3QtcGFzc3dvcmQ=")

	// The key outlasts the namespace, and does not keep it from being deleted.
	s.Delete(false).Is(plan.Done)
	s.Gone(namespace)
	if left := keys(s, meta.StoreRecord); len(left) > 0 {
		t.Errorf("the key %s/%s is left", left[0].Namespace, left[0].Name)
	}
}

func TestAnAdoptedObjectOfAnotherNamespaceIsHidden(t *testing.T) {
	s := e2e.NewScene(t)
	team := sandboxtest.Namespace(t)
	const settings = `{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: %s}, data: {key: %s}}`
	s.Kube.Apply(s.One(settings, team, "before-adoption"))
	s.Options.Adopt = true
	s.Apply(s.One(settings, team, "after-adoption"))
	hides(s, "before-adoption", "after-adoption")
}

func TestAReleaseInOneNamespaceAsksForNoKey(t *testing.T) {
	s := e2e.NewScene(t)
	role := s.One(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}`)
	s.OnRequest(func(r *http.Request) error {
		if strings.Contains(r.URL.Path, "/secrets") && !strings.Contains(r.URL.Path, "/namespaces/"+s.Namespace+"/") {
			t.Errorf("it asked for %s", r.URL.Path)
		}
		return nil
	})
	s.Apply(s.Things(e2e.Sized), role, password(s, s.Namespace, "one"))
	s.Apply(s.Things(e2e.Sized), role, password(s, s.Namespace, "two"))
	s.Has(sandboxtest.Ref("v1", "Secret", s.Namespace, "dunnage.record.app"), "{.data.format}", "MQ==")
}

func TestAUserOfTwoNamespacesNeedsNoOther(t *testing.T) {
	admin := e2e.NewScene(t)
	team := sandboxtest.Namespace(t)
	s := userOf(admin, admin.Namespace, team)
	own := s.Settings("a", "1")

	admin.Apply(own, password(s, team, "by-admin"))
	s.Apply(own, password(s, team, "by-user"))
	s.Rollback(1).Is(plan.Done)
	hides(s, "by-admin", "by-user")

	// Whoever replaces the key costs this user the history, but does not stop the release.
	replaceKeys(admin, meta.StoreRecord, team)
	s.Apply(own, password(s, team, "repaired")).Finds(plan.Warning, code.DamagedRecord, "dunnage.record-key.")
	s.Steady(own, password(s, team, "repaired"))
	admin.Rollback(2).Is(plan.Done)
	s.Has(password(s, team, ""), "{.data.password}", "YnktdXNlcg==")
}

func TestARunWithNoPlaceForAKeyIsRefused(t *testing.T) {
	admin := e2e.NewScene(t)
	team := sandboxtest.Namespace(t)
	s := userOf(admin, admin.Namespace)
	admin.Kube.Apply(s.One(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: settings, namespace: %s},
  rules: [{apiGroups: [""], resources: [configmaps], verbs: ["*"]}]}`, team),
		s.One(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: settings, namespace: %s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: settings}, subjects: [{kind: User, name: user-of-$NS}]}`, team))
	sandboxtest.Eventually(t, func() error {
		_, err := cluster(s).Core.CoreV1().ConfigMaps(team).List(t.Context(), metav1.ListOptions{})
		return err
	})
	s.Try(s.One(`{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: %s}}`, team)).
		Is(plan.Refused).Finds(plan.Error, code.Forbidden, "the key cannot be stored")
}

func TestABackupGivesEachReaderTheirOwn(t *testing.T) {
	admin := e2e.NewScene(t)
	team := sandboxtest.Namespace(t)
	const thing = `{apiVersion: $GROUP/v1, kind: Thing, metadata: {name: a, namespace: %s}, spec: {colour: %s}}`
	own, theirs := admin.One(thing, admin.Namespace, "own-colour"), admin.One(thing, team, "their-colour")
	admin.Kube.Apply(admin.Things(e2e.Sized + ", colour: {type: string}"))
	admin.Kube.Apply(own, theirs)
	backUp := func(s *e2e.Scene) plan.BackupInfo {
		kind := backup.Kind{Resource: own.GroupVersionKind().GroupVersion().WithResource("things")}
		for _, o := range s.Load(own, theirs).Objects {
			kind.Objects = append(kind.Objects, o.Ref())
		}
		request := backup.Request{Kinds: []backup.Kind{kind}}
		info, err := backup.Create(t.Context(), cluster(s), backup.Target{Namespace: s.Namespace}, request)
		s.Check(err)
		return info
	}
	gets := func(s *e2e.Scene, info plan.BackupInfo, want error) {
		t.Helper()
		content, omission := exported(s, info.Location())
		hasTheirs := strings.Contains(content, "their-colour")
		if !errors.Is(omission, want) || !strings.Contains(content, "own-colour") || hasTheirs != (want == nil) {
			t.Errorf("got %s, and %v; want %v", content, omission, want)
		}
	}
	developer, both := userOf(admin, admin.Namespace), userOf(admin, admin.Namespace, team)
	byAdmin, byBoth := backUp(admin), backUp(both)
	hides(admin, "their-colour", "dunnage.dev/objects")
	gets(admin, byAdmin, nil)
	gets(developer, byAdmin, blob.ErrWithheld)
	gets(both, byBoth, nil)
	gets(admin, byBoth, nil)
	replaceKeys(admin, meta.StoreBackup, team)
	gets(both, byBoth, blob.ErrKeyLost)

	// The developer can restore their own object, and what they cannot read keeps the backup from being dropped.
	infos := []plan.BackupInfo{byAdmin}
	if admin.Check(backup.CountLastCopies(t.Context(), cluster(developer), infos)); infos[0].LastCopies != 1 {
		t.Errorf("the developer counts %d last copies", infos[0].LastCopies)
	}
	admin.Kube.Delete(own)
	saved, err := backup.Open(t.Context(), cluster(developer), byAdmin.Namespace, byAdmin.Name)
	admin.Check(err)
	checked, err := restore.Check(t.Context(), cluster(developer), saved, restore.Options{})
	admin.Check(err)
	if !slices.ContainsFunc(checked.Findings, func(f plan.Finding) bool { return f.Code == code.BackupIncomplete }) {
		t.Errorf("the restore finds only %v", checked.Findings)
	}
	_, err = restore.Run(t.Context(), checked, restore.RunOptions{})
	admin.Check(err)
	admin.Has(own, "{.spec.colour}", "own-colour")

	for _, info := range []plan.BackupInfo{byAdmin, byBoth} {
		admin.Check(backup.Delete(t.Context(), cluster(admin), info.Namespace, info.Name))
	}
	if left := keys(admin, meta.StoreBackup); len(left) > 0 {
		t.Errorf("the key %s/%s is left", left[0].Namespace, left[0].Name)
	}
}

// withGoldenFiles gives a scene the record and the backup of 0.1.0. Their objects are of the namespaces shop and golden.
func withGoldenFiles(t *testing.T) (_ *e2e.Scene, backupLocation string) {
	s := e2e.SceneIn(t, sandboxtest.Config(t), sandboxtest.Namespace(t))
	s.Release.Name = "shop"
	for _, path := range []string{"../../../release/store/testdata/format1.yaml", "../../../backup/testdata/format1.yaml"} {
		data, err := os.ReadFile(path)
		s.Check(err)
		for _, secret := range s.YAML(string(data)) {
			if secret.GetLabels()[meta.StoreOwnerLabel] != "large" {
				secret.SetNamespace(s.Namespace)
				s.Kube.Apply(secret)
			}
		}
	}
	infos, err := backup.List(t.Context(), cluster(s), s.Namespace)
	s.Check(err)
	return s, infos[0].Location()
}

func TestTheNextRunEncryptsWhatFormat1Stored(t *testing.T) {
	t.Parallel()
	exposed := []string{`"exact"`, "Enjoy.", `"colour":"blue"`}
	// Each round cuts the run off from one more of its writes on, until a run gets through whole.
	for allowed, cut := int32(0), true; cut; allowed++ {
		s, location := withGoldenFiles(t)
		stored := func() []any {
			revision, err := engine.Open(cluster(s), s.Release).Bundle(t.Context(), 3)
			s.Check(err)
			content, omission := exported(s, location)
			s.Check(omission)
			return []any{revision, content}
		}
		before, readable := stored(), readable(s)
		if slices.ContainsFunc(exposed, func(text string) bool { return !strings.Contains(readable, text) }) {
			t.Fatalf("the golden files lack some of %q", exposed)
		}

		var writes atomic.Int32
		s.OnRequest(func(r *http.Request) error {
			if e2e.IsWrite(r) && strings.Contains(r.URL.Path, "/secrets") && writes.Add(1) > allowed {
				return context.Canceled
			}
			return nil
		})
		s.Try(s.Settings("a", "1"))
		cut = writes.Load() > allowed
		if !reflect.DeepEqual(stored(), before) {
			t.Fatalf("after %d writes, it has %v; want %v", allowed, stored(), before)
		}
		s.OnRequest(nil)
		if cut {
			s.Check(s.Try(s.Settings("a", "1")).Err)
		}
		hides(s, exposed...)
		if !reflect.DeepEqual(stored(), before) {
			t.Fatalf("after a cut at write %d and a whole run, it has %v; want %v", allowed, stored(), before)
		}
		s.Steady(s.Settings("a", "1"))
	}
}
