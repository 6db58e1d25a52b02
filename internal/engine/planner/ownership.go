package planner

import (
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// wasCreated reports whether the record has the UID of an item's object. An entry with no UID is only the intent to create one.
func wasCreated(item *model.Item) bool { return item.Entry != nil && item.Entry.UID != "" }

// wasReplaced reports whether someone has deleted the recorded object, and created another of the same name.
func wasReplaced(item *model.Item) bool {
	return wasCreated(item) && item.Entry.UID != item.Meta.GetUID()
}

// wasAdopted reports whether an entry has the form that its object had before the release took it over.
func wasAdopted(entry *record.Entry) bool { return entry.Original.Digest != "" }

// releaseLists reports whether another release still has an object in its record.
// If that record could not be read, the safe assumption is that it does.
func releaseLists(d *model.Decisions, other plan.Release, ref bundle.Ref) bool {
	rec, wasRead := d.OtherReleases[other]
	if !wasRead {
		return true
	}
	return rec != nil && slices.ContainsFunc(rec.Inventory, func(entry record.Entry) bool { return entry.Ref == ref })
}

// belongsToOtherRelease reports whether a live object is labelled for another release, and that release still lists it.
func belongsToOtherRelease(d *model.Decisions, item *model.Item) bool {
	release, labelled := meta.ReleaseOf(item.Meta)
	return labelled && release != d.Release && releaseLists(d, release, item.Ref)
}

// mayAdopt reports whether --adopt lets the run take a live object over. It never takes one from another release.
func mayAdopt(d *model.Decisions, item *model.Item) bool {
	return d.Adopt && !belongsToOtherRelease(d, item)
}

// appearedDuringKilledRun reports whether an unfinished run was about to create an object, and had itself created the
// object's namespace or CRD. Kubernetes or the release's own controller was then quicker, as with the default ServiceAccount.
func appearedDuringKilledRun(d *model.Decisions, item *model.Item) bool {
	_, labelled := meta.ReleaseOf(item.Meta)
	if labelled || item.Entry == nil || wasCreated(item) {
		return false
	}
	createdByKilledRun := func(parent *model.Item) bool {
		if parent == nil || parent.Entry == nil || parent.Meta == nil {
			return false
		}
		createdBySameRun := parent.Entry.Since == item.Entry.Since && !wasAdopted(parent.Entry)
		return createdBySameRun && parent.OwnedBy(d.Release, parent.Meta) && d.Record.Latest().State == plan.Pending
	}
	return createdByKilledRun(d.ByRef[meta.NamespaceRef(item.Ref.Namespace)]) || createdByKilledRun(d.ProviderOf(item))
}

// mayRemove reports whether the live object of a recorded item is still the release's to remove.
// That goes by the recorded UID. Only where a killed run left no UID do the object's labels count.
func mayRemove(d *model.Decisions, item *model.Item) bool {
	if !d.Recorded {
		return true // treatSourceAsRecorded has refused the objects of other installers.
	}
	if wasReplaced(item) {
		return meta.IsCRD(item.Ref) && hasOwnClaim(d, item) // The claim has to come off, although the CRD stays.
	}
	// A run may have been killed between creating a CRD and claiming it.
	isUnclaimedYet := meta.IsCRD(item.Ref) && meta.Managed(item.Meta) && !wasAdopted(item.Entry)
	return isUnclaimedYet || item.OwnedBy(d.Release, item.Meta)
}

func notOursFinding(d *model.Decisions, item *model.Item) plan.Finding {
	if belongsToOtherRelease(d, item) {
		release, _ := meta.ReleaseOf(item.Meta)
		return item.Finding(plan.Error, code.NotOurs, fmt.Sprintf("exists, and belongs to the release %s", release),
			"Rename it, or take it out of that release first; helm.sh/resource-policy: keep leaves it running")
	}
	if d.Operation == plan.OpTest {
		return item.Finding(plan.Error, code.NotOurs, "has the name of a test hook, and this release did not create it",
			"Rename the hook, or leave it out of the run")
	}
	adopt := remedy.Set("To take it over", remedy.Adopt, "")
	if release, ok := meta.HelmReleaseOf(item.Meta); ok {
		return item.Offering(plan.Error, code.NotOurs, "exists, and belongs to the Helm release "+release.String(),
			adopt, remedy.Set("To keep Helm's values too", remedy.ReuseValues, ""))
	}
	return item.Offering(plan.Error, code.NotOurs, "exists, and this release did not create it", adopt)
}

// Several releases may ship one CRD. Each marks it with a claim, which is an annotation, and the CRD stays while any claim does.

// hasOwnClaim reports whether a live CRD has the claim of the run's release.
func hasOwnClaim(d *model.Decisions, crd *model.Item) bool {
	return slices.Contains(meta.Claims(crd.Meta), d.Release)
}

// otherClaims returns the other releases that claim a live CRD and still list it.
func otherClaims(d *model.Decisions, crd *model.Item) []plan.Release {
	return slices.DeleteFunc(meta.Claims(crd.Meta), func(release plan.Release) bool {
		return d.Is(release) || !releaseLists(d, release, crd.Ref)
	})
}

// isShared reports whether another release claims a CRD and still lists it. The item may be nil.
func isShared(d *model.Decisions, crd *model.Item) bool {
	return crd != nil && crd.Meta != nil && len(otherClaims(d, crd)) > 0
}

func joinReleases(releases []plan.Release) string {
	names := make([]string, len(releases))
	for i, release := range releases {
		names[i] = release.String()
	}
	return strings.Join(names, ", ")
}
