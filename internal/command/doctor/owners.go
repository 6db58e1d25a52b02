package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/ownerrefs"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/served"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// oldReference is an owner reference that names an old version of a CRD.
type oldReference struct {
	dependent    bundle.Ref
	dependentUID types.UID
	// owner is where the garbage collector looks for it: a namespaced owner is in its dependent's namespace.
	owner    identity
	version  string
	isServed bool
}

// identity tells an object from all others of its kind, past and present.
type identity struct {
	namespace, name string
	uid             types.UID
}

// checkOwnerVersions finds the owner references that name an old version. Package crd/versions says what those do.
func checkOwnerVersions(e *examination) check {
	byOwnerKind := map[schema.GroupKind][]oldReference{}
	see := func(kind catalog.Kind, object *metav1.PartialObjectMetadata) {
		for _, ref := range object.OwnerReferences {
			named := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
			crd := e.crds[named.GroupKind()]
			if crd == nil || object.DeletionTimestamp != nil {
				continue
			}
			ownerKind := catalog.OfCRD(crd)
			isServed := ownerKind.Serves(named.Version)
			if isServed && !isOld(crd, named.Version) {
				continue
			}
			owner := identity{name: ref.Name, uid: ref.UID}
			if ownerKind.Namespaced {
				owner.namespace = object.Namespace
			}
			byOwnerKind[named.GroupKind()] = append(byOwnerKind[named.GroupKind()], oldReference{
				dependent: catalog.Object{Object: object, Kind: kind}.Ref(), dependentUID: object.UID,
				owner: owner, version: named.Version, isServed: isServed,
			})
		}
	}
	conclude := func(ctx context.Context) (findings []Finding) {
		for kind, references := range byOwnerKind {
			// An owner kind that cannot be listed is reported as unchecked already.
			if e.unlisted[kind] == nil && e.crds[kind].DeletionTimestamp == nil {
				findings = append(findings, e.ownerFindings(ctx, e.crds[kind], references)...)
			}
		}
		return findings
	}
	return check{see: see, conclude: conclude}
}

// ownerFindings tells the references whose owner exists from the others. Those must stay as they are: once such a reference
// named a served version, the garbage collector would delete the dependent.
func (e *examination) ownerFindings(ctx context.Context, crd *meta.CRD, references []oldReference) (findings []Finding) {
	gone := sets.New[identity]()
	for _, r := range references {
		gone.Insert(r.owner)
	}
	terminating := sets.New[identity]()
	err := e.listMetadata(ctx, catalog.OfCRD(crd), func(page []metav1.PartialObjectMetadata) error {
		for _, object := range page {
			owner := identity{object.Namespace, object.Name, object.UID}
			if object.DeletionTimestamp != nil && gone.Has(owner) {
				terminating.Insert(owner)
			}
			gone.Delete(owner)
		}
		return nil
	})
	if err != nil {
		return []Finding{unchecked(meta.CRDRef(crd.Name), "the owner references that name its old versions", err)}
	}
	var movable []oldReference
	var abandoned tally.Objects
	for _, r := range references {
		switch {
		case terminating.Has(r.owner):
		case !gone.Has(r.owner):
			movable = append(movable, r)
		case !r.isServed:
			abandoned.Add(r.dependent, fmt.Sprintf("its owner was %s %s", crd.Spec.Names.Kind, r.owner.name))
		}
	}
	for _, f := range abandoned.Finding(plan.Finding{
		Severity: plan.Warning, Code: code.DanglingOwner, Ref: meta.CRDRef(crd.Name),
		Summary: "the owners of " + tally.Of(abandoned.Count(), "object") + " have gone, and the references name a version that is not " +
			"served; the garbage collector deletes such an object if that version is ever served again",
		Hint: "Take the owner reference off those that you need, and delete the others",
	}) {
		findings = append(findings, Finding{Finding: f})
	}
	if len(movable) > 0 {
		findings = append(findings, movableFinding(crd, movable))
	}
	return findings
}

