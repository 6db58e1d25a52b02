package impact

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Survey is what was listed of the places where the targets' dependents can be.
type Survey struct {
	// Objects has the targets, every volume, and every object that has an owner reference.
	Objects []Object
	// Living has the UID of every object of the Listed kinds that is not being deleted.
	Living sets.Set[types.UID]
	Listed sets.Set[schema.GroupKind]
	// Contents has all that is in some Namespaces and CRDs.
	Contents map[bundle.Ref][]Object
	// Opaque has the CRDs whose custom resources could not be listed.
	Opaque   sets.Set[bundle.Ref]
	Unlisted []Unlisted
}

// Unlisted is a kind that could not be listed or, with no kind, an API group that does not answer.
type Unlisted struct {
	schema.GroupKind
	Err error
	// OnlyElsewhere is set if it could be listed in the namespaces of the targets, and not in all.
	OnlyElsewhere bool
}

// HidesVolumes reports whether a volume may be among what could not be listed.
func (u Unlisted) HidesVolumes() bool {
	if u.Kind == "" {
		return u.Group == meta.Snapshots
	}
	return meta.IsVolume(bundle.Ref{Group: u.Group, Kind: u.Kind})
}

// Assessment is what goes with the targets of a request, and what is kept from going.
type Assessment struct {
	Dependents []Dependent
	Kept       []Kept
	// Retained are the PersistentVolumeClaims that a deleted StatefulSet leaves behind.
	Retained []Retained
	// Targets has those of the targets that still exist, as the survey saw them.
	Targets  map[types.UID]Object
	Unlisted []Unlisted
	// Unread are the Namespaces and CRDs that go, and whose contents the survey lacks. Add those, and assess again.
	Unread []bundle.Ref
}

// Dependent is an object that goes with a target.
type Dependent struct {
	Object
	Target *Target
	// Container is set if the object goes because this Namespace or CRD does.
	Container bundle.Ref
	// AtRisk is set if it goes only should an operator delete a CRD.
	AtRisk bool
	// Accepted is set for a volume whose loss the user has accepted.
	Accepted bool
	// Opaque is set for a CRD whose custom resources could not be listed.
	Opaque bool
}

// Kept is an object that would go with a target, and loses its owner references instead.
type Kept struct {
	Object
	Target *Target
	// From are the owners that go. A Pod that a scale-down removes has only a name.
	From []Object
	// AtRisk is set if those owners go only should an operator delete a CRD.
	AtRisk bool
}

// NeedsBackup reports whether an object is saved although it is kept. The operator of a custom resource may delete it regardless.
func (k Kept) NeedsBackup() bool { return meta.IsCustomResource(k.Target.Ref()) && k.Class() != Remade }

// Retained is a PersistentVolumeClaim that stays when its StatefulSet goes.
type Retained struct {
	Object
	Target *Target
}

// Assess finds all that is deleted with the targets, through any number of owners.
func Assess(request Request, survey Survey) Assessment {
	assessment := simulate(request, survey)
	secrets := assessment.secretsOfStayingVolumes()
	if secrets.Len() == 0 {
		return assessment
	}
	request.Stays = request.Stays.Union(secrets)
	return simulate(request, survey)
}

// secretsOfStayingVolumes finds the Secrets that would go with a target that leaves a volume behind.
// An operator keeps a database's passwords and keys in those, and the data is of no use without them.
func (a Assessment) secretsOfStayingVolumes() sets.Set[bundle.Ref] {
	leavesVolume := sets.New[types.UID]()
	for _, kept := range a.Kept {
		if kept.Class() == Volume {
			leavesVolume.Insert(kept.Target.UID)
		}
	}
	for _, pvc := range a.Retained {
		leavesVolume.Insert(pvc.Target.UID)
	}
	secrets := sets.New[bundle.Ref]()
	for _, d := range a.Dependents {
		if meta.IsSecret(d.Ref()) && d.Container == (bundle.Ref{}) && leavesVolume.Has(d.Target.UID) {
			secrets.Insert(d.Ref())
		}
	}
	return secrets
}

// DeletedNamespaces returns the names of the Namespaces that go with a target, such as one that a tenant's custom resource owns.
func (a Assessment) DeletedNamespaces() (names []string) {
	for _, d := range a.Dependents {
		if meta.IsNamespace(d.Ref()) {
			names = append(names, d.Name)
		}
	}
	return names
}

// ToBackUp returns the objects whose backup is certain to be needed.
func ToBackUp(request Request, a Assessment) (objects []Object) {
	for _, target := range request.Targets {
		if target.Backup == Always {
			objects = append(objects, target.Object)
		}
	}
	for _, d := range a.Dependents {
		if d.Class() != Remade {
			objects = append(objects, d.Object)
		}
	}
	for _, kept := range a.Kept {
		if kept.NeedsBackup() {
			objects = append(objects, kept.Object)
		}
	}
	return objects
}

// HidesVolumesOf reports whether a volume that could not be listed could be deleted with the target.
func (u Unlisted) HidesVolumesOf(target Target) bool {
	if u.Group == meta.Snapshots && !mayOwnSnapshots(target.Ref()) {
		return false
	}
	clusterScoped := u.Kind == "PersistentVolume" || u.Kind == "VolumeSnapshotContent"
	if clusterScoped || u.OnlyElsewhere {
		return u.HidesVolumes() && target.ReachesCluster()
	}
	return u.HidesVolumes()
}

// mayOwnSnapshots leaves out workloads, Services and the like, which no backup tool makes the owner of a snapshot. Kubernetes'
// roles admin and edit do not cover snapshots, so a team could otherwise prune nothing in a cluster that has their CRDs.
func mayOwnSnapshots(ref bundle.Ref) bool {
	return meta.IsCustomResource(ref) || meta.ContainsData(ref)
}

func (u Unlisted) String() string {
	if u.Kind == "" {
		return fmt.Sprintf("the API group %s: %v", u.Group, u.Err)
	}
	return fmt.Sprintf("%s: %v", u.GroupKind, u.Err)
}

// GoesWithCRD reports whether the dependent is a custom resource whose CRD is sure to go.
func (d Dependent) GoesWithCRD() bool { return meta.IsCRD(d.Container) && !d.AtRisk }
