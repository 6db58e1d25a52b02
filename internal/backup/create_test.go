package backup

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func (s scene) listed() (names []string) {
	s.t.Helper()
	infos, err := List(s.t.Context(), s.Cluster, s.Namespace)
	s.Check(err)
	for _, info := range infos {
		names = append(names, info.Name)
	}
	return names
}

func TestALargeBackupIsWrittenInPartsAndDeletedWhole(t *testing.T) {
	s := newScene(t)
	for i := range byte(6) {
		thing := s.thing(fmt.Sprint("t", i))
		thing.Object["spec"] = map[string]any{"colour": kindtest.Noise(i, 900<<10)}
		s.Apply(thing)
	}
	b := s.backUp()
	head, err := bucketOf(s.Cluster, s.Namespace, b.Name).Head(t.Context())
	if s.Check(err); len(strings.Fields(string(head.Data[partsKey]))) != 3 {
		t.Errorf("5.3 MiB went into the parts %s", head.Data[partsKey])
	}
	path := t.TempDir() + "/copy"
	s.Check(b.Export(t.Context(), path))
	if err := b.Export(t.Context(), path); !errors.Is(err, os.ErrExist) {
		t.Errorf("a second export: %v", err)
	}
	for _, secret := range s.Secrets() {
		s.want(&secret, secret.GetLabels()[meta.StoreLabel], "backup")
	}

	s.Check(Delete(t.Context(), s.Cluster, s.Namespace, b.Name))
	if _, err := Open(t.Context(), s.Cluster, s.Namespace, b.Name); !errors.Is(err, ErrNotFound) || len(s.Secrets()) > 0 {
		t.Errorf("after Delete: %v, %d Secrets", err, len(s.Secrets()))
	}
	copied, err := OpenFile(t.Context(), path)
	s.Check(err)
	objects := s.content(copied)
	for _, object := range objects {
		if !reflect.DeepEqual(object, s.get(object)) {
			t.Errorf("%s differs", object.GetName())
		}
	}
	if stat, err := os.Stat(path); err != nil || stat.Mode().Perm() != 0o600 || len(objects) != 6 {
		t.Errorf("the copy: %v, %v, %d objects", stat, err, len(objects))
	}
}

func TestOnlyWhatIsAskedForAndExistsIsSavedOnce(t *testing.T) {
	s := newScene(t, "a", "b")
	refs := []bundle.Ref{{Namespace: s.Namespace, Name: "a"}, {Namespace: s.Namespace, Name: "absent"}}
	b := s.backUp(Kind{CRD: s.CRDName, Objects: refs}, Kind{CRD: "absent." + s.Group, All: true}, Kind{CRD: s.CRDName, Objects: refs})
	s.want(s.thing("a"), b.Kinds, []plan.BackupKind{{Name: s.CRDName, Objects: 1}})

	// A resource that is not served must not read as objects that are absent.
	_, err := Create(t.Context(), s.Cluster, Target{Dir: t.TempDir()}, Request{Kinds: []Kind{{Resource: meta.Core("absents"), Objects: refs}}})
	s.WantError(err, "absents: read a")
}

func TestObjectsThatChangeBetweenTheListsOfTwoVersions(t *testing.T) {
	s := newScene(t, "a", "changed", "deleted", "z")
	s.Define(version{Name: "v1", Spec: sizeColour}, version{Name: "v2", Spec: size, Storage: true})
	once := sync.OnceFunc(func() {
		s.patch("changed", `{"spec":{"size":2}}`)
		s.Delete(s.thing("deleted"))
		s.Apply(s.thing("b"))
	})
	info, err := Create(t.Context(), s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/v1/things") {
			once()
		}
		return next.RoundTrip(r)
	}), Target{Dir: t.TempDir()}, Request{Kinds: s.things()})
	s.Check(err)
	b, err := OpenFile(t.Context(), info.File)
	s.Check(err)
	var got []string
	for _, object := range s.content(b) {
		got = append(got, fmt.Sprint(object.GetName(), " ", object.Object["spec"]))
	}
	s.want(s.thing("a"), got, []string{"a map[colour:blue size:1]", "b map[]", "changed map[size:2]", "z map[colour:blue size:1]"})
}

