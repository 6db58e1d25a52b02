package planner

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/plan"
)

// CheckLeavingNamespaces warns of each namespace that looks as if it will stay. The walk
// looks again, since a controller's clean-up may take the rest away.
func CheckLeavingNamespaces(s *work.State) {
	kept := sets.New[types.UID]()
	for _, object := range s.Impact.Kept {
		kept.Insert(object.UID)
	}
	for _, item := range s.Items {
		if item.Action != plan.Delete || !meta.IsNamespace(item.Ref) {
			continue
		}
		residents := s.Removal.Residents[item.Ref.Name]
		f, stays := namespaceKept(item, othersIn(s, item, residents, kept), residents.Unlisted, "will stay if it still")
		if stays {
			item.Notes = []string{"only if nothing of anyone else's is left in it"}
			s.Report(f)
		}
	}
}

// KeepsNamespace reports whether a leaving namespace must stay, and why. Kept are the objects that the gate has kept from going.
func KeepsNamespace(s *work.State, item *work.Item, residents work.Residents, kept sets.Set[types.UID]) (plan.Finding, bool) {
	return namespaceKept(item, othersIn(s, item, residents, kept), residents.Unlisted, "stays, because it")
}

// othersIn returns the objects of a leaving namespace that neither the run nor the garbage collector removes.
func othersIn(s *work.State, item *work.Item, residents work.Residents, kept sets.Set[types.UID]) []work.Resident {
	going, present := s.Removal.Going.Difference(kept), sets.New[types.UID]()
	if item.Meta != nil {
		going.Delete(item.Meta.GetUID()) // The gate makes the Namespace the owner of an object that it keeps.
	}
	for _, object := range residents.Objects {
		present.Insert(object.GetUID())
		if Incidental(s, object) {
			going.Insert(object.GetUID())
		}
	}
	owners := going.Clone()
	if s.Instances == work.OrphanInstances {
		// What an orphan made is somebody else's from now on.
		for _, p := range s.Removal.Populations {
			for _, object := range p.Objects {
				owners.Delete(object.GetUID())
			}
		}
	}
	// An owner that was there when the plan was made may have been collected since.
	collected := slices.DeleteFunc(slices.Clone(s.Removal.Residents[item.Ref.Name].Objects), func(o work.Resident) bool { return present.Has(o.GetUID()) })
	notKept := slices.DeleteFunc(slices.Clone(residents.Objects), func(o work.Resident) bool { return kept.Has(o.GetUID()) })
	spread(owners, slices.Concat(collected, notKept), func(int) {})
	return slices.DeleteFunc(slices.Clone(residents.Objects), func(o work.Resident) bool { return going.Has(o.GetUID()) || owners.Has(o.GetUID()) })
}

func namespaceKept(item *work.Item, others []work.Resident, unlisted []work.Unlisted, stays string) (plan.Finding, bool) {
	f := item.Finding(plan.Warning, code.NamespaceKept, "", "If nothing in it is needed: kubectl delete namespace "+item.Ref.Name)
	switch {
	case len(others) > 0:
		f.Summary = stays + " holds " + tally.Of(len(others), "object") + " that this run does not remove"
		if owners := keyOwners(others); len(owners) > 0 {
			f.Summary += ", including the encryption key of " + strings.Join(tally.First(owners), ", ")
			f.Hint = "What a key encrypts is lost with its last copy. Keep the namespace until that is exported or no longer needed"
		}
		return tally.About(f, refsOf(others)), true
	case len(unlisted) > 0:
		for _, kind := range unlisted {
			f.Details = append(f.Details, kind.String())
		}
		f.Summary, f.Details = stays+" may hold objects that cannot be listed", bounded(f.Details)
		return f, true
	}
	return f, false
}

// keyOwners names the backups and records that have an encryption key among the objects.
func keyOwners(objects []work.Resident) []string {
	owners := sets.New[string]()
	for _, object := range objects {
		labels := object.GetLabels()
		if meta.IsSecret(object.Ref()) && labels[blob.PartLabel] == blob.Key {
			owners.Insert(labels[blob.StoreLabel] + " " + labels[blob.NamespaceLabel] + "/" + labels[blob.OwnerLabel])
		}
	}
	return sets.List(owners)
}

// Incidental reports whether an object is one that any namespace in use gathers.
func Incidental(s *work.State, object work.Resident) bool {
	switch ref := object.Ref(); {
	case ref.Kind == "Event" && meta.BuiltIn(ref.Group), meta.Is(ref, "", "Endpoints"), meta.Is(ref, "coordination.k8s.io", "Lease"):
		return true
	case meta.Is(ref, "", "ServiceAccount"):
		return ref.Name == "default"
	case meta.Is(ref, "", "ConfigMap"):
		return ref.Name == "kube-root-ca.crt"
	case meta.IsSecret(ref):
		labels := object.GetLabels()
		release := plan.Release{Namespace: cmp.Or(labels[blob.NamespaceLabel], ref.Namespace), Name: labels[blob.OwnerLabel]}
		return labels[blob.StoreLabel] == string(blob.Record) && s.Is(release)
	}
	return false
}

// WrittenByOthers reports whether an Incidental object has anything that neither Kubernetes nor the release has put there,
// such as a cloud role on the default ServiceAccount. The Lease of the release's own leader election has not.
func WrittenByOthers(s *work.State, live *unstructured.Unstructured) bool {
	if len(live.GetManagedFields()) == 0 {
		// The server starts to track field managers only at a server-side apply, for an object that was created with no field.
		return !isBlank(live)
	}
	expected := []string{"kube-controller-manager", "kube-apiserver"}
	for _, w := range s.Before.Workloads {
		expected = append(expected, likelyManagers(w)...)
	}
	return slices.ContainsFunc(fields.Editors(live), func(manager string) bool { return !slices.Contains(expected, manager) })
}

// isBlank reports whether an object has nothing but its name, as the default ServiceAccount has at first.
func isBlank(object *unstructured.Unstructured) bool {
	const identityFields = 3 // apiVersion, kind and metadata.
	return len(object.Object) == identityFields && len(object.GetLabels()) == 0 && len(object.GetAnnotations()) == 0
}
