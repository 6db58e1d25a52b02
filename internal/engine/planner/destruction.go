package planner

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Destruction lists all that the run destroys by a request of its own. The walk can destroy nothing else.
func Destruction(d *model.Decisions) impact.Request {
	request := impact.Request{
		Stays: sets.New(meta.NamespaceRef(d.Release.Namespace)),
		Allow: d.Allow,
		// Nobody can be asked in an automatic rollback, and it accepts no loss.
		KeepVolumes: d.KeepVolumes || d.MustFinish,
		KeepCRDs:    d.Instances == model.KeepInstances || d.Orphans() || d.MustFinish,
	}
	operators := operatorFinder{Decisions: d, cache: map[operatorKey][]impact.Endangered{}}
	for _, item := range d.Items {
		target, destroyed := targetOf(d, item)
		if destroyed && target.Action == impact.Delete {
			target.Endangers = operators.endangeredBy(item)
		}
		if destroyed {
			request.Targets = append(request.Targets, target)
		}
		request.Targets = append(request.Targets, stuckPods(d, item)...)
		if existsAfterRun(d, item) {
			request.Stays.Insert(item.Ref)
		}
	}
	add := func(action impact.Action, objects []catalog.Object) {
		for _, object := range objects {
			request.Targets = append(request.Targets, impact.Target{Object: impact.ObjectOf(object.Kind, object), Action: action})
			request.Stays.Delete(object.Ref())
		}
	}
	add(impact.Delete, d.Removal.DanglingCallers)
	add(impact.DeleteAlone, d.Removal.HelmRecords) // Helm itself deletes these as they age, so nothing lasting depends on them.
	for _, kind := range d.Removal.ByKind {
		if d.Orphans() {
			add(impact.DeleteAlone, slices.Concat(kind.UnmanagedToDelete, kind.Dependents))
		} else {
			add(impact.Delete, slices.Concat(kind.UnmanagedToDelete, kind.Dependents))
		}
		add(impact.Overwrite, kind.Kept) // Their CRD may be detached, which rewrites them.
	}
	request.Targets = withExposedToHooks(request.Targets, d.Removal.ExposedToHooks)
	return request
}

// withExposedToHooks adds the custom resources that a hook may delete, so that they are in the run's first backup.
func withExposedToHooks(targets []impact.Target, exposed []catalog.Object) []impact.Target {
	listed := sets.New[types.UID]()
	for _, target := range targets {
		listed.Insert(target.UID)
	}
	for _, object := range exposed {
		if !listed.Has(object.GetUID()) {
			listed.Insert(object.GetUID())
			targets = append(targets, impact.Target{Object: impact.ObjectOf(object.Kind, object), Action: impact.Overwrite})
		}
	}
	return targets
}

// existsAfterRun reports whether an item is an object of the release that is to be there after the run. The item may be nil.
func existsAfterRun(d *model.Decisions, item *model.Item) bool {
	switch {
	case item == nil:
		return false
	case isGoneOrTerminating(item.Meta):
		return item.Action == plan.Create
	case item.Leaving() && !item.OwnedBy(d.Release, item.Meta):
		return false
	}
	return !deletesLive(item) && item.Action != plan.Orphan
}

// deletesLive reports whether the run deletes an item's live object, even if only to create another in its place.
func deletesLive(item *model.Item) bool {
	switch item.Action {
	case plan.Delete, plan.Recreate:
		return true
	case plan.RunHook:
		return !meta.ContainsData(item.Ref)
	case plan.Restore:
		return wasRecreatedSinceAdoption(item) && !meta.ContainsData(item.Ref)
	}
	return false
}

func wasRecreatedSinceAdoption(item *model.Item) bool {
	return item.Meta.GetUID() != item.Original.GetUID()
}