func movableFinding(crd *meta.CRD, references []oldReference) Finding {
	dependents, versions, unserved := sets.New[bundle.Ref](), sets.New[string](), sets.New[string]()
	for _, r := range references {
		dependents.Insert(r.dependent)
		versions.Insert(r.version)
		if !r.isServed {
			unserved.Insert(r.version)
		}
	}
	cause := "the owner references of " + tally.Of(len(dependents), "object") + " name "
	f := plan.Finding{
		Severity: plan.Warning, Code: code.OldOwnerVersion, Ref: meta.CRDRef(crd.Name),
		Summary: cause + strings.Join(sets.List(versions), ", ") +
			"; when that version stops being served, the garbage collector may delete such an object",
	}
	if len(unserved) > 0 {
		f.Severity = plan.Error
		f.Summary = cause + strings.Join(sets.List(unserved), ", ") +
			", which is not served, so the garbage collector may delete such an object now, or leave it behind when its owner is deleted"
	}
	finding := withFix(tally.About(f, dependents.UnsortedList()), "Have them name "+lastingResource(crd).Version)
	finding.evidence = references
	return finding
}

// lastingResource returns the served version that references should name: one that is not old, if there is one.
func lastingResource(crd *meta.CRD) schema.GroupVersionResource {
	kind := catalog.OfCRD(crd)
	if i := slices.IndexFunc(kind.Versions, func(name string) bool { return !isOld(crd, name) }); i >= 0 {
		return kind.At(kind.Versions[i])
	}
	return kind.Resource()
}

// referenceMover moves owner references to one version of their owners' kind.
type referenceMover struct {
	*examination
	editor ownerrefs.Editor
	owners schema.GroupVersionResource
}

// writeOwners is ownerrefs.Editor's Edit or its DryRun.
type writeOwners func(context.Context, catalog.Kind, metav1.Object, ownerrefs.Change) error

// move changes one reference, unless its dependent or its owner has gone since the examination.
func (m referenceMover) move(ctx context.Context, r oldReference, write writeOwners) error {
	kind, _ := m.kind(r.dependent.GroupKind())
	return kube.RetryOnConflict(ctx, func() error {
		dependent, err := served.Get(ctx, m.cluster, kind.Resource(), r.dependent.Namespace, r.dependent.Name)
		if dependent == nil || dependent.GetUID() != r.dependentUID {
			return err
		}
		owner, err := m.cluster.Get(ctx, m.owners, r.owner.namespace, r.owner.name)
		if owner == nil || owner.GetUID() != r.owner.uid || owner.GetDeletionTimestamp() != nil {
			return err
		}
		return write(ctx, kind, dependent, func(refs []metav1.OwnerReference) []metav1.OwnerReference {
			for i := range refs {
				if refs[i].UID == r.owner.uid {
					refs[i].APIVersion = m.owners.GroupVersion().String()
				}
			}
			return refs
		})
	})
}

// fixOwnerVersions moves the references that the server lets it move. One dependent that is refused does not leave the others at risk.
func fixOwnerVersions(ctx context.Context, f *fixing, finding Finding) ([]Step, plan.Findings, error) {
	references, _ := finding.evidence.([]oldReference)
	crd, err := f.cluster.CRD(ctx, finding.Ref.Name)
	if err != nil {
		return nil, nil, err
	}
	mover := referenceMover{examination: f.examination, editor: ownerrefs.NewEditor(f.cluster, nil), owners: lastingResource(crd)}
	var refused tally.Objects
	accepted, err := kube.Map(ctx, references, func(r oldReference) (bool, error) {
		err := mover.move(ctx, r, mover.editor.DryRun)
		if ownerrefs.Refusal(err) || kube.WebhookDown(err) {
			refused.Add(r.dependent, err.Error())
			return false, nil
		}
		return err == nil, err
	})
	if err != nil {
		return nil, nil, err
	}
	var movable []oldReference
	var needs []model.Permission
	for i, r := range references {
		if accepted[i] {
			kind, _ := f.kind(r.dependent.GroupKind())
			movable = append(movable, r)
			needs = append(needs, permissionOn(kind, r.dependent.Namespace, "patch"))
		}
	}
	refusal := plan.Finding{
		Severity: plan.Warning, Code: code.StaleOwner, Ref: finding.Ref,
		Summary: tally.Of(refused.Count(), "owner reference") + " cannot be changed", Hint: "Let an update of their metadata through",
	}
	if len(movable) == 0 {
		refusal.Severity = plan.Error
		return nil, refused.Finding(refusal), nil
	}
	return []Step{{
		Summary: fmt.Sprintf("have %s name %s", tally.Of(len(movable), "owner reference"), mover.owners.GroupVersion()),
		needs:   needs,
		run: func(ctx context.Context) error {
			return kube.ForEach(ctx, movable, func(r oldReference) error {
				if err := mover.move(ctx, r, mover.editor.Edit); err != nil {
					return fmt.Errorf("%s: %w", r.dependent, err)
				}
				return nil
			})
		},
	}}, refused.Finding(refusal), nil
}
