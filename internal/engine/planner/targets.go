package planner

import (
	"slices"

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
	operators := operators{Decisions: d, registered: map[operatorKey][]impact.Endangered{}}
	for _, item := range d.Items {
		target, destroyed := targetOf(d, item)
		if destroyed && target.Action == impact.Delete {
			target.Endangers = operators.endangeredBy(item)
		}
		if destroyed {
			request.Targets = append(request.Targets, target)
		}
		if stays(d, item) {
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
	for _, p := range d.Removal.ByKind {
		if d.Orphans() {
			add(impact.DeleteAlone, slices.Concat(p.UnmanagedToDelete, p.Dependents))
		} else {
			add(impact.Delete, slices.Concat(p.UnmanagedToDelete, p.Dependents))
		}
		add(impact.Overwrite, p.Kept) // Their CRD may be detached, which rewrites them.
	}
	return request
}

// stays reports whether an item is an object of the release that is to be there after the run.
func stays(d *model.Decisions, item *model.Item) bool {
	switch {
	case item == nil:
		return false
	case item.Meta == nil || item.Meta.GetDeletionTimestamp() != nil:
		return item.Action == plan.Create
	case item.Leaving() && !item.OwnedBy(d.Release, item.Meta):
		return false
	}
	return !deletesLive(item) && item.Action != plan.Orphan
}

// deletesLive reports whether the run deletes the object that an item has now, be it to create another.
func deletesLive(item *model.Item) bool {
	switch item.Action {
	case plan.Delete, plan.Recreate:
		return true
	case plan.RunHook:
		return !meta.HoldsData(item.Ref)
	case plan.Restore:
		return item.Meta.GetUID() != item.Original.GetUID() && !meta.HoldsData(item.Ref)
	}
	return false
}

func targetOf(d *model.Decisions, item *model.Item) (impact.Target, bool) {
	if item.Meta == nil {
		return impact.Target{}, false
	}
	target := impact.Target{Object: impact.ObjectOf(item.Kind, item.Meta), Action: impact.Overwrite}
	switch {
	case deletesLive(item):
		return deletion(d, item), true
	case item.Action == plan.Orphan:
		target.Action = impact.DeleteAlone
		return target, true
	case item.Action == plan.Restore:
		return target, !d.MustFinish || item.Meta.GetUID() != item.Original.GetUID()
	case item.Action == plan.RunHook:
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

func deletion(d *model.Decisions, item *model.Item) impact.Target {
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
	target.Claims = impact.ClaimsDeletedWith(item.Live)
	throwaway := isHook || d.CreatedByFailedRun(item)
	target.Disposable = throwaway && !meta.IsInstance(item.Ref) && len(target.Claims) == 0
	target.OnlyUnbound = d.CreatedByFailedRun(item) && meta.IsClaimOnVolume(item.Ref) && !impact.IsBound(item.Live)
	return target
}

// backupRule says whether an object that the run deletes could be had back without a backup.
func backupRule(d *model.Decisions, item *model.Item) impact.Backup {
	replacedHook := item.Action == plan.RunHook
	switch {
	case replacedHook && !item.OwnedBy(d.Release, item.Meta):
		return impact.Always
	case d.CreatedByFailedRun(item) && !meta.HoldsValues(item.Ref):
		return impact.Never
	case item.Action == plan.Recreate, item.Action == plan.Restore, meta.IsVolume(item.Ref):
		return impact.Always
	case !meta.HoldsValues(item.Ref):
		return impact.Never
	case fields.Edited(item.Meta), d.Damage.Any():
		return impact.Always
	case d.CreatedByFailedRun(item), meta.Is(item.Ref, "", "ConfigMap"), replacedHook && meta.IsSecret(item.Ref) && comesBackTheSame(item):
		return impact.IfEdited
	}
	// A Secret may have a generated value, which only the record has besides, and that goes or ages.
	return impact.Always
}

// comesBackTheSame reports whether a hook's object is created again just as the last run created it.
func comesBackTheSame(item *model.Item) bool {
	recorded := item.Entry != nil && item.Entry.UID == item.Meta.GetUID()
	return recorded && item.Desired != nil && item.Entry.Content.Digest == item.Desired.Digest
}
