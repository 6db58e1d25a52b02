package model

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// NamespaceCheck tells whether a namespace that leaves the release may be deleted. Deleting it deletes all that is in it,
// so it stays if it contains anything that neither the run nor the garbage collector removes. The planner checks
// in order to warn. The rollout checks again, since a controller's clean-up may have removed the rest by then.
type NamespaceCheck struct {
	Namespace *Item
	// Release is the run's own, or zero if the run has no record.
	Release plan.Release
	// Deleted has the objects that the run deletes. Orphaned are those that leave their dependents behind.
	Deleted, Orphaned sets.Set[types.UID]
	// Planned is what the namespace contained when the plan was made.
	Planned []catalog.Object
	// OwnManagers are the likely field managers of the release's workloads.
	OwnManagers []string
}

// Remaining returns those of the namespace's contents that keep it. Kept are the objects that the gate keeps from being deleted.
func (c NamespaceCheck) Remaining(contents []catalog.Object, kept sets.Set[types.UID]) []catalog.Object {
	deleted, present := c.Deleted.Difference(kept), sets.New[types.UID]()
	if c.Namespace.Meta != nil {
		deleted.Delete(c.Namespace.Meta.GetUID()) // The gate makes the Namespace the owner of an object that it keeps.
	}
	for _, object := range contents {
		present.Insert(object.GetUID())
		if c.Incidental(object) {
			deleted.Insert(object.GetUID())
		}
	}
	// An owner that was there when the plan was made may have been collected since.
	vanished := slices.DeleteFunc(slices.Clone(c.Planned), func(o catalog.Object) bool { return present.Has(o.GetUID()) })
	notKept := slices.DeleteFunc(slices.Clone(contents), func(o catalog.Object) bool { return kept.Has(o.GetUID()) })
	candidates := slices.Concat(vanished, notKept)
	for _, i := range impact.Collected(deleted.Difference(c.Orphaned), candidates) {
		deleted.Insert(candidates[i].GetUID())
	}
	return slices.DeleteFunc(slices.Clone(contents), func(o catalog.Object) bool { return deleted.Has(o.GetUID()) })
}

// Leftovers is what keeps a namespace from being deleted.
type Leftovers struct {
	namespace *Item
	// Objects are those that neither the run nor the garbage collector is known to remove.
	Objects []catalog.Object
	// Unlisted are the kinds that could not be listed.
	Unlisted []catalog.Unlisted
}

// Leftovers judges a namespace's contents. Kept are the objects that the gate keeps from being deleted.
func (c NamespaceCheck) Leftovers(contents catalog.Listing, kept sets.Set[types.UID]) Leftovers {
	return Leftovers{namespace: c.Namespace, Objects: c.Remaining(contents.Objects, kept), Unlisted: contents.Unlisted}
}

// KeepNamespace reports whether the namespace must stay.
func (l Leftovers) KeepNamespace() bool { return len(l.Objects) > 0 || len(l.Unlisted) > 0 }

// WillStay returns the plan's warning that the namespace looks as if it will stay.
// It suggests no deletion, since the run may yet store a backup there.
func (l Leftovers) WillStay() plan.Finding { return l.finding("will stay if it still", "") }

// HasStayed returns the rollout's warning that it has not deleted the namespace.
func (l Leftovers) HasStayed() plan.Finding {
	return l.finding("stays, because it", "If nothing in it is needed: kubectl delete namespace "+l.namespace.Ref.Name)
}

func (l Leftovers) finding(lead, hint string) plan.Finding {
	secretsUnlisted := slices.ContainsFunc(l.Unlisted, func(kind catalog.Unlisted) bool { return kind.Group == "" && kind.Kind == "Secret" })
	if secretsUnlisted || slices.ContainsFunc(l.Objects, isPartOfBackup) {
		hint = "Backups are deleted with their namespace. Keep it until they are exported or no longer needed: dunnage backup list -n " +
			l.namespace.Ref.Name
	}
	f := l.namespace.Finding(plan.Warning, code.NamespaceKept, "", hint)
	if len(l.Objects) == 0 {
		for _, kind := range l.Unlisted {
			f.Details = append(f.Details, kind.String())
		}
		f.Summary, f.Details = lead+" may contain objects that cannot be listed", tally.Lines(f.Details)
		return f
	}
	shown := withoutChunks(l.Objects)
	f.Summary = lead + " contains " + tally.Of(len(shown), "object") + " that this run does not remove"
	if owners := keyOwners(l.Objects); len(owners) > 0 {
		f.Summary += ", including the encryption key of " + strings.Join(tally.First(owners), ", ")
		f.Hint = "What a key encrypts is lost with its last copy. Keep the namespace until that is exported or no longer needed"
	}
	return tally.About(f, catalog.Refs(shown))
}

