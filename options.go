package dunnage

import (
	"context"
	"time"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/plan"
)

// Scope narrows a run to a part of the release. Nothing outside it is written or pruned.
type Scope string

// The scopes of a run.
const (
	Everything Scope = ""
	OnlyCRDs   Scope = "only-crds"
	SkipCRDs   Scope = "skip-crds"
)

// Instances says what becomes of the custom resources that the release did not create,
// when their CRD or their controller is removed.
type Instances string

// The choices for custom resources that the release does not manage.
const (
	// RefuseIfHurt refuses the run if any of them would be deleted, stuck on
	// a finalizer or left unreadable.
	RefuseIfHurt Instances = ""
	// DeleteInstances deletes them, and lets the controller clean up.
	DeleteInstances Instances = "delete"
	// KeepInstances leaves them and their CRDs, readable without the controller.
	KeepInstances Instances = "keep"
	// OrphanInstances deletes them, the release's own too, with no clean-up,
	// and leaves what they made running.
	OrphanInstances Instances = "orphan"
)

// Options are the settings of a run. The zero value is safe.
type Options struct {
	// Timeout is the longest time without progress. The automatic rollback after a failure
	// gets the same again. Zero means five minutes.
	Timeout time.Duration
	// DryRun makes the plan, which the result has, and writes nothing. The
	// outcome is Planned, Unchanged, or Refused where the run would be.
	DryRun bool
	// NoWait waits only for what a later step needs.
	NoWait bool
	// NoRollback leaves a failed run where it stopped.
	NoRollback bool
	// NoHooks runs none of the bundle's Helm hooks.
	NoHooks bool
	// Adopt takes over objects that exist and belong to no release.
	Adopt     bool
	Scope     Scope
	Instances Instances
	// KeepVolumes keeps each PersistentVolumeClaim, PersistentVolume and VolumeSnapshot that would be deleted
	// with its owner, by taking the owner reference off. Without it such a volume refuses the run, unless Allow names it.
	KeepVolumes bool
	// Allow accepts findings that would refuse the run.
	Allow []plan.Permit
	// BackupDir, if set, receives backups as files in place of the cluster.
	BackupDir string
	// ShowSecrets leaves passwords, tokens and the values of Secrets in the plan, the result, the events and
	// the error. Without it each is replaced by "(hidden)". The history never has them.
	ShowSecrets bool
	// Reviewed, if set, is a plan made earlier. The run is refused if the release
	// has moved on, or if it would make a change or accept a loss that the plan
	// does not show. That the bundle is the same is for the caller to ensure.
	Reviewed *plan.Plan
	// Confirm, if set, is shown a plan that has changes and no errors before
	// anything is written. The run goes ahead only if it returns nil.
	Confirm func(context.Context, *plan.Plan) error
	// OnEvent, if set, receives the run's events one at a time, in order.
	OnEvent func(plan.Event)
}

// DeleteOptions are the settings of a removal. The zero value is safe.
type DeleteOptions struct {
	Options
	// CRDs also removes the CRDs that no other release claims. The scope
	// OnlyCRDs implies it, and SkipCRDs contradicts it.
	CRDs bool
	// Bundle, if set, is removed in place of the release: software that kubectl
	// installed, and that has no record. The release only names the backup, and
	// gives its namespace to the objects that have none.
	Bundle *bundle.Bundle
}

// Phase is a half of a change to CRDs that another installer manages.
type Phase string

// The phases of [Client.ApplyCRDs].
const (
	BothPhases Phase = ""
	// Widen comes before the installer's upgrade, and makes the CRDs take both the old and the new objects.
	Widen Phase = "widen"
	// Narrow comes after it, and does whatever is left.
	Narrow Phase = "narrow"
)

// CRDOptions are the settings of [Client.ApplyCRDs]. The zero value is safe.
// Of Options, those on adoption, scope, hooks, waiting, custom resources and rollback have no effect.
type CRDOptions struct {
	Options
	Phase Phase
}

// Installer is a tool that takes the objects of a release that is forgotten.
type Installer string

// The installers of [Client.Forget].
const (
	// HelmIfChart is Helm for a release that came from a chart, and otherwise Kubectl.
	HelmIfChart Installer = ""
	// Helm takes the objects as those of its release of the same name.
	Helm Installer = "helm"
	// Kubectl gets their fields.
	Kubectl Installer = "kubectl"
)

// ForgetOptions are the settings of [Client.Forget]. The zero value is safe.
// Of Options, only Timeout, DryRun, ShowSecrets, Reviewed, Confirm and OnEvent have an effect.
type ForgetOptions struct {
	Options
	To Installer
}

// goal checks the options, and returns them as the goal of an operation.
func (o Options) goal(operation plan.Operation) (engine.Goal, error) {
	return engine.Settings[Scope, Instances](o).Goal(operation)
}
