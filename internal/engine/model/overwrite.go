package model

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Overwrites reports whether applying body to live replaces a value of a Secret, or another value that is in no revision.
func (i *Item) Overwrites(body, live *unstructured.Unstructured) bool {
	adopts := i.Action == plan.Adopt
	managersUnknown := adopts || len(live.GetManagedFields()) == 0
	live = fields.WithUpgradedManagedFields(live, adopts)
	switch {
	case meta.IsSecret(i.Ref):
		// Even a value that a revision has is lost once that revision ages out, or the release is deleted.
		return len(fields.ReplacedKeys(body, live)) > 0
	case managersUnknown && meta.ContainsValues(i.Ref):
		return replacesContent(fields.Diff(live, fields.Predict(live, body)))
	case adopts:
		return replacesContent(i.Changes)
	}
	return meta.ContainsValues(i.Ref) && fields.OverwritesOthers(body, live)
}

func replacesContent(changes []fields.Change) bool {
	return slices.ContainsFunc(changes, func(c fields.Change) bool { return c.HadValue() && !strings.HasPrefix(c.Field, "metadata.") })
}

// ScaleDown returns the target for applying body to live, if that makes a StatefulSet delete PersistentVolumeClaims.
func (i *Item) ScaleDown(body, live *unstructured.Unstructured) (impact.Target, bool) {
	if !meta.IsStatefulSet(i.Ref) || body == nil || live == nil {
		return impact.Target{}, false
	}
	return impact.ScaledDown(i.Kind, live, fields.Predict(fields.WithUpgradedManagedFields(live, i.Action == plan.Adopt), body))
}

// HookTarget returns the target for a hook's object that the run has created itself, and may delete again.
func (i *Item) HookTarget(created metav1.Object) impact.Target {
	target := impact.Target{Object: impact.ObjectOf(i.Kind, created), Backup: impact.Never, KeepsVolumes: true, Disposable: true}
	if GrantsPermissions(i.Ref) {
		target.Action = impact.DeleteAlone
	}
	if meta.ContainsValues(i.Ref) {
		target.Backup = impact.IfEdited
	}
	return target
}

// GrantsPermissions reports whether an object is a ServiceAccount, a role or a binding. As a hook, it needs no search for
// dependents: a chart creates and deletes it at each run, so nothing lasting can depend on it.
// The search would also be costly, since for a ClusterRole it covers the whole cluster.
func GrantsPermissions(ref bundle.Ref) bool {
	return ref.Group == meta.RBAC || meta.Is(ref, "", "ServiceAccount")
}
