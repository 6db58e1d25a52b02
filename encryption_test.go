package dunnage_test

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
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

func (s *scene) cluster() *kube.Cluster {
	c, err := kube.New(s.config)
	s.check(err)
	return c
}

// userOf returns the same release, as a user who may do anything in these namespaces and nothing outside them.
func (s *scene) userOf(namespaces ...string) *scene {
	config := rest.CopyConfig(s.config)
	config.Impersonate.UserName = "user-of-" + strings.Join(namespaces, "-")
	user := sceneIn(s.T, config, s.Namespace)
	user.release = s.release
	for _, namespace := range namespaces {
		s.kube.Apply(s.one(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s, namespace: %[2]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: %[1]s}]}`,
			config.Impersonate.UserName, namespace))
		sandboxtest.Eventually(s.T, func() error {
			_, err := user.cluster().Core.CoreV1().Secrets(namespace).List(s.Context(), metav1.ListOptions{})
			return err
		})
	}
	return user
}

func (s *scene) password(namespace, value string) object {
	return s.one(`{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: %s}, stringData: {password: %s}}`, namespace, value)
}

// readable returns all that a reader of the release's namespace can get out of Dunnage's Secrets there.
func (s *scene) readable() string {
	list, err := s.cluster().Core.CoreV1().Secrets(s.Namespace).List(s.Context(), metav1.ListOptions{LabelSelector: blob.StoreLabel})
	s.check(err)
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

func (s *scene) hides(texts ...string) {
	s.Helper()
	readable := s.readable()
	for _, text := range texts {
		if strings.Contains(readable, text) {
			s.Errorf("a reader of namespace %s finds %q", s.Namespace, text)
		}
	}
}

// keys returns the copies of the keys for one use, in all namespaces.
func (s *scene) keys(use blob.Use) []corev1.Secret {
	selector := fmt.Sprintf("%s=%s,%s=%s", blob.StoreLabel, use, blob.NamespaceLabel, s.Namespace)
	list, err := s.cluster().Core.CoreV1().Secrets("").List(s.Context(), metav1.ListOptions{LabelSelector: selector})
	s.check(err)
	return list.Items
}

// replaceKeys does what a hostile user of a namespace can do to the keys that are kept there.
func (s *scene) replaceKeys(use blob.Use, namespace string) {
	s.Helper()
	keys := slices.DeleteFunc(s.keys(use), func(key corev1.Secret) bool { return key.Namespace != namespace })
	if len(keys) == 0 {
		s.Fatalf("namespace %s has no key", namespace)
	}
	secrets := s.cluster().Core.CoreV1().Secrets(namespace)
	for _, key := range keys {
		s.check(secrets.Delete(s.Context(), key.Name, metav1.DeleteOptions{}))
		key.ResourceVersion, key.Data["key"] = "", []byte("chosen")
		_, err := secrets.Create(s.Context(), &key, metav1.CreateOptions{})
		s.check(err)
	}
}

// exported returns what this user gets from an export of a backup, as read back from the file, and what was left out.
func (s *scene) exported(location string) (content string, omission error) {
	s.Helper()
	namespace, name, _ := strings.Cut(location, "/")
	saved, err := backup.Open(s.Context(), s.cluster(), namespace, name)
	s.check(err)
	path := filepath.Join(s.TempDir(), "export"+backup.Extension)
	s.check(saved.Export(s.Context(), path))
	file, err := backup.OpenFile(s.Context(), path)
	s.check(err)
	s.check(file.Each(s.Context(), func(o object) error {
		content += fmt.Sprintln(o.Object)
		return nil
	}))
	return content, saved.Omission()
}

func TestARecordHidesWhatIsNotOfItsNamespace(t *testing.T) {
	s := newScene(t)
	vault := s.Namespace + "-vault"
	namespace := s.one(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, vault)
	class := s.one(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: example.com/disk,
  parameters: {login: class-password}}`)
	first := s.load(namespace, s.password(vault, "first-password"), class, s.settings("a", "own-value"))
	first.Notes, first.Memo = "Log in with noted-password", []byte(`{"values":"kept-password"}`)
	s.run(func(ctx context.Context) (*plan.Result, error) {
		return s.client.Apply(ctx, s.release, first, s.options)
	}).is(plan.Done)
	second := s.password(vault, "second-password")
	s.apply(namespace, second, class, s.settings("a", "own-value"))
	s.steady(namespace, second, class, s.settings("a", "own-value"))

	rec, err := store.New(s.cluster(), s.release).Load(t.Context())
	s.check(err)
	s.hides("first-password", "second-password", "class-password", "noted-password", `"memo"`, record.Digest(second), rec.Latest().Digest)
	if !strings.Contains(s.readable(), "own-value") {
		t.Error("the namespace's own object is not readable either")
	}

	developer := s.userOf(s.Namespace)
	status, err := developer.client.Status(t.Context(), s.release)
	if s.check(err); len(status.Objects) != 4 || len(status.Damage) > 0 {
		t.Errorf("the developer gets the status %+v", status)
	}
	if _, err := developer.client.Previous(t.Context(), s.release); !errors.Is(err, blob.ErrWithheld) {
		t.Errorf("the developer's chart would be rendered without its last values: %v", err)
	}

	s.replaceKeys(blob.Record, vault)
	s.rollback(1).is(plan.Done)
	s.has(second, "{.data.password}", "Zmlyc3QtcGFzc3dvcmQ=")

	// The key outlasts the namespace, and does not keep it from being deleted.
	s.delete(false).is(plan.Done)
	s.gone(namespace)
	if left := s.keys(blob.Record); len(left) > 0 {
		t.Errorf("the key %s/%s is left", left[0].Namespace, left[0].Name)
	}
}

