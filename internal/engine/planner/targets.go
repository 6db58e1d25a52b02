package planner

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Destruction lists all that the run destroys by a request of its own. The walk can destroy nothing else.
func Destruction(s *work.State) impact.Request {
	request := impact.Request{
		Stays: sets.New(meta.NamespaceRef(s.Release.Namespace)),
		Allow: s.Allow,
		// Nobody can be asked in an automatic rollback, and it accepts no loss.
		KeepVolumes: s.KeepVolumes || s.GoingBack(),
		KeepCRDs:    s.Instances == work.KeepInstances || s.Instances == work.OrphanInstances || s.GoingBack(),
	}
	operators := operators{State: s, registered: map[operatorKey][]impact.Endangered{}}
	for _, item := range s.Items {
		target, destroyed := targetOf(s, item)
		if destroyed && target.Action == impact.Delete {
			target.Endangers = operators.endangeredBy(item)
		}
		if destroyed {
			request.Targets = append(request.Targets, target)
		}
		if stays(s, item) {
			request.Stays.Insert(item.Ref)
		}
	}
	add := func(action impact.Action, objects []work.Resident) {
		for _, object := range objects {
			request.Targets = append(request.Targets, impact.Target{Object: impact.ObjectOf(object.Kind, object), Action: action})
			request.Stays.Delete(object.Ref())
		}
	}
	add(impact.Delete, s.Removal.Strays)
	add(impact.DeleteAlone, s.Removal.HelmRecords) // Helm itself deletes these as they age, so nothing lasting depends on them.
	for _, p := range s.Removal.Populations {
		if s.Instances == work.OrphanInstances {
			add(impact.DeleteAlone, slices.Concat(p.Doomed, p.Dependants))
		} else {
			add(impact.Delete, slices.Concat(p.Doomed, p.Dependants))
		}
		add(impact.Overwrite, p.Kept) // Their CRD may be detached, which rewrites them.
	}
	return request
}

// stays reports whether an item is an object of the release that is to be there after the run.
func stays(s *work.State, item *work.Item) bool {
	switch {
	case item == nil:
		return false
	case item.Meta == nil || item.Meta.GetDeletionTimestamp() != nil:
		return item.Action == plan.Create
	case item.Leaving() && !item.OwnedBy(s.Release, item.Meta):
		return false
	}
	return !deletesLive(item) && item.Action != plan.Orphan
}