func TestAFailedBackupLeavesNothing(t *testing.T) {
	s := newScene(t, "a")
	c := s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/configmaps") || r.Method == http.MethodPost && len(s.Secrets()) > 0 {
			return nil, errors.New("cable cut")
		}
		return next.RoundTrip(r)
	})
	_, err := Create(t.Context(), c, Target{Namespace: s.Namespace}, Request{Kinds: s.things()})
	if s.WantError(err, "cable cut"); len(s.Secrets()) > 0 {
		t.Error("a chunk is left")
	}
	dir := t.TempDir()
	_, err = Create(t.Context(), c, Target{Dir: dir}, Request{Kinds: append(s.things(), Kind{Resource: meta.Core("configmaps"), All: true})})
	s.WantError(err, "cable cut")
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestTheNamespaceIsCreatedAndAnyReleaseNameFits(t *testing.T) {
	s := newScene(t)
	for _, name := range []string{strings.Repeat("x", blob.MaxNameLength), strings.Repeat("x", 30) + ".y"} {
		info, err := Create(t.Context(), s.Cluster, Target{Namespace: s.Namespace + "-new"}, Request{Release: plan.Release{Namespace: "gone", Name: name}})
		s.Check(err)
		_, err = Open(t.Context(), s.Cluster, s.Namespace+"-new", info.Name)
		s.Check(err)
	}
}

func TestOnlyTheLastRunsKeepTheirBackups(t *testing.T) {
	s := newScene(t)
	release := plan.Release{Namespace: s.Namespace, Name: "shop"}
	spared := []string{
		s.create(Request{Release: release, Manual: true}).Name,
		s.create(Request{Release: plan.Release{Namespace: "elsewhere", Name: "shop"}}).Name,
		s.create(Request{Kinds: s.things()}).Name,
	}
	run := func(backups int) (names, dropped []string) {
		l, err := lock.Acquire(t.Context(), s.Cluster, s.Namespace, "shop", lock.Options{})
		s.Check(err)
		for range backups {
			info := s.create(Request{Release: release, Keep: 2})
			names, dropped = append(names, info.Name), append(dropped, info.Dropped...)
		}
		s.Check(l.Release(t.Context()))
		return names, dropped
	}
	first, _ := run(2)
	second, _ := run(1)
	third, dropped := run(4)
	if got, want := s.listed(), slices.Concat(spared, second, third); !slices.Equal(got, want) || !slices.Equal(dropped, slices.Sorted(slices.Values(first))) {
		t.Errorf("kept %v, want %v; dropped %v, want %v", got, want, dropped, first)
	}
	if got := len(s.Secrets()); got != 2*len(s.listed()) {
		t.Errorf("%d Secrets are left", got)
	}
}

func TestChunksWithNoHeadAreSweptOnlyOnceAbandoned(t *testing.T) {
	now := time.Now()
	chunks := func(ages ...time.Duration) (contents blob.Contents) {
		for _, age := range ages {
			contents.Chunks = append(contents.Chunks, metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now.Add(-age))})
		}
		return contents
	}
	got := surplus(map[string]blob.Contents{
		"new":       {Head: &metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now)}},
		"under-way": chunks(2*abandonedAfter, time.Minute),
		"killed":    chunks(2 * abandonedAfter),
	}, "new", 1)
	if !slices.Equal(got, []string{"killed"}) {
		t.Errorf("swept %v", got)
	}
}

func TestABackupOfAReleaseOutlivesIt(t *testing.T) {
	s := newScene(t, "own", "foreign")
	f := fixture.New(s.Group, s.Namespace)
	s.Apply(f.GadgetCRD(), f.GizmoCRD(), f.Gadget("run-time"), f.Gizmo("own"), f.Gizmo("foreign"))
	release := plan.Release{Namespace: s.Namespace, Name: "shop"}
	if _, err := ForRelease(t.Context(), s.Cluster, release); !errors.Is(err, ErrNoRelease) {
		t.Errorf("got %v", err)
	}
	st := store.New(s.Cluster, release)
	s.Check(st.Save(t.Context(), &record.Record{
		Revisions: make([]record.Revision, 1), Kinds: []schema.GroupKind{{Group: s.Group, Kind: "Gadget"}, {Group: s.Group, Kind: "NeverRegistered"}},
		Inventory: []record.Entry{
			{Ref: meta.CRDRef(s.CRDName)}, {Ref: bundle.Object{Unstructured: s.thing("own")}.Ref()},
			{Ref: bundle.Object{Unstructured: f.Gizmo("own")}.Ref()}, {Ref: bundle.Ref{Kind: "ServiceAccount", Namespace: s.Namespace, Name: "default"}},
		},
	}))
	var kinds []Kind
	sandboxtest.Eventually(t, func() (err error) {
		if kinds, err = ForRelease(t.Context(), s.Cluster, release); err == nil && len(kinds) < 3 {
			err = fmt.Errorf("discovery has only %v", kinds)
		}
		return err
	})
	info := s.create(Request{Release: release, Kinds: kinds})
	s.Check(st.Delete(t.Context()))
	b, err := Open(t.Context(), s.Cluster, s.Namespace, info.Name)
	s.Check(err)
	var got []string
	for _, object := range s.content(b) {
		got = append(got, object.GetKind()+" "+object.GetName())
	}
	s.want(s.thing("own"), got, []string{"Thing foreign", "Thing own", "Gizmo own", "Gadget run-time"})
}
