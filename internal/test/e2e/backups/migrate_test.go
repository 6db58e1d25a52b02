package backups_test

import (
	"context"
	"slices"
	"testing"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

// storeInV2 moves the storage version to one whose spec has these properties.
func (s scene) storeInV2(spec string) {
	s.Define(kindtest.Version{Name: "v1", Spec: sizeColour}, kindtest.Version{Name: "v2", Spec: spec, Storage: true})
}

func (s scene) migrate(options dunnage.MigrateOptions, want plan.Outcome, wantErr error) *plan.MigrationResult {
	s.t.Helper()
	result, err := s.client.MigrateCRDs(s.t.Context(), s.Namespace, []string{s.CRDName}, options)
	s.wantEnd(result.Outcome, err, want, wantErr)
	return result
}

func (s scene) wantStored(versions ...string) {
	s.t.Helper()
	if stored := s.CRD(s.CRDName).Status.StoredVersions; !slices.Equal(stored, versions) {
		s.t.Fatalf("storedVersions is %v, want %v", stored, versions)
	}
}

func TestAMigrationBacksUpRewritesAndTrims(t *testing.T) {
	s := newScene(t)
	s.storeInV2(sizeColour)
	s.migrate(dunnage.MigrateOptions{DataOptions: dunnage.DataOptions{DryRun: true}}, plan.Planned, nil)
	s.migrate(dunnage.MigrateOptions{Confirm: decline[*plan.MigrationPlan]}, plan.Refused, errDeclined)
	s.wantStored("v1", "v2")
	s.wantBackups(0)

	var activities []plan.Activity
	var options dunnage.MigrateOptions
	options.OnProgress = func(progress plan.Progress) { activities = append(activities, progress.Activity) }
	crd := s.migrate(options, plan.Done, nil).CRDs[0]
	if !crd.Migrated || crd.Objects != 2 || crd.Backup.Name != s.wantBackups(1)[0].Name {
		t.Errorf("the result has %+v", crd)
	}
	if want := []plan.Activity{plan.BackingUp, plan.Rewriting, plan.Rewritten}; !slices.Equal(slices.Compact(activities), want) {
		t.Errorf("the activities were %v", activities)
	}
	s.wantStored("v2")
	s.migrate(dunnage.MigrateOptions{}, plan.Unchanged, nil)
}

func TestAMigrationDropsAFieldOnlyOnRequest(t *testing.T) {
	s := newScene(t)
	s.storeInV2(size)
	if findings := s.migrate(dunnage.MigrateOptions{}, plan.Refused, dunnage.ErrRefused).Plan.Findings; findings[0].Code != code.RewriteLoses {
		t.Fatalf("the plan has %+v", findings)
	}

	var options dunnage.MigrateOptions
	options.Allow, options.BackupDir = []plan.Permit{{Code: code.RewriteLoses, Object: s.CRDName}}, t.TempDir()
	saved, err := dunnage.OpenBackupFile(t.Context(), s.migrate(options, plan.Done, nil).CRDs[0].Backup.File)
	s.Check(err)
	if spec, _ := s.contents(saved)["a"].Object["spec"].(map[string]any); spec["colour"] != "blue" {
		t.Errorf("the backup has %v", spec)
	}
	s.wantBackups(0)
}

func TestALossThatAppearsDuringThePromptStopsTheMigration(t *testing.T) {
	s := newScene(t)
	s.storeInV2(sizeColour)
	result, err := s.client.MigrateCRDs(t.Context(), s.Namespace, []string{s.CRDName}, dunnage.MigrateOptions{
		Confirm: func(context.Context, *plan.MigrationPlan) error {
			s.storeInV2(size)
			return nil
		},
	})
	if err == nil || result.Outcome != plan.Refused || !result.Findings.Refused() {
		t.Errorf("got %+v, %v", result, err)
	}
	s.wantStored("v1", "v2")
	s.Await(s.Thing("v1", "a", ""), "{.spec.colour}", "blue")
}
