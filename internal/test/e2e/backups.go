package e2e

import (
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/command/restore"
	"dunnage.dev/dunnage/internal/kube"
)

// OpenBackupAt opens the backup at "namespace/name".
func (s *Scene) OpenBackupAt(location string) *backup.Backup {
	namespace, name, _ := strings.Cut(location, "/")
	b, err := backup.Open(s.Context(), s.AsAdministrator(), namespace, name)
	s.Check(err)
	return b
}

// savedBy returns all that is in a run's backups, as JSON.
func (s *Scene) savedBy(e Ending) string {
	s.Helper()
	c, err := kube.New(s.Config)
	s.Check(err)
	var all []byte
	for _, location := range e.Backups {
		namespace, name, _ := strings.Cut(location, "/")
		saved, err := backup.Open(s.Context(), c, namespace, name)
		s.Check(err)
		s.Check(saved.Each(s.Context(), func(o Object) error {
			data, err := o.MarshalJSON()
			all = append(all, data...)
			return err
		}))
	}
	return string(all)
}

// Restore brings back the first backup of a run.
func (s *Scene) Restore(e Ending, options restore.Options) {
	s.Helper()
	if len(e.Backups) == 0 {
		s.Fatal("the run made no backup")
	}
	c, err := kube.New(s.Config)
	s.Check(err)
	namespace, name, _ := strings.Cut(e.Backups[0], "/")
	saved, err := backup.Open(s.Context(), c, namespace, name)
	s.Check(err)
	p, err := restore.Check(s.Context(), c, saved, options)
	s.Check(err)
	_, err = restore.Run(s.Context(), p, restore.RunOptions{Target: backup.Target{Namespace: namespace}})
	s.Check(err)
}

// BackedUp returns a backup of one object as it is now.
func (s *Scene) BackedUp(o Object) *backup.Backup {
	c := s.AsAdministrator()
	kinds, err := c.Catalog(s.Context())
	s.Check(err)
	ref := bundle.Object{Unstructured: o}.Ref()
	kind := backup.Kind{Resource: kinds.Kinds[ref.GroupKind()].Resource(), Objects: []bundle.Ref{ref}}
	request := backup.Request{Release: s.Release, Kinds: []backup.Kind{kind}}
	info, err := backup.Create(s.Context(), c, backup.Target{Namespace: s.Namespace}, request)
	s.Check(err)
	return s.OpenBackupAt(info.Location())
}
