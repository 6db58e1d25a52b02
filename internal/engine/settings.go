package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/plan"
)

// Settings mirror dunnage.Options, which converts to them, so that one release and a stack turn their options into a goal
// in the same way. The type parameters stand for that package's Scope and Instances.
type Settings[Scope, Instances ~string] struct {
	Timeout                                    time.Duration
	DryRun, NoWait, NoRollback, NoHooks, Adopt bool
	Scope                                      Scope
	Instances                                  Instances
	KeepVolumes                                bool
	Allow                                      []plan.Permit
	BackupDir                                  string
	ShowSecrets                                bool
	Reviewed                                   *plan.Plan
	Confirm                                    func(context.Context, *plan.Plan) error
	OnEvent                                    func(plan.Event)
}

// Goal checks the settings, and returns them as the goal of an operation.
func (s Settings[Scope, Instances]) Goal(operation plan.Operation) (Goal, error) {
	policy := model.Policy{
		Adopt: s.Adopt, NoWait: s.NoWait, OnlyCRDs: s.Scope == "only-crds", SkipCRDs: s.Scope == "skip-crds",
		Instances: model.Instances(s.Instances), KeepVolumes: s.KeepVolumes, Allow: s.Allow, BackupDir: s.BackupDir, Reviewed: s.Reviewed,
		ShowSecrets: s.ShowSecrets,
	}
	choices := []model.Instances{model.RefuseIfAffected, model.DeleteInstances, model.KeepInstances, model.OrphanInstances}
	var err error
	switch {
	case s.Scope != "" && !policy.Scoped():
		err = fmt.Errorf("unknown scope %q", s.Scope)
	case !slices.Contains(choices, policy.Instances):
		err = fmt.Errorf("unknown choice for instances %q", s.Instances)
	case s.Timeout < 0:
		err = errors.New("the timeout cannot be negative")
	}
	return Goal{Operation: operation, Policy: policy, Mode: model.Mode{NoRollback: s.NoRollback, NoHooks: s.NoHooks}}, err
}

// DefaultSuccessor returns the field manager that gets the objects of a release that is forgotten: Helm if they came from a chart.
func DefaultSuccessor(previous *bundle.Previous) string {
	if previous != nil && provenance.Parse(previous.Bundle.Memo).FromChart() {
		return meta.HelmManager
	}
	return meta.KubectlManager
}
