package backups_test

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

func TestABackupIsListedReadExportedAndDeleted(t *testing.T) {
	s := newScene(t)
	b := s.backUp()
	s.Delete(s.Thing("v1", "a", ""))
	if info := s.wantBackups(1)[0]; info.Name != b.Info().Name || info.Objects != 2 || info.LastCopies != 1 {
		t.Errorf("the list has %+v", info)
	}
	if objects := s.contents(b); len(objects) != 3 || objects["a"].GetUID() != "" || b.Omission() != nil {
		t.Errorf("the backup contains %v", objects)
	}

	dir := t.TempDir()
	copied, err := b.Export(t.Context(), filepath.Join(dir, "copy.jsonl.gz"))
	s.Check(err)
	file, err := dunnage.OpenBackupFile(t.Context(), copied.Location())
	s.Check(err)
	files, err := dunnage.ListBackupFiles(t.Context(), dir, dunnage.BackupFilter{})
	if err != nil || len(files) != 1 || len(s.contents(file)) != 3 {
		t.Errorf("the folder has %+v, %v", files, err)
	}

	location := b.Info().Location()
	deleted, err := s.client.DeleteBackups(t.Context(), []string{location, location}, dunnage.DeleteBackupsOptions{})
	if err != nil || !slices.Equal(deleted, []string{location}) {
		t.Errorf("deleted %v, %v", deleted, err)
	}
	if _, err := s.client.OpenBackup(t.Context(), location); !errors.As(err, new(*dunnage.BackupNotFoundError)) {
		t.Errorf("opening a deleted backup gave %v", err)
	}
}

func TestNoBackupIsDeletedUnlessAllExistAndItIsConfirmed(t *testing.T) {
	s := newScene(t)
	location := s.backUp().Info().Location()
	for _, missing := range []string{s.Namespace + "/other", "/" + filepath.Base(location), "no-slash", ""} {
		_, err := s.client.DeleteBackups(t.Context(), []string{location, missing}, dunnage.DeleteBackupsOptions{})
		if !errors.As(err, new(*dunnage.BackupNotFoundError)) {
			t.Errorf("%q gave %v", missing, err)
		}
	}
	_, err := s.client.DeleteBackups(t.Context(), []string{location}, dunnage.DeleteBackupsOptions{Confirm: decline[[]string]})
	if !errors.Is(err, errDeclined) {
		t.Errorf("got %v", err)
	}
	s.wantBackups(1)
}

func TestABackupOfARelease(t *testing.T) {
	s := newScene(t)
	options := dunnage.BackupOptions{Release: "app"}
	if _, err := s.client.CreateBackup(t.Context(), s.Namespace, options); !errors.Is(err, dunnage.ErrNotFound) {
		t.Fatalf("a backup of no release gave %v", err)
	}
	own := &bundle.Bundle{Objects: []bundle.Object{{Unstructured: s.Thing("v1", "own", "size: 2")}}}
	_, err := s.client.Apply(t.Context(), plan.Release{Namespace: s.Namespace, Name: "app"}, own, dunnage.Options{NoWait: true})
	s.Check(err)
	s.backUp()

	info, err := s.client.CreateBackup(t.Context(), s.Namespace, options)
	s.Check(err)
	infos, err := s.client.ListBackups(t.Context(), s.Namespace, dunnage.BackupFilter{Release: "app"})
	if err != nil || len(infos) != 1 || infos[0].Name != info.Name || info.Objects != 1 {
		t.Errorf("made %+v, and listed %+v, %v", info, infos, err)
	}
}

func TestABackupThatIsRefusedOrDeclinedWritesNothing(t *testing.T) {
	s := newScene(t)
	crds := []string{s.CRDName}
	for want, options := range map[string]dunnage.BackupOptions{
		"needs a release or a CRD": {},
		"cannot be negative":       {CRDs: crds, Keep: -1},
		"has no CRD":               {CRDs: []string{"things"}},
		"declined":                 {CRDs: crds, Confirm: decline[[]string]},
	} {
		_, err := s.client.CreateBackup(t.Context(), s.Namespace, options)
		s.WantError(err, want)
	}
	_, err := s.client.CreateBackup(t.Context(), "", dunnage.BackupOptions{CRDs: crds})
	s.WantError(err, "not the name of a namespace")
	s.wantBackups(0)
}
