package backups_test

import (
	"reflect"
	"testing"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/plan"
)

func (s scene) restore(b *dunnage.Backup, options dunnage.RestoreOptions, want plan.Outcome, wantErr error) *plan.RestoreResult {
	s.t.Helper()
	result, err := s.client.Restore(s.t.Context(), s.Namespace, b, options)
	s.wantEnd(result.Outcome, err, want, wantErr)
	return result
}

func TestARestoreWithNoOptionsOnlyCreatesWhatIsMissing(t *testing.T) {
	s := newScene(t)
	b := s.backUp()
	s.Delete(s.Thing("v1", "a", ""))
	s.Apply(s.Thing("v1", "b", "size: 7"))

	s.restore(b, dunnage.RestoreOptions{DataOptions: dunnage.DataOptions{DryRun: true}}, plan.Planned, nil)
	s.restore(b, dunnage.RestoreOptions{Confirm: decline[*plan.RestorePlan]}, plan.Refused, errDeclined)
	result := s.restore(b, dunnage.RestoreOptions{}, plan.Done, nil)
	if want := (plan.RestoreCounts{Created: 1, Skipped: 1}); result.Restored.RestoreCounts != want {
		t.Errorf("restored %+v", result.Restored)
	}
	s.Await(s.Thing("v1", "a", ""), "{.spec.colour}", "blue")
	s.Await(s.Thing("v1", "b", ""), "{.spec.size}", "7")
	s.restore(b, dunnage.RestoreOptions{Confirm: decline[*plan.RestorePlan]}, plan.Unchanged, nil)
}

func TestARestoreBacksUpWhatItOverwrites(t *testing.T) {
	s := newScene(t)
	b := s.backUp()
	s.Apply(s.Thing("v1", "b", "size: 7"))
	var last plan.Progress
	options := dunnage.RestoreOptions{Overwrite: true}
	options.OnProgress = func(progress plan.Progress) { last = progress }

	undo := s.open(*s.restore(b, options, plan.Done, nil).Restored.Backup)
	if spec := s.contents(undo)["b"].Object["spec"]; !reflect.DeepEqual(spec, map[string]any{"size": int64(7)}) {
		t.Errorf("the backup has %v", spec)
	}
	if last != (plan.Progress{Activity: plan.Restoring, Done: 2, Total: 2}) {
		t.Errorf("the last progress is %+v", last)
	}
	s.Await(s.Thing("v1", "b", ""), "{.spec.size}", "1")
}

func TestARestoreWidensACRDThatWouldPruneOnlyOnRequest(t *testing.T) {
	s := newScene(t)
	b := s.backUp()
	s.Delete(s.Thing("v1", "a", ""))
	s.Define(kindtest.Version{Name: "v1", Spec: size})

	refused := s.restore(b, dunnage.RestoreOptions{}, plan.Refused, dunnage.ErrRefused)
	unnamed := dunnage.RestoreOptions{}
	unnamed.Allow = []plan.Permit{{Code: refused.Plan.Findings[0].Code}}
	_, err := s.client.Restore(t.Context(), s.Namespace, b, unnamed)
	s.WantError(err, "names no object")
	_, err = s.client.Restore(t.Context(), s.Namespace, nil, dunnage.RestoreOptions{})
	s.WantError(err, "needs a backup")

	if kind := s.restore(b, dunnage.RestoreOptions{WithCRDs: true}, plan.Done, nil).Plan.Kinds[0]; kind.CRD != plan.WidenCRD {
		t.Errorf("the plan has %+v", kind)
	}
	s.Await(s.Thing("v1", "a", ""), "{.spec.colour}", "blue")
}
