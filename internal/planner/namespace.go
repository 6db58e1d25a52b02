package planner

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/blob"
	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/tally"
	"dunnage.dev/dunnage/internal/work"
	"dunnage.dev/dunnage/plan"
)

// checkResidents warns of a namespace that looks as if it will stay. The walk
// looks again, since a controller's clean-up may take the rest away.
func checkResidents(s *work.State, item *work.Item) {
	if f, stays := KeepsNamespace(s, item, s.Removal.Residents[item.Ref.Name]); stays {
		f.Summary = strings.Replace(f.Summary, "stays, because it", "will stay if it still", 1)
		item.Notes = []string{"only if nothing of anyone else's is left in it"}
		s.Report(f)
	}
}

// KeepsNamespace reports whether a leaving namespace must stay, and why.
func KeepsNamespace(s *work.State, item *work.Item, residents work.Residents) (plan.Finding, bool) {
	going := sets.New[types.UID]()
	for _, object := range residents.Objects {
		// What an orphan made is somebody else's from now on.
		if s.Removal.Going.Has(object.GetUID()) || incidental(s, object) {
			going.Insert(object.GetUID())
		}
	}
	owners := s.Removal.Going.Union(going)
	if s.Instances == work.OrphanInstances {
		for _, p := range s.Removal.Populations {
			for _, object := range p.Objects {
				owners.Delete(object.GetUID())
			}
		}
	}
	// An owner that was there when the plan was made may have been collected since.
	spread(owners, s.Removal.Residents[item.Ref.Name].Objects, func(int) {})
	spread(owners, residents.Objects, func(int) {})
	for _, object := range residents.Objects {
		if owners.Has(object.GetUID()) {
			going.Insert(object.GetUID())
		}
	}
	others := slices.DeleteFunc(slices.Clone(residents.Objects), func(o work.Resident) bool { return going.Has(o.GetUID()) })

	f := item.Finding(plan.Warning, code.NamespaceKept, "", "If nothing in it is needed: kubectl delete namespace "+item.Ref.Name)
	switch {
	case len(others) > 0:
		f.Summary = "stays, because it holds " + tally.Of(len(others), "object") + " that this run does not remove"
		for _, object := range tally.First(others) {
			f.Affected = append(f.Affected, object.Ref())
		}
	case len(residents.Unlisted) > 0:
		for _, unlisted := range residents.Unlisted {
			f.Details = append(f.Details, unlisted.String())
		}
		f.Summary, f.Details = "stays, because it may hold objects that cannot be listed", bounded(f.Details)
	}
	return f, f.Summary != ""
}

// incidental reports whether an object is one that any namespace in use gathers.
func incidental(s *work.State, object work.Resident) bool {
	switch ref := object.Ref(); {
	case ref.Kind == "Event" && meta.BuiltIn(ref.Group), meta.Is(ref, "", "Endpoints"), meta.Is(ref, "coordination.k8s.io", "Lease"):
		return true
	case meta.Is(ref, "", "ServiceAccount"):
		return ref.Name == "default"
	case meta.Is(ref, "", "ConfigMap"):
		return ref.Name == "kube-root-ca.crt"
	case meta.IsSecret(ref):
		labels := object.GetLabels()
		return labels[blob.StoreLabel] == string(blob.Record) && s.Is(plan.Release{Namespace: ref.Namespace, Name: labels[blob.OwnerLabel]})
	}
	return false
}