// withoutChunks lets each backup's head stand for its many chunks, which would hide what else is in the namespace.
func withoutChunks(objects []catalog.Object) []catalog.Object {
	withHead := sets.New[string]()
	for _, object := range objects {
		if isPartOfBackup(object) && object.GetLabels()[meta.StorePartLabel] == meta.PartHead {
			withHead.Insert(object.GetLabels()[meta.StoreOwnerLabel])
		}
	}
	return slices.DeleteFunc(slices.Clone(objects), func(object catalog.Object) bool {
		labels := object.GetLabels()
		return isPartOfBackup(object) && labels[meta.StorePartLabel] == meta.PartChunk && withHead.Has(labels[meta.StoreOwnerLabel])
	})
}

func isPartOfRecord(object catalog.Object, release plan.Release) bool {
	labels := object.GetLabels()
	owner := plan.Release{Namespace: cmp.Or(labels[meta.StoreNamespaceLabel], object.GetNamespace()), Name: labels[meta.StoreOwnerLabel]}
	return meta.IsSecret(object.Ref()) && labels[meta.StoreLabel] == string(meta.StoreRecord) && owner == release
}

func isPartOfBackup(object catalog.Object) bool {
	return meta.IsSecret(object.Ref()) && object.GetLabels()[meta.StoreLabel] == string(meta.StoreBackup)
}

// keyOwners names the backups and records that have an encryption key among the objects.
func keyOwners(objects []catalog.Object) []string {
	owners := sets.New[string]()
	for _, object := range objects {
		labels := object.GetLabels()
		if meta.IsSecret(object.Ref()) && labels[meta.StorePartLabel] == meta.PartKey {
			owners.Insert(labels[meta.StoreLabel] + " " + labels[meta.StoreNamespaceLabel] + "/" + labels[meta.StoreOwnerLabel])
		}
	}
	return sets.List(owners)
}

// Incidental reports whether an object appears by itself in any namespace that is in use, be it from Kubernetes or from
// the platform, or is a part of the release's own record.
func (c NamespaceCheck) Incidental(object catalog.Object) bool {
	ref := object.Ref()
	isEvent := ref.Kind == "Event" && meta.BuiltIn(ref.Group)
	switch {
	case isEvent, c.isInjected(object), meta.Is(ref, "", "Endpoints"), meta.Is(ref, "coordination.k8s.io", "Lease"):
		return true
	case meta.Is(ref, "", "ServiceAccount"):
		return ref.Name == "default"
	case meta.Is(ref, "", "ConfigMap"):
		return ref.Name == "kube-root-ca.crt"
	case meta.IsSecret(ref):
		return isPartOfRecord(object, c.Release)
	}
	return false
}

// MayNeedBackup reports whether an object is Incidental, and could have something of a user's.
// Of the Secrets, only a copy could: the rest are the record, and credentials that are void without the namespace.
func (c NamespaceCheck) MayNeedBackup(object catalog.Object) bool {
	isGenerated := meta.IsSecret(object.Ref()) && !isCopy(object)
	return c.Incidental(object) && !isGenerated
}

// WrittenByOthers reports whether an Incidental object has anything that neither the platform nor the release has put there,
// such as a cloud role on the default ServiceAccount. The Lease of the release's own leader election does not count.
func (c NamespaceCheck) WrittenByOthers(kind catalog.Kind, live *unstructured.Unstructured) bool {
	object := catalog.Object{Object: live, Kind: kind}
	if c.isInjected(object) {
		hasSecondWriter := isCopy(object) && len(fields.Editors(live)) > 1
		return hasSecondWriter || fields.EditedByHand(live)
	}
	if len(live.GetManagedFields()) == 0 {
		// The server starts to track field managers only at a server-side apply, for an object that was created with no field.
		return !isBlank(live)
	}
	expected := append([]string{"kube-controller-manager", "kube-apiserver", "openshift-controller-manager"}, c.OwnManagers...)
	return slices.ContainsFunc(fields.Editors(live), func(manager string) bool {
		return !slices.Contains(expected, manager) && !strings.HasPrefix(manager, "openshift.io/")
	})
}

// isBlank reports whether an object has nothing but its name, as the default ServiceAccount has at first.
func isBlank(object *unstructured.Unstructured) bool {
	const identityFields = 3 // apiVersion, kind and metadata.
	return len(object.Object) == identityFields && len(object.GetLabels()) == 0 && len(object.GetAnnotations()) == 0
}
