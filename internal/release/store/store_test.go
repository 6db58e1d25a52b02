package store_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

type scene struct {
	*kindtest.Scene
	t       *testing.T
	release plan.Release
}

func newScene(t *testing.T) scene {
	s := kindtest.New(t)
	return scene{s, t, plan.Release{Namespace: s.Namespace, Name: "shop"}}
}

// open returns a store that has loaded the record, as a run's has.
func (s scene) open() (*store.Store, *record.Record) {
	s.t.Helper()
	st := store.New(s.Cluster, s.release)
	rec, err := st.Load(s.t.Context())
	s.Check(err)
	return st, rec
}

func configMap(name, value string) *unstructured.Unstructured {
	object := sandboxtest.Ref("v1", "ConfigMap", "shop", name)
	object.Object["data"] = map[string]any{"value": value, "exact": int64(1<<62 + 1)}
	return object
}

func (s scene) putObjects(st *store.Store, objects ...*unstructured.Unstructured) record.Blob {
	s.t.Helper()
	contents, staged, err := st.StageObjects(s.t.Context(), objects, func(*unstructured.Unstructured) record.Key { return "" })
	s.Check(err)
	s.Check(staged.Put(s.t.Context()))
	for _, content := range contents {
		return content.Pack
	}
	return ""
}

// recordOf stores objects, and returns a record with one revision of them.
func (s scene) recordOf(st *store.Store, objects ...*unstructured.Unstructured) *record.Record {
	s.t.Helper()
	pack := s.putObjects(st, objects...)
	rec := &record.Record{Release: s.release, Kinds: []schema.GroupKind{{Group: "example.com", Kind: "Gadget"}}}
	manifest := store.Manifest{Notes: "Enjoy.", Memo: []byte("memo"), RuntimeKinds: rec.Kinds}
	for i, object := range objects {
		content := record.Content{Digest: record.Digest(object), Pack: pack}
		manifest.Objects = append(manifest.Objects, store.Item{Content: content, Origin: bundle.Origin{File: "all.yaml", Line: i + 1}})
		rec.Inventory = append(rec.Inventory, record.Entry{
			Ref: bundle.Object{Unstructured: object}.Ref(), Version: "v1", Resource: "configmaps", UID: "uid",
			Content: content, FieldsHash: "hash", Replicas: new(int64(2)), Since: 1, Original: content, Hook: true,
		})
	}
	id, staged, err := st.StageManifest(s.t.Context(), manifest)
	s.Check(err)
	s.Check(staged.Put(s.t.Context()))
	rec.Revisions = []record.Revision{{Digest: "digest", Manifest: id, Packs: []record.Blob{pack}, Revision: plan.Revision{
		Number: 1, Operation: plan.OpInstall, State: plan.Succeeded, Time: time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC),
		Sources: []bundle.Source{{Location: "./deploy"}}, Objects: len(objects), Message: "message",
	}}}
	return rec
}

func (s scene) save(objects ...*unstructured.Unstructured) (*store.Store, *record.Record) {
	s.t.Helper()
	st, _ := s.open()
	rec := s.recordOf(st, objects...)
	s.Check(st.Save(s.t.Context(), rec))
	return st, rec
}

// read returns the objects of the latest revision, as another run finds them.
func (s scene) read() ([]*unstructured.Unstructured, error) {
	st, rec := s.open()
	manifest, err := st.Manifest(s.t.Context(), rec.Latest().Manifest)
	if err != nil {
		return nil, err
	}
	var contents []record.Content
	for _, item := range manifest.Objects {
		contents = append(contents, item.Content)
	}
	return st.Objects(s.t.Context(), contents)
}

func (s scene) wantObjects(want ...*unstructured.Unstructured) {
	s.t.Helper()
	got, err := s.read()
	if s.Check(err); !reflect.DeepEqual(got, want) {
		s.t.Fatalf("got the objects %.500v", fmt.Sprint(got))
	}
}

func (s scene) names() []string {
	var names []string
	for _, secret := range s.Secrets() {
		names = append(names, secret.GetName())
	}
	return names
}