func TestAnAdoptedObjectOfAnotherNamespaceIsHidden(t *testing.T) {
	s := newScene(t)
	team := sandboxtest.Namespace(t)
	const settings = `{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: %s}, data: {key: %s}}`
	s.kube.Apply(s.one(settings, team, "before-adoption"))
	s.options.Adopt = true
	s.apply(s.one(settings, team, "after-adoption"))
	s.hides("before-adoption", "after-adoption")
}

func TestAReleaseInOneNamespaceAsksForNoKey(t *testing.T) {
	s := newScene(t)
	role := s.one(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}`)
	s.onRequest(func(r *http.Request) error {
		if strings.Contains(r.URL.Path, "/secrets") && !strings.Contains(r.URL.Path, "/namespaces/"+s.Namespace+"/") {
			t.Errorf("it asked for %s", r.URL.Path)
		}
		return nil
	})
	s.apply(s.things(sized), role, s.password(s.Namespace, "one"))
	s.apply(s.things(sized), role, s.password(s.Namespace, "two"))
	s.has(sandboxtest.Ref("v1", "Secret", s.Namespace, "dunnage.record.app"), "{.data.format}", "MQ==")
}

func TestAUserOfTwoNamespacesNeedsNoOther(t *testing.T) {
	admin := newScene(t)
	team := sandboxtest.Namespace(t)
	s := admin.userOf(admin.Namespace, team)
	own := s.settings("a", "1")

	admin.apply(own, s.password(team, "by-admin"))
	s.apply(own, s.password(team, "by-user"))
	s.rollback(1).is(plan.Done)
	s.hides("by-admin", "by-user")

	// Whoever replaces the key costs this user the history, but does not stop the release.
	admin.replaceKeys(blob.Record, team)
	s.apply(own, s.password(team, "repaired")).finds(plan.Warning, code.DamagedRecord, "dunnage.record-key.")
	s.steady(own, s.password(team, "repaired"))
	admin.rollback(2).is(plan.Done)
	s.has(s.password(team, ""), "{.data.password}", "YnktdXNlcg==")
}

func TestARunWithNoPlaceForAKeyIsRefused(t *testing.T) {
	admin := newScene(t)
	team := sandboxtest.Namespace(t)
	s := admin.userOf(admin.Namespace)
	admin.kube.Apply(s.one(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: settings, namespace: %s},
  rules: [{apiGroups: [""], resources: [configmaps], verbs: ["*"]}]}`, team),
		s.one(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: settings, namespace: %s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: settings}, subjects: [{kind: User, name: user-of-$NS}]}`, team))
	sandboxtest.Eventually(t, func() error {
		_, err := s.cluster().Core.CoreV1().ConfigMaps(team).List(t.Context(), metav1.ListOptions{})
		return err
	})
	s.try(s.one(`{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: %s}}`, team)).
		is(plan.Refused).finds(plan.Error, code.Forbidden, "the key cannot be stored")
}

func TestABackupGivesEachReaderTheirOwn(t *testing.T) {
	admin := newScene(t)
	team := sandboxtest.Namespace(t)
	const thing = `{apiVersion: $GROUP/v1, kind: Thing, metadata: {name: a, namespace: %s}, spec: {colour: %s}}`
	own, theirs := admin.one(thing, admin.Namespace, "own-colour"), admin.one(thing, team, "their-colour")
	admin.kube.Apply(admin.things(sized + ", colour: {type: string}"))
	admin.kube.Apply(own, theirs)
	backUp := func(s *scene) backup.Info {
		kind := backup.Kind{Resource: own.GroupVersionKind().GroupVersion().WithResource("things")}
		for _, o := range s.load(own, theirs).Objects {
			kind.Objects = append(kind.Objects, o.Ref())
		}
		request := backup.Request{Kinds: []backup.Kind{kind}}
		info, err := backup.Create(t.Context(), s.cluster(), backup.Target{Namespace: s.Namespace}, request)
		s.check(err)
		return info
	}
	gets := func(s *scene, info backup.Info, want error) {
		t.Helper()
		content, omission := s.exported(info.Location())
		hasTheirs := strings.Contains(content, "their-colour")
		if !errors.Is(omission, want) || !strings.Contains(content, "own-colour") || hasTheirs != (want == nil) {
			t.Errorf("got %s, and %v; want %v", content, omission, want)
		}
	}
	developer, both := admin.userOf(admin.Namespace), admin.userOf(admin.Namespace, team)
	byAdmin, byBoth := backUp(admin), backUp(both)
	admin.hides("their-colour", "dunnage.dev/objects")
	gets(admin, byAdmin, nil)
	gets(developer, byAdmin, blob.ErrWithheld)
	gets(both, byBoth, nil)
	gets(admin, byBoth, nil)
	admin.replaceKeys(blob.Backup, team)
	gets(both, byBoth, blob.ErrKeyLost)

	// The developer can restore their own object, and what they cannot read keeps the backup from being dropped.
	infos := []backup.Info{byAdmin}
	if admin.check(backup.CountLastCopies(t.Context(), developer.cluster(), infos)); infos[0].LastCopies != 1 {
		t.Errorf("the developer counts %d last copies", infos[0].LastCopies)
	}
	admin.kube.Delete(own)
	saved, err := backup.Open(t.Context(), developer.cluster(), byAdmin.Namespace, byAdmin.Name)
	admin.check(err)
	restore, err := backup.Check(t.Context(), developer.cluster(), saved, backup.Options{})
	admin.check(err)
	if !slices.ContainsFunc(restore.Findings, func(f plan.Finding) bool { return f.Code == code.BackupIncomplete }) {
		t.Errorf("the restore finds only %v", restore.Findings)
	}
	_, err = backup.Restore(t.Context(), restore, backup.RestoreOptions{})
	admin.check(err)
	admin.has(own, "{.spec.colour}", "own-colour")

	for _, info := range []backup.Info{byAdmin, byBoth} {
		admin.check(backup.Delete(t.Context(), admin.cluster(), info.Namespace, info.Name))
	}
	if left := admin.keys(blob.Backup); len(left) > 0 {
		t.Errorf("the key %s/%s is left", left[0].Namespace, left[0].Name)
	}
}

// withGoldenFiles gives a scene the record and the backup of 0.1.0. Their objects are of the namespaces shop and golden.
func withGoldenFiles(t *testing.T) (_ *scene, backupLocation string) {
	s := sceneIn(t, sandboxtest.Config(t), sandboxtest.Namespace(t))
	s.release.Name = "shop"
	for _, path := range []string{"internal/release/store/testdata/format1.yaml", "internal/backup/testdata/format1.yaml"} {
		data, err := os.ReadFile(path)
		s.check(err)
		for _, secret := range s.yaml(string(data)) {
			if secret.GetLabels()[blob.OwnerLabel] != "large" {
				secret.SetNamespace(s.Namespace)
				s.kube.Apply(secret)
			}
		}
	}
	infos, err := backup.List(t.Context(), s.cluster(), s.Namespace)
	s.check(err)
	return s, infos[0].Location()
}

func TestTheNextRunEncryptsWhatFormat1Stored(t *testing.T) {
	t.Parallel()
	exposed := []string{`"exact"`, "Enjoy.", `"colour":"blue"`}
	// Each round cuts the run off from one more of its writes on, until a run gets through whole.
	for allowed, cut := int32(0), true; cut; allowed++ {
		s, location := withGoldenFiles(t)
		stored := func() []any {
			revision, err := engine.Open(s.cluster(), s.release).Bundle(t.Context(), 3)
			s.check(err)
			content, omission := s.exported(location)
			s.check(omission)
			return []any{revision, content}
		}
		before, readable := stored(), s.readable()
		if slices.ContainsFunc(exposed, func(text string) bool { return !strings.Contains(readable, text) }) {
			t.Fatalf("the golden files lack some of %q", exposed)
		}

		var writes atomic.Int32
		s.onRequest(func(r *http.Request) error {
			if isWrite(r) && strings.Contains(r.URL.Path, "/secrets") && writes.Add(1) > allowed {
				return context.Canceled
			}
			return nil
		})
		s.try(s.settings("a", "1"))
		cut = writes.Load() > allowed
		if !reflect.DeepEqual(stored(), before) {
			t.Fatalf("after %d writes, it has %v; want %v", allowed, stored(), before)
		}
		s.onRequest(nil)
		if cut {
			s.check(s.try(s.settings("a", "1")).err)
		}
		s.hides(exposed...)
		if !reflect.DeepEqual(stored(), before) {
			t.Fatalf("after a cut at write %d and a whole run, it has %v; want %v", allowed, stored(), before)
		}
		s.steady(s.settings("a", "1"))
	}
}
