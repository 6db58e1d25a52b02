package change_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/crd/change"
	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

const size = "size: {type: integer}"

// newEditor returns an editor of a CRD that stores v1, and has a v2 which is not served.
func newEditor(t *testing.T) (*kindtest.Scene, change.Editor) {
	s := kindtest.New(t)
	s.Define(kindtest.Version{Name: "v1", Spec: size, Storage: true}, kindtest.Version{Name: "v2", Spec: size, Unserved: true})
	return s, change.Editor{Cluster: s.Cluster, Name: s.CRDName}
}

func serveV2(crd *meta.CRD) { meta.Version(crd, "v2").Served = true }

func TestASpecIsReadAgainAfterAConflictAndIsServedOnReturn(t *testing.T) {
	s, other := newEditor(t)
	editor, interfered := other, false
	editor.Cluster = s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodPut && !interfered {
			interfered = true
			s.Check(other.EditSpec(t.Context(), func(crd *meta.CRD) { crd.Spec.Names.Categories = []string{"theirs"} }))
		}
		return next.RoundTrip(r)
	})

	s.Check(editor.EditSpec(t.Context(), serveV2))
	_, err := s.Cluster.Create(t.Context(), s.Things("v2"), s.Thing("v2", "a", "size: 1"), kube.Write{})
	s.Check(err)
	if got := s.CRD(s.CRDName).Spec.Names.Categories; !slices.Equal(got, []string{"theirs"}) {
		t.Errorf("the other client's change became %v", got)
	}
}

func TestAPatchHasItsPrecondition(t *testing.T) {
	s, editor := newEditor(t)
	before, err := editor.Read(t.Context())
	s.Check(err)
	_, err = editor.Annotate(t.Context(), change.AnyResourceVersion, "example.com/note", new("first"))
	s.Check(err)

	outdated := before.CRD.ResourceVersion
	_, annotateErr := editor.Annotate(t.Context(), outdated, "example.com/note", nil)
	_, versionsErr := editor.SetVersions(t.Context(), outdated, before.CRD)
	for i, err := range []error{annotateErr, versionsErr, editor.SetStoredVersions(t.Context(), outdated, "v1")} {
		if !apierrors.IsConflict(err) {
			t.Errorf("patch %d gave %v", i, err)
		}
	}
}

func TestAChangeWaitsForTheRunThatHasLockedTheCRD(t *testing.T) {
	s, editor := newEditor(t)
	waiting, read := make(chan struct{}), make(chan change.Live, 1)
	s.Check(editor.WithLock(t.Context(), s.Namespace, func(ctx context.Context, locked change.Editor) error {
		go func() {
			editor.LockOptions.OnWait = func(string) { close(waiting) }
			live, _ := editor.Read(t.Context()) // A failure leaves the CRD nil.
			read <- live
		}()
		<-waiting
		return locked.EditSpec(ctx, serveV2)
	}))
	if live := <-read; live.CRD == nil || !meta.Version(live.CRD, "v2").Served || live.CRD.Annotations[meta.LockKey] != "" {
		t.Errorf("the reader got %v", live.Outline)
	}
}

func TestADeletedCRDIsNotChanged(t *testing.T) {
	s, editor := newEditor(t)
	s.DeleteCRD(s.CRDName)
	if err := editor.EditSpec(t.Context(), serveV2); !errors.Is(err, change.ErrGone) {
		t.Errorf("got %v", err)
	}
}

func TestFieldsGoBackToTheInstaller(t *testing.T) {
	s, editor := newEditor(t)
	s.Check(editor.EditSpec(t.Context(), serveV2))
	s.Check(editor.ReturnFields(t.Context()))
	entries := s.CRD(s.CRDName).ManagedFields
	if slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == meta.Manager }) {
		t.Errorf("the CRD has the field managers %v", entries)
	}
}

func TestAMigrationRetiresAVersionAndCanBeRepeated(t *testing.T) {
	s, editor := newEditor(t)
	s.Apply(s.Thing("v1", "a", "size: 1"))
	s.Define(kindtest.Version{Name: "v1", Spec: size}, kindtest.Version{Name: "v2", Spec: size, Storage: true})
	for range 2 {
		s.Check(editor.WithLock(t.Context(), s.Namespace, func(ctx context.Context, editor change.Editor) error {
			_, err := migrate.Perform(ctx, editor, migrate.Task{Rewrite: true, Retire: []string{"v1"}}, migrate.Options{})
			return err
		}))
	}
	if crd := s.CRD(s.CRDName); meta.Version(crd, "v1").Served || !slices.Equal(crd.Status.StoredVersions, []string{"v2"}) {
		t.Errorf("the CRD is %+v", crd)
	}
	s.Await(s.Thing("v2", "a", ""), "{.spec.size} {.metadata.managedFields[*].apiVersion}", "1 "+s.Group+"/v2")
}