func TestABundleLargerThanASecretIsCutIntoChunks(t *testing.T) {
	s := newScene(t)
	var objects []*unstructured.Unstructured
	for i := range byte(4) {
		objects = append(objects, configMap(fmt.Sprint("big-", i), kindtest.Noise(i, 700<<10)))
	}
	s.save(objects...)
	// The head, the manifest, and at least 2 MiB of pack.
	if names := s.names(); len(names) < 2+3 {
		t.Errorf("the Secrets are %v", names)
	}
	s.wantObjects(objects...)
}

func TestARecordLargerThanASecretIsCutIntoChunks(t *testing.T) {
	s := newScene(t)
	st, rec := s.save(configMap("a", "1"))
	rec.Revisions[0].Message = kindtest.Noise(0, 2<<20)
	s.Check(st.Save(t.Context(), rec))
	s.Check(st.Collect(t.Context(), rec))
	if _, got := s.open(); !reflect.DeepEqual(got, rec) {
		t.Error("the record came back changed")
	}
	summaries, err := store.List(t.Context(), s.Cluster, s.Namespace)
	if s.Check(err); len(summaries) != 1 || summaries[0].Release != s.release {
		t.Errorf("listed %.200v", fmt.Sprint(summaries))
	}
}

func TestTheSameContentIsStoredOnce(t *testing.T) {
	s := newScene(t)
	a, b := configMap("a", "1"), configMap("b", "2")
	st, rec := s.save(a, b)
	before := s.names()
	s.save(a, b)
	if pack := s.putObjects(st, a, b, a); pack != rec.Latest().Packs[0] || !slices.Equal(s.names(), before) {
		t.Errorf("the Secrets went from %v to %v", before, s.names())
	}
}

func TestARunThatLostItsLockIsFenced(t *testing.T) {
	for name, installed := range map[string]bool{"first install": false, "upgrade": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			if installed {
				s.save(configMap("a", "0"))
			}
			stale, _ := s.open()
			own := s.recordOf(stale, configMap("a", "1"))
			s.save(configMap("a", "2"))
			for verb, err := range map[string]error{
				"Save": stale.Save(t.Context(), own), "Collect": stale.Collect(t.Context(), own), "Delete": stale.Delete(t.Context()),
			} {
				if !errors.Is(err, store.ErrFenced) {
					t.Errorf("%s: %v", verb, err)
				}
			}
			s.wantObjects(configMap("a", "2"))
		})
	}
}

func TestAStaleRunCannotBringBackADeletedRecord(t *testing.T) {
	s := newScene(t)
	stale, rec := s.save(configMap("a", "1"))
	other, _ := s.open()
	s.Check(other.Delete(t.Context()))
	if err := stale.Save(t.Context(), rec); !errors.Is(err, store.ErrFenced) || len(s.names()) > 0 {
		t.Errorf("got %v, and the Secrets %v", err, s.names())
	}
}

func TestALostResponseIsNotTakenForAnotherRun(t *testing.T) {
	s := newScene(t)
	var writes atomic.Int64
	st := store.New(s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err == nil && response.StatusCode < 300 && kindtest.Writes(r, "secrets") && writes.Add(1)%2 == 1 {
			return nil, errors.Join(response.Body.Close(), io.ErrUnexpectedEOF)
		}
		return response, err
	}), s.release)
	for _, value := range []string{"1", "2", "3"} {
		s.Check(st.Save(t.Context(), s.recordOf(st, configMap("a", value))))
		s.wantObjects(configMap("a", value))
	}
}

func TestCollectKeepsWhatIsNeededAndOtherReleases(t *testing.T) {
	s := newScene(t)
	neighbour := s
	neighbour.release.Name = "shop.0"
	neighbour.save(configMap("a", "old"))
	s.save(configMap("a", "old"))
	st, _ := s.save(configMap("a", "stored"))
	s.recordOf(st, configMap("a", "left by a killed run"))
	next := s.recordOf(st, configMap("a", "not saved yet"))

	if littered, err := st.HasGarbage(t.Context(), next); !littered || err != nil {
		t.Errorf("littered: %t, %v", littered, err)
	}
	s.Check(st.Collect(t.Context(), next))
	// A head, and a pack and a manifest for each revision that counts.
	if names := s.names(); len(names) != 3+5 {
		t.Errorf("the Secrets are %v", names)
	}
	s.wantObjects(configMap("a", "stored"))
	s.Check(st.Save(t.Context(), next))
	s.wantObjects(configMap("a", "not saved yet"))

	s.Check(st.Delete(t.Context()))
	for _, secret := range s.Secrets() {
		if secret.GetLabels()[meta.StoreOwnerLabel] != neighbour.release.Name {
			t.Errorf("%s is left", secret.GetName())
		}
	}
	neighbour.wantObjects(configMap("a", "old"))
}

