package removal_test

import (
	"net/http"
	"testing"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/command/restore"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func checkRestore(s *e2e.Scene, c *kube.Cluster, saved *backup.Backup, allow ...plan.Permit) *restore.Plan {
	p, err := restore.Check(s.Context(), c, saved, restore.Options{Overwrite: true, Allow: allow})
	s.Check(err)
	return p
}

func TestARestoreScalesDownAndDeletesClaimsOnlyOnRequest(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(statefulSet(s, 1, "Delete"))
	saved := s.BackedUp(statefulSet(s, 1, "Delete"))
	harmless := checkRestore(s, s.AsAdministrator(), saved)
	s.Apply(statefulSet(s, 2, "Delete"))
	options := restore.RunOptions{Target: backup.Target{Namespace: s.Namespace}}

	if _, err := restore.Run(s.Context(), harmless, options); err == nil {
		t.Error("a restore that was checked before the scale-up went ahead")
	}
	refused := checkRestore(s, s.AsAdministrator(), saved)
	if !refused.Findings.Refused() || refused.Findings[0].Code != code.VolumeData {
		t.Fatalf("the check finds %+v", refused.Findings)
	}
	s.Has(statefulSet(s, 2, "Delete"), "{.spec.replicas}", "2")

	_, err := restore.Run(s.Context(), checkRestore(s, s.AsAdministrator(), saved, refused.Findings[0].Remedies[1].Permit), options)
	s.Check(err)
	s.Has(statefulSet(s, 1, "Delete"), "{.spec.replicas}", "1")
}

func TestARestoreBacksUpWhatIsWrittenWhileItRuns(t *testing.T) {
	s := e2e.NewScene(t)
	s.Kube.Apply(s.Settings("a", "saved"))
	saved := s.BackedUp(s.Settings("a", "saved"))
	s.Kube.Apply(s.Settings("a", "edited"))
	config := *s.Config
	config.Wrap(s.Spy)
	c, err := kube.New(&config)
	s.Check(err)
	beforeRequest(s, http.MethodPut, "/configmaps/a", func() { s.Kube.Apply(s.Settings("a", "last-moment")) })

	result, err := restore.Run(s.Context(), checkRestore(s, c, saved), restore.RunOptions{Target: backup.Target{Namespace: s.Namespace}})
	s.Check(err)
	if len(result.LaterBackups) != 1 {
		t.Fatalf("the restore made the later backups %v", result.LaterBackups)
	}
	e2e.Ending{Scene: s, Result: &plan.Result{Backups: []string{result.Backup.Location(), result.LaterBackups[0].Location()}}}.Saves("edited", "last-moment")
}
