package dunnage_test

import (
	"net/http"
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// backedUp returns a backup of one object as it is now.
func (s *scene) backedUp(o object) *backup.Backup {
	c := s.asAdministrator()
	kinds, err := c.Catalog(s.Context())
	s.check(err)
	ref := bundle.Object{Unstructured: o}.Ref()
	request := backup.Request{Release: s.release, Kinds: []backup.Kind{{Resource: kinds.Kinds[ref.GroupKind()].Resource(), Objects: []bundle.Ref{ref}}}}
	info, err := backup.Create(s.Context(), c, backup.Target{Namespace: s.Namespace}, request)
	s.check(err)
	return s.openBackupAt(info.Location())
}

func (s *scene) checkRestore(c *kube.Cluster, saved *backup.Backup, allow ...plan.Permit) *backup.Plan {
	p, err := backup.Check(s.Context(), c, saved, backup.Options{Overwrite: true, Allow: allow})
	s.check(err)
	return p
}

func TestARestoreScalesDownAndDeletesClaimsOnlyOnRequest(t *testing.T) {
	s := newScene(t)
	s.apply(s.statefulSet(1, "Delete"))
	saved := s.backedUp(s.statefulSet(1, "Delete"))
	harmless := s.checkRestore(s.asAdministrator(), saved)
	s.apply(s.statefulSet(2, "Delete"))
	options := backup.RestoreOptions{Target: backup.Target{Namespace: s.Namespace}}

	if _, err := backup.Restore(s.Context(), harmless, options); err == nil {
		t.Error("a restore that was checked before the scale-up went ahead")
	}
	refused := s.checkRestore(s.asAdministrator(), saved)
	if !refused.Findings.Refused() || refused.Findings[0].Code != code.VolumeData {
		t.Fatalf("the check finds %+v", refused.Findings)
	}
	s.has(s.statefulSet(2, "Delete"), "{.spec.replicas}", "2")

	_, err := backup.Restore(s.Context(), s.checkRestore(s.asAdministrator(), saved, refused.Findings[0].Remedies[1].Permit), options)
	s.check(err)
	s.has(s.statefulSet(1, "Delete"), "{.spec.replicas}", "1")
}

func TestARestoreBacksUpWhatIsWrittenWhileItRuns(t *testing.T) {
	s := newScene(t)
	s.kube.Apply(s.settings("a", "saved"))
	saved := s.backedUp(s.settings("a", "saved"))
	s.kube.Apply(s.settings("a", "edited"))
	config := *s.config
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return spy{s, next} })
	c, err := kube.New(&config)
	s.check(err)
	s.beforeRequest(http.MethodPut, "/configmaps/a", func() { s.kube.Apply(s.settings("a", "last-moment")) })

	result, err := backup.Restore(s.Context(), s.checkRestore(c, saved), backup.RestoreOptions{Target: backup.Target{Namespace: s.Namespace}})
	s.check(err)
	if len(result.LaterBackups) != 1 {
		t.Fatalf("the restore made the later backups %v", result.LaterBackups)
	}
	ending{s: s, Result: &plan.Result{Backups: []string{result.Backup.Location(), result.LaterBackups[0].Location()}}}.saves("edited", "last-moment")
}
