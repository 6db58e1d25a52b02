package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/preflight"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// FixOptions are the settings of Fix.
type FixOptions struct {
	Options
	// Backups is where backups go. Its namespace also takes any lock.
	Backups backup.Target
	// Timeout is the longest wait, for a lock or for a controller.
	Timeout time.Duration
	// DryRun makes the plan and writes nothing.
	DryRun bool
	// Allow accepts findings that would refuse the repair.
	Allow []plan.Permit
	// Finalizer names the finalizer that is to be removed with no clean-up. Without it, none is.
	Finalizer string
	// KeepVolumes keeps the volumes that would be deleted with their owners.
	KeepVolumes bool
	// Confirm, if set, is shown a plan that has no errors. The repair goes ahead only if it returns nil.
	Confirm func(context.Context, *FixPlan) error
}

// FixPlan is what a repair will do.
type FixPlan struct {
	// Finding is what it repairs.
	Finding Finding `json:"finding"`
	Steps   []Step  `json:"steps"`
	// Findings are about the repair itself. An error refuses it. The steps add to them as they run.
	Findings plan.Findings `json:"findings,omitempty"`
}

// Step is one part of a repair. The steps run in order.
type Step struct {
	// Summary is an order in lower case, such as "back up 3 objects".
	Summary string   `json:"summary"`
	Details []string `json:"details,omitempty"`
	// Done is set once the step has finished.
	Done bool `json:"done"`

	// needs are checked before the first step runs.
	needs []model.Permission
	// run may be called long after the plan was made, so each of its writes needs a precondition.
	run func(context.Context) error
}

// FixResult is how a repair ended.
type FixResult struct {
	Outcome plan.Outcome `json:"outcome"`
	// Plan is nil if the repair ended before it had one.
	Plan    *FixPlan          `json:"plan,omitempty"`
	Backups []plan.BackupInfo `json:"backups,omitempty"`
}

// fixer plans the repair of a finding, and writes nothing. It returns the steps, and what speaks against them.
type fixer func(context.Context, *fixing, Finding) ([]Step, plan.Findings, error)

// fixers has the repair of each code that --fix takes.
func fixers() map[plan.Code]fixer {
	return map[plan.Code]fixer{
		code.OldManagedFields: fixManagedFields,
		code.OldOwnerVersion:  fixOwnerVersions,
		code.NoController:     fixController,
		code.HelmCRDsBehind:   fixChartCRDs,
		code.HelmPending:      fixPending,
		code.NoBackend:        fixBackend,
		code.BadCertificate:   fixCertificate,
		code.Finalizer:        fixFinalizer,
		code.VolumeInUse:      fixVolumeInUse,
	}
}

// Allowable returns the findings about a repair that FixOptions.Allow can accept.
func Allowable() []plan.Code {
	return append(permit.CRDLosses(), code.VolumeData, code.VolumesUnchecked, code.NoBackend, code.Forbidden, code.HelmPending)
}

// fixing is what a fixer and its steps work with.
type fixing struct {
	// examination has just found the finding.
	*examination
	opts   FixOptions
	result *FixResult
}

// saveBackup stores a backup, and names it in the result. It fits gate.Options.Save.
func (f *fixing) saveBackup(ctx context.Context, request backup.Request) (plan.BackupInfo, error) {
	info, err := backup.Create(ctx, f.cluster, f.opts.Backups, request)
	if err == nil {
		f.result.Backups = append(f.result.Backups, info)
	}
	return info, err
}

// toBackUp returns the permissions that saveBackup needs.
func (f *fixing) toBackUp() []model.Permission {
	if f.opts.Backups.Dir != "" {
		return nil
	}
	verbs := []string{"get", "list", "create", "update", "delete"}
	return []model.Permission{{Verbs: verbs, Resource: "secrets", Namespace: f.opts.Backups.Namespace}}
}

// Fix examines a cluster, and repairs the finding that has this code on the named object. The result is never nil.
func Fix(ctx context.Context, cluster *kube.Cluster, c plan.Code, object string, opts FixOptions) (*FixResult, error) {
	result := &FixResult{Outcome: plan.Refused}
	planned, err := planFix(ctx, cluster, c, object, &fixing{opts: opts, result: result})
	if err != nil {
		return result, err
	}
	result.Plan = planned
	switch {
	case planned.Findings.Refused():
		return result, engine.ErrRefused
	case len(planned.Steps) == 0:
		result.Outcome = plan.Unchanged
		return result, nil
	case opts.DryRun:
		result.Outcome = plan.Planned
		return result, nil
	}
	if opts.Confirm != nil {
		if err := opts.Confirm(ctx, planned); err != nil {
			return result, err
		}
	}
	result.Outcome = plan.Stopped
	for i := range planned.Steps {
		step := &planned.Steps[i]
		if err := step.run(ctx); err != nil {
			return result, fmt.Errorf("%s: %w", step.Summary, err)
		}
		step.Done = true
	}
	result.Outcome = plan.Done
	return result, nil
}

func planFix(ctx context.Context, cluster *kube.Cluster, c plan.Code, object string, f *fixing) (*FixPlan, error) {
	planSteps, ok := fixers()[c]
	if !ok {
		return nil, fmt.Errorf("--fix has no repair for %q; `dunnage doctor` prints the command for each finding", c)
	}
	if f.opts.Finalizer != "" && c != code.Finalizer {
		return nil, fmt.Errorf("--finalizer is only for --fix %s=OBJECT", code.Finalizer)
	}
	err := permit.CheckNamed(f.opts.Allow, f.opts.Confirm != nil)
	if err != nil {
		return nil, err
	}
	f.examination, err = newExamination(ctx, cluster, f.opts.Options)
	if err != nil {
		return nil, err
	}
	report, err := f.run(ctx)
	if err != nil {
		return nil, err
	}
	finding, err := report.find(c, object)
	if err != nil {
		return nil, err
	}
	planned := &FixPlan{Finding: finding}
	planned.Steps, planned.Findings, err = planSteps(ctx, f, finding)
	if err != nil {
		return nil, fmt.Errorf("plan the repair: %w", err)
	}
	var needs []model.Permission
	for _, step := range planned.Steps {
		needs = append(needs, step.needs...)
	}
	missing, err := preflight.MissingPermissions(ctx, cluster, needs)
	planned.Findings = append(planned.Findings, missing...)
	return planned, err
}

// find returns the one finding that has this code on the named object.
func (r Report) find(c plan.Code, object string) (Finding, error) {
	var matches []Finding
	var names []string
	for _, f := range r.Findings {
		if f.Code == c && isNamed(f.Ref, object) && !slices.Contains(names, objectName(f.Ref)) {
			matches, names = append(matches, f), append(names, objectName(f.Ref))
		}
	}
	if exact := slices.Index(names, object); exact >= 0 {
		return matches[exact], nil
	}
	switch len(matches) {
	case 0:
		return Finding{}, fmt.Errorf("there is no finding %s on %q; `dunnage doctor` shows what there is now", c, object)
	case 1:
		return matches[0], nil
	}
	return Finding{}, fmt.Errorf("%q names several objects; give one of %s", object, strings.Join(names, ", "))
}

// isNamed reports whether a name means this object. It may be spelt as in a repair command, or as in --allow.
func isNamed(ref bundle.Ref, object string) bool {
	if object == "" {
		return false // To a permit, no name means every object.
	}
	return object == objectName(ref) || permit.Covers([]plan.Permit{{Object: object}}, "", ref)
}
