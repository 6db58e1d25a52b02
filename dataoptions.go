package dunnage

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/plan"
)

// DataOptions are the settings that a restore and a migration share. The zero value is safe.
type DataOptions struct {
	// Timeout is the longest wait for another run that has locked a CRD. Zero means five minutes.
	Timeout time.Duration
	// DryRun makes the plan, which the result has, and writes nothing. The
	// outcome is Planned, Unchanged, or Refused where the run would be.
	DryRun bool
	// Allow accepts findings that would refuse the run.
	Allow []plan.Permit
	// BackupDir, if set, receives backups as files in place of the cluster.
	BackupDir string
	// OnProgress, if set, receives reports of progress, one at a time.
	OnProgress func(plan.Progress)
}

func (o DataOptions) check(namespace string, confirms bool) error {
	if o.Timeout < 0 {
		return errors.New("the timeout cannot be negative")
	}
	if err := permit.CheckNamed(o.Allow, confirms); err != nil {
		return err
	}
	return checkNamespace(namespace)
}

func checkNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q is not the name of a namespace", name)
	}
	return nil
}

// outcomeOfPlan returns the outcome of a run that ends with its plan, or "" if the plan is to be carried out.
func (o DataOptions) outcomeOfPlan(findings plan.Findings, hasChanges bool) (plan.Outcome, error) {
	switch {
	case findings.Refused():
		return plan.Refused, ErrRefused
	case !hasChanges:
		return plan.Unchanged, nil
	case o.DryRun:
		return plan.Planned, nil
	}
	return "", nil
}

func (o DataOptions) backupTarget(namespace string) backup.Target {
	return backup.Target{Namespace: namespace, Dir: o.BackupDir}
}

func (o DataOptions) lockOptions() lock.Options {
	return lock.Options{Timeout: o.Timeout, OnWait: func(message string) {
		o.report(plan.Progress{Activity: plan.AwaitingLock, Message: message})
	}}
}

func (o DataOptions) report(progress plan.Progress) {
	if o.OnProgress != nil {
		o.OnProgress(progress)
	}
}