func TestANewerFormatIsRefusedAndHidesNoOther(t *testing.T) {
	const want = "in format 3, and this one reads up to format 2: upgrade Dunnage"
	s := newScene(t)
	other := s
	other.release.Name = "other"
	other.save(configMap("a", "1"))
	s.save(configMap("a", "1"))
	s.EditSecret("dunnage.record.shop", func(data map[string][]byte) { data["format"], data["record"] = []byte("3"), []byte("new") })
	for _, read := range []func(*store.Store, context.Context) (*record.Record, error){(*store.Store).Load, (*store.Store).Examine} {
		rec, err := read(store.New(s.Cluster, s.release), t.Context())
		if s.WantError(err, want, s.release.String()); rec != nil || blob.Damaged(err) {
			t.Errorf("it counts as damage: %v", err)
		}
	}
	summaries, err := store.List(t.Context(), s.Cluster, s.Namespace)
	if s.WantError(err, want); len(summaries) != 1 || summaries[0].Release != other.release {
		t.Errorf("listed %v", summaries)
	}
}

func TestAnOutlineIsNeverSavedAsTheRecord(t *testing.T) {
	s := newScene(t)
	_, saved := s.save(configMap("a", "1"))
	s.EditSecret("dunnage.record.shop", func(data map[string][]byte) { data["record"] = []byte("?") })
	st := store.New(s.Cluster, s.release)
	outline, err := st.Load(t.Context())
	s.WantError(err, "dunnage.record.shop", "dunnage forget shop")
	if !blob.Damaged(err) || outline.Latest().Manifest != saved.Latest().Manifest {
		t.Errorf("got %+v, %v", outline, err)
	}
	s.WantError(st.Save(t.Context(), outline), "inventory is lost")
}

func TestALargeRecordWhoseBlobIsGoneKeepsItsRevisions(t *testing.T) {
	s := newScene(t)
	st, saved := s.save(configMap("a", "1"))
	before := s.names()
	saved.Revisions[0].Message = kindtest.Noise(0, 1<<20)
	s.Check(st.Save(t.Context(), saved))
	for _, name := range s.names() {
		if !slices.Contains(before, name) {
			s.Check(s.Core.CoreV1().Secrets(s.Namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
		}
	}
	st = store.New(s.Cluster, s.release)
	rec, err := st.Examine(t.Context())
	s.Check(err)
	if !rec.InventoryLost || !slices.Equal(rec.Latest().Packs, saved.Latest().Packs) || len(st.Damage()) != 1 {
		t.Errorf("got the packs %v and the damage %q", rec.Latest().Packs, st.Damage())
	}
}

func TestADamagedOrDeletedChunkIsNamed(t *testing.T) {
	s := newScene(t)
	_, rec := s.save(configMap("a", "1"))
	chunk := fmt.Sprintf("dunnage.record-chunk.%s.0.shop", rec.Latest().Packs[0])
	s.EditSecret(chunk, func(data map[string][]byte) { data["chunk"][20]++ })
	_, err := s.read()
	s.WantError(err, "does not match its hash", chunk)
	s.Check(s.Core.CoreV1().Secrets(s.Namespace).Delete(t.Context(), chunk, metav1.DeleteOptions{}))
	if _, err = s.read(); !errors.Is(err, blob.ErrMissing) {
		t.Errorf("got %v", err)
	}
}

func TestNames(t *testing.T) {
	s := newScene(t)
	s.release.Name = strings.Repeat("x", blob.MaxNameLength)
	s.save(configMap("a", "1"))
	for _, name := range []string{"", "Shop", "a/b", "-a", s.release.Name + "x"} {
		_, err := store.New(s.Cluster, plan.Release{Namespace: s.Namespace, Name: name}).Load(t.Context())
		s.WantError(err, "name")
	}
}
