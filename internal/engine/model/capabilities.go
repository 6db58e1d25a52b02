package model

import (
	"slices"

	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// Mode is how a run departs from the ordinary form of its operation.
type Mode struct {
	NoHooks, NoRollback bool
	// Unrecorded is set for work on objects of no release, as in "crds apply" and "delete --source".
	Unrecorded bool
	// WidenPhase is "crds apply --phase widen".
	WidenPhase bool
}

// Capabilities say what a run may and must do. The stages ask these, and not which command started the run.
type Capabilities struct {
	// Recorded is set if the objects belong to a release, whose record lists them.
	Recorded bool
	// AppliesSource is set if the bundle was just loaded from the user's sources, so that a mistake in the command may show in it.
	AppliesSource bool
	// RollsBack is set if the bundle is that of an earlier revision, so that objects adopted since then are restored.
	RollsBack bool
	// Uninstalls is set if the run deletes all that is in its scope.
	Uninstalls bool
	// HandsOver is set if the run leaves every object running, for another installer to take.
	HandsOver bool
	// EndsRelease is set if no record is left afterwards.
	EndsRelease bool
	// OwnsCRDs is false if the CRDs stay another installer's, so that the run neither labels nor claims them.
	OwnsCRDs bool
	// OnlyWidens is set if the CRDs are to stay wide until another installer has replaced their controller.
	OnlyWidens bool
	// RunsHooks is set if the bundle's hooks may run.
	RunsHooks bool
	// MayRollBack is set if a failure is followed by an automatic rollback.
	MayRollBack bool
	// MustFinish is set for an automatic rollback. Nobody can be asked, and stopping half way is the worst outcome.
	// So where another run would refuse or offer a flag, this one keeps the object, warns and goes on.
	MustFinish bool
}

// CapabilitiesOf derives a run's capabilities. The request needs its policy, operation, record and revisions.
func CapabilitiesOf(r Request, mode Mode) Capabilities {
	uninstalls, handsOver := r.Operation == plan.OpDelete, r.Operation == plan.OpForget
	// Delete hooks rely on a controller, which may never have run in a first install that failed.
	undoesInstall := r.Operation == plan.OpRollback && r.RollbackTo == 0
	removesAll := uninstalls || handsOver || undoesInstall
	automatic := r.FailedRevision != 0
	return Capabilities{
		Recorded:      !mode.Unrecorded,
		AppliesSource: r.Operation == plan.OpInstall || r.Operation == plan.OpUpgrade,
		RollsBack:     r.Operation == plan.OpRollback,
		Uninstalls:    uninstalls,
		HandsOver:     handsOver,
		EndsRelease:   removesAll && !leavesSomeOutOfScope(r),
		OwnsCRDs:      r.Operation != plan.OpCRDs,
		OnlyWidens:    mode.WidenPhase,
		RunsHooks:     !mode.NoHooks && !r.OnlyCRDs && !undoesInstall && !handsOver,
		MayRollBack:   !mode.NoRollback && !mode.Unrecorded && !uninstalls && !handsOver && !automatic,
		MustFinish:    automatic,
	}
}

// leavesSomeOutOfScope reports whether the record lists an object that a scoped run does not touch.
func leavesSomeOutOfScope(r Request) bool {
	if !r.Scoped() {
		return false
	}
	if r.Record == nil {
		return true
	}
	return slices.ContainsFunc(r.Record.Inventory, func(e record.Entry) bool {
		madeOnlyForRecord := e.Ref == meta.NamespaceRef(r.Release.Namespace) && e.Content.Digest == ""
		return meta.IsCRD(e.Ref) == r.SkipCRDs && !madeOnlyForRecord
	})
}
