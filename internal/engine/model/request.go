package model

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/approval"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// Instances is the choice of --instances: what becomes of the custom resources that a removal would delete or strand.
type Instances string

// The choices of --instances.
const (
	RefuseIfAffected Instances = ""
	DeleteInstances  Instances = "delete"
	KeepInstances    Instances = "keep"
	OrphanInstances  Instances = "orphan"
)

// Policy is the user's choices for a run.
type Policy struct {
	Adopt, NoWait      bool
	OnlyCRDs, SkipCRDs bool
	// RemoveCRDs lets a delete take CRDs too.
	RemoveCRDs bool
	// KeepVolumes keeps the volumes that would be deleted with their owners.
	KeepVolumes bool
	Instances   Instances
	Allow       []plan.Permit
	BackupDir   string
	// Reviewed, if set, is a saved plan that the run may not go beyond.
	Reviewed *plan.Plan
	// ShowSecrets leaves secrets in what the run shows. The messages that it stores never have any.
	ShowSecrets bool
	// Preview is set for a plan that is only shown, perhaps to a user who may not carry it out.
	Preview bool
	// InStack is set if other releases order their steps around those of this run, so that its steps must be the same in each plan.
	InStack bool
	// HelmRelease, if set, is the Helm release for which the chart of another installer's CRDs was rendered.
	HelmRelease string
	// Successor is the field manager that gets the objects of a release that is forgotten.
	Successor string
}

// Allows reports whether the user accepts a finding about an object.
func (p Policy) Allows(c plan.Code, ref bundle.Ref) bool { return permit.Covers(p.Allow, c, ref) }

// Scoped reports whether the run leaves a part of the release alone.
func (p Policy) Scoped() bool { return p.OnlyCRDs || p.SkipCRDs }

// Orphans reports whether custom resources are deleted with no clean-up by their controller.
func (p Policy) Orphans() bool { return p.Instances == OrphanInstances }

// AcceptLosses returns the findings of a scan, placed at their CRD's origin. The losses that the user allows are marked as accepted.
func (p Policy) AcceptLosses(crd *Item, scanned plan.Findings) plan.Findings {
	findings := slices.Clone(scanned)
	for i, f := range findings {
		f.Origin = crd.Origin()
		isLoss := f.Severity == plan.Error && slices.Contains(permit.CRDLosses(), f.Code)
		allowed := isLoss && p.Allows(f.Code, crd.Ref)
		switch {
		case !allowed:
			findings[i] = f
		case p.Reviewed != nil && !approval.ShowsLoss(p.Reviewed, f):
			findings[i] = remedy.Advise(f, "The saved plan does not show this loss. Make a new plan, and review that")
		default:
			findings[i] = remedy.Accepted(f)
		}
	}
	return findings
}

// Request is one move from what the cluster has to a bundle.
type Request struct {
	Policy
	Capabilities
	Release plan.Release
	// Operation names the run in its plan and in the history. It is empty for a request that only inspects a release.
	Operation plan.Operation
	// Controller, if set, is the object for which a controller makes the run.
	Controller *corev1.ObjectReference
	// Bundle is empty for a delete, and for the rollback of a first install.
	Bundle *bundle.Bundle
	// Record is nil if the release does not exist.
	Record *record.Record
	// Secrets knows the secrets of all that the run has read.
	Secrets *redact.Redactor
	// NamespaceTerminating is set while the release's namespace is being deleted. The record is then rebuilt from the live objects.
	NamespaceTerminating bool
	// LostServices are the release's Services in a terminating namespace. They are not items, and may be gone already.
	LostServices []bundle.Ref
	// Damage is what could not be read of the record.
	Damage Damage
	// Previous is the bundle that the release has now. It is read only for a delete and for a scoped run.
	Previous *bundle.Bundle
	// LastGood is the bundle of the last revision that succeeded. It is read only if a later one did not.
	LastGood *bundle.Bundle
	// RollbackTo is the revision that a rollback returns to. It is zero for the rollback of a first install.
	RollbackTo int
	// Originals are the objects adopted since RollbackTo, or else since the last run that succeeded, as they were before.
	Originals map[bundle.Ref]*unstructured.Unstructured
	// FailedRevision is, in an automatic rollback, the revision that has just failed.
	FailedRevision int
	// BeforeFailedRuns has the objects in which failed runs took fields from other field managers, as those runs found them.
	BeforeFailedRuns map[bundle.Ref]*unstructured.Unstructured
}

// Redactor returns the redactor for what the run shows.
func (r Request) Redactor() *redact.Redactor { return r.Secrets.Unless(r.ShowSecrets) }

// Is reports whether a release is the run's own. A run with no record has none, whatever name it goes by.
func (r Request) Is(release plan.Release) bool { return r.Recorded && release == r.Release }

// Damage is what could not be read of a release's record. The zero value is a sound record.
type Damage struct {
	// Causes has a line for each part that is missing or unreadable. It names the Secret.
	Causes []string
	// LastBundle is set if the bundle that the release last applied is among the damaged parts.
	LastBundle bool
	// Originals has the adopted objects whose form before the adoption is among the damaged parts.
	Originals map[bundle.Ref]bool
}

// Any reports whether a part of the record could not be read.
func (d Damage) Any() bool { return len(d.Causes) > 0 }