// targetOf returns how the run destroys an item's live object or some of its values, and reports whether it does.
func targetOf(d *model.Decisions, item *model.Item) (impact.Target, bool) {
	if item.Meta == nil {
		return impact.Target{}, false
	}
	target := impact.Target{Object: impact.ObjectOf(item.Kind, item.Meta), Action: impact.Overwrite}
	switch {
	case deletesLive(item):
		return deletionTarget(d, item), true
	case item.Action == plan.Orphan:
		target.Action = impact.DeleteAlone
		return target, true
	case item.Action == plan.Restore:
		// An automatic rollback overwrites only what the failed run has just written, unless that run recreated the object.
		return target, !d.MustFinish || wasRecreatedSinceAdoption(item)
	case item.Action == plan.RunHook:
		// A hook that contains data is not deleted, but applied in place.
		return target, meta.IsVolume(item.Ref) || !item.OwnedBy(d.Release, item.Meta)
	case item.Live == nil, item.Action != plan.Update && item.Action != plan.Adopt:
		return target, false
	case meta.IsCRD(item.Ref):
		return target, false // A change to a CRD has scans and backups of its own.
	}
	overwrites := item.Overwrites(item.Body, item.Live)
	if scaled, shrinks := item.ScaleDown(item.Body, item.Live); shrinks {
		if overwrites {
			scaled.Backup = impact.Always
		}
		return scaled, true
	}
	return target, overwrites
}

func deletionTarget(d *model.Decisions, item *model.Item) impact.Target {
	target := impact.Target{Object: impact.ObjectOf(item.Kind, item.Meta), Action: impact.Delete, Backup: backupRule(d, item)}
	wasHook := item.Entry != nil && item.Entry.Hook
	isHook := item.IsHook() || wasHook
	switch {
	case item.KeepsDependents:
		scaled, shrinks := item.ScaleDown(item.Body, item.Live)
		if shrinks {
			scaled.Backup = target.Backup
			return scaled // The new StatefulSet takes the Pods over, and then removes those that it has no place for.
		}
		target.Action = impact.DeleteAlone
		return target
	case isHook && model.GrantsPermissions(item.Ref):
		target.Action = impact.DeleteAlone
	}
	target.PVCs = impact.PVCsDeletedWith(item.Live)
	throwaway := isHook || d.CreatedByFailedRun(item)
	target.Disposable = throwaway && !meta.IsCustomResource(item.Ref) && len(target.PVCs) == 0
	target.OnlyUnbound = d.CreatedByFailedRun(item) && meta.IsPVC(item.Ref) && !impact.IsBound(item.Live)
	return target
}

// backupRule says whether an object that the run deletes needs a backup. It needs none if a stored revision can bring it back whole.
func backupRule(d *model.Decisions, item *model.Item) impact.Backup {
	replacedHook := item.Action == plan.RunHook
	secretComesBack := replacedHook && meta.IsSecret(item.Ref) && isRecreatedUnchanged(item)
	switch {
	case replacedHook && !item.OwnedBy(d.Release, item.Meta):
		return impact.Always
	case d.CreatedByFailedRun(item) && !meta.ContainsValues(item.Ref):
		return impact.Never
	case item.Action == plan.Recreate, item.Action == plan.Restore, meta.IsVolume(item.Ref):
		return impact.Always
	case meta.IsCRD(item.Ref):
		return impact.Never // The backup of its custom resources has it.
	case !meta.ContainsValues(item.Ref) && fields.Customized(item.Meta):
		return impact.Always
	case !meta.ContainsValues(item.Ref):
		return impact.IfCustomized
	case fields.Edited(item.Meta), d.Damage.Any():
		return impact.Always
	case d.CreatedByFailedRun(item), meta.Is(item.Ref, "", "ConfigMap"), secretComesBack:
		return impact.IfEdited
	}
	// A Secret may have a generated value. Its only other copy is in a revision, which ages out or is deleted with the release.
	return impact.Always
}

// isRecreatedUnchanged reports whether a hook's object is created again just as the last run created it.
func isRecreatedUnchanged(item *model.Item) bool {
	recorded := item.Entry != nil && item.Entry.UID == item.Meta.GetUID()
	return recorded && item.Desired != nil && item.Entry.Content.Digest == item.Desired.Digest
}