// deletesLive reports whether the run deletes the object that an item has now, be it to create another.
func deletesLive(item *work.Item) bool {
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

func targetOf(s *work.State, item *work.Item) (impact.Target, bool) {
	if item.Meta == nil {
		return impact.Target{}, false
	}
	target := impact.Target{Object: impact.ObjectOf(item.Kind, item.Meta), Action: impact.Overwrite}
	switch {
	case deletesLive(item):
		return deletion(s, item), true
	case item.Action == plan.Orphan:
		target.Action = impact.DeleteAlone
		return target, true
	case item.Action == plan.Restore:
		return target, !s.GoingBack() || item.Meta.GetUID() != item.Original.GetUID()
	case item.Action == plan.RunHook:
		return target, meta.IsVolume(item.Ref) || !item.OwnedBy(s.Release, item.Meta)
	case item.Live == nil, item.Action != plan.Update && item.Action != plan.Adopt:
		return target, false
	case meta.IsCRD(item.Ref):
		return target, false // A change to a CRD has scans and backups of its own.
	}
	overwrites := Overwrites(item, item.Body, item.Live)
	if scaled, shrinks := ScaleDown(item, item.Body, item.Live); shrinks {
		if overwrites {
			scaled.Backup = impact.Always
		}
		return scaled, true
	}
	return target, overwrites
}

func deletion(s *work.State, item *work.Item) impact.Target {
	target := impact.Target{Object: impact.ObjectOf(item.Kind, item.Meta), Action: impact.Delete, Backup: backupRule(s, item)}
	wasHook := item.Entry != nil && item.Entry.Hook
	isHook := item.IsHook() || wasHook
	switch {
	case item.KeepsDependants:
		scaled, shrinks := ScaleDown(item, item.Body, item.Live)
		if shrinks {
			scaled.Backup = target.Backup
			return scaled // The new StatefulSet takes the Pods over, and then removes those that it has no place for.
		}
		target.Action = impact.DeleteAlone
		return target
	case isHook && grantsPermissions(item.Ref):
		target.Action = impact.DeleteAlone
	}
	target.Claims = impact.ClaimsDeletedWith(item.Live)
	throwaway := isHook || s.Fresh(item)
	target.Disposable = throwaway && !meta.IsInstance(item.Ref) && len(target.Claims) == 0
	target.OnlyUnbound = s.Fresh(item) && meta.IsClaimOnVolume(item.Ref) && !impact.IsBound(item.Live)
	return target
}

// grantsPermissions picks the hooks that need no search for dependents. A chart creates and deletes them
// at each run, so nothing lasting can depend on them, and a ClusterRole would cost a search of the whole cluster.
func grantsPermissions(ref bundle.Ref) bool {
	return ref.Group == meta.RBAC || meta.Is(ref, "", "ServiceAccount")
}

// HookTarget returns the target for a hook's object that the run has created itself, and may delete again.
func HookTarget(item *work.Item, created metav1.Object) impact.Target {
	target := impact.Target{Object: impact.ObjectOf(item.Kind, created), Backup: impact.Never, KeepsVolumes: true, Disposable: true}
	if grantsPermissions(item.Ref) {
		target.Action = impact.DeleteAlone
	}
	if meta.HoldsValues(item.Ref) {
		target.Backup = impact.IfEdited
	}
	return target
}

// backupRule says whether an object that the run deletes could be had back without a backup.
func backupRule(s *work.State, item *work.Item) impact.Backup {
	replacedHook := item.Action == plan.RunHook
	switch {
	case replacedHook && !item.OwnedBy(s.Release, item.Meta):
		return impact.Always
	case s.Fresh(item) && !meta.HoldsValues(item.Ref):
		return impact.Never
	case item.Action == plan.Recreate, item.Action == plan.Restore, meta.IsVolume(item.Ref):
		return impact.Always
	case !meta.HoldsValues(item.Ref):
		return impact.Never
	case fields.Edited(item.Meta), s.Damage.Any():
		return impact.Always
	case s.Fresh(item), meta.Is(item.Ref, "", "ConfigMap"), replacedHook && meta.IsSecret(item.Ref) && comesBackTheSame(item):
		return impact.IfEdited
	}
	// A Secret may have a generated value, which only the record has besides, and that goes or ages.
	return impact.Always
}

// comesBackTheSame reports whether a hook's object is created again just as the last run created it.
func comesBackTheSame(item *work.Item) bool {
	recorded := item.Entry != nil && item.Entry.UID == item.Meta.GetUID()
	return recorded && item.Want != nil && item.Entry.Content.Digest == item.Want.Digest
}

// Overwrites reports whether applying body to live replaces a value of a Secret, or another value that is in no revision.
func Overwrites(item *work.Item, body, live *unstructured.Unstructured) bool {
	adopts := item.Action == plan.Adopt
	ownersUnknown := adopts || len(live.GetManagedFields()) == 0
	live = fields.Gathered(live, adopts)
	switch {
	case meta.IsSecret(item.Ref):
		// Even a value that a revision has is lost once that revision ages out, or the release is deleted.
		return len(fields.ReplacedKeys(body, live)) > 0
	case ownersUnknown && meta.HoldsValues(item.Ref):
		return replacesContent(fields.Diff(live, fields.Predict(live, body)))
	case adopts:
		return replacesContent(item.Changes)
	}
	return meta.HoldsValues(item.Ref) && fields.OverwritesOthers(body, live)
}

func replacesContent(changes []fields.Change) bool {
	return slices.ContainsFunc(changes, func(c fields.Change) bool { return c.HadValue() && !strings.HasPrefix(c.Field, "metadata.") })
}

// ScaleDown returns the target for applying body to live, if that makes a StatefulSet delete PersistentVolumeClaims.
func ScaleDown(item *work.Item, body, live *unstructured.Unstructured) (impact.Target, bool) {
	if !meta.IsStatefulSet(item.Ref) || body == nil || live == nil {
		return impact.Target{}, false
	}
	return impact.ScaledDown(item.Kind, live, fields.Predict(fields.Gathered(live, item.Action == plan.Adopt), body))
}
