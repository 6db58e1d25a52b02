package model

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/crd/fence"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/crd/versions"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// CRDUpgrade is how a run changes a live CRD into another form.
type CRDUpgrade struct {
	Live *meta.CRD
	Diff crdschema.Diff
	// Stages is empty for a change that takes one apply: one that only widens, or that narrows a CRD with no custom resources.
	Stages []Stage
	// NarrowsAtOnce is set if the CRD narrows with no stages.
	NarrowsAtOnce bool
	// Early is set if the objects must migrate before the controller is replaced, because only the old one converts both versions.
	Early bool
	// Dropped lists the versions that the new form lacks.
	Dropped []string
	// Rewrites is set if the stored objects have to be rewritten in the new storage version.
	Rewrites bool
	// Scanned is set once the stored objects have been checked against the new form.
	Scanned bool
	// Objects is how many the scan found. Lossy is set if some of them lose data, so that they need a backup.
	Objects int
	Lossy   bool
	// Fence is the write fence that stays after the last stage, if another installer will narrow the CRD with no scan.
	Fence fence.Fence
}

// Stage is one step of a CRD's upgrade, and the form that the CRD has after it.
type Stage struct {
	Action plan.Action
	CRD    *meta.CRD
}

func (u *CRDUpgrade) onlyWidens() bool { return len(u.Stages) == 0 && !u.NarrowsAtOnce }

// MayNarrowAtOnce reports whether the run may narrow a CRD that has no custom resources by one write.
func (d *Desired) MayNarrowAtOnce() bool { return d.OwnsCRDs && !d.MustFinish && !d.InStack }

// IsLast reports whether no stage follows the given one.
func (u *CRDUpgrade) IsLast(stage Stage) bool {
	return stage.Action == u.Stages[len(u.Stages)-1].Action
}

// NeedsScan reports whether the item is a CRD that narrows, and whose stored objects have yet to be checked.
func (i *Item) NeedsScan() bool {
	return i.Upgrade != nil && !i.Upgrade.Scanned && !i.Upgrade.onlyWidens()
}

// StartsConverting reports whether a CRD's stored objects are to move to a version that no webhook converts them to yet.
func (i *Item) StartsConverting() bool {
	live, storage := i.Upgrade.Live, meta.StorageVersion(i.FinalCRD)
	moves := i.Upgrade.Objects > 0 && meta.StorageVersion(live) != storage
	return moves && meta.ConversionWebhook(i.FinalCRD) != nil && !ConvertsTo(live, storage)
}

// ConvertsTo reports whether a CRD has a version, and a conversion webhook that therefore knows that version.
func ConvertsTo(crd *meta.CRD, version string) bool {
	return meta.ConversionWebhook(crd) != nil && meta.Version(crd, version) != nil
}

// Lossy reports whether a scan's findings call for a backup.
func Lossy(findings plan.Findings) bool {
	return slices.ContainsFunc(findings, func(f plan.Finding) bool { return f.Severity == plan.Accepted || f.Code == code.StatusFieldLost })
}

// ReferenceMove returns what package ownerrefs needs to move owner references off some versions in this run.
func (d *Decisions) ReferenceMove(removals []versions.Removal) versions.Move {
	move := versions.Move{Removals: removals, Allow: d.Allow, Reported: d.References.Unlisted, Narrowed: map[string]versions.Narrowing{}}
	for _, item := range d.Items {
		if item.Upgrade != nil && item.Upgrade.Diff.Narrows() {
			converts := meta.ConversionWebhook(item.Upgrade.Live) != nil || meta.ConversionWebhook(item.FinalCRD) != nil
			move.Narrowed[item.Ref.Name] = versions.Narrowing{Converts: converts}
		}
	}
	return move
}

// CRDsToLockFirst returns those of CRDsToLock that are locked before the walk. A CRD that is the release's alone is locked
// by the write of its first stage instead. Those writes have no order, so package lock ends any deadlock with another release.
func (p *Plan) CRDsToLockFirst() []string {
	byFirstStage := sets.New[string]()
	for _, task := range p.Tasks {
		job, upgrades := task.Job.(UpgradeCRD)
		if upgrades && p.OwnsCRDs && slices.Equal(meta.Claims(job.Item.Meta), []plan.Release{p.Release}) {
			byFirstStage.Insert(task.Ref.Name)
		}
	}
	return slices.DeleteFunc(p.CRDsToLock(), byFirstStage.Has)
}
