package impact

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// statefulSet is a StatefulSet, for the sake of its persistentVolumeClaimRetentionPolicy.
type statefulSet struct{ appsv1.StatefulSet }

func statefulSetOf(object *unstructured.Unstructured) (set statefulSet) {
	if object != nil && meta.IsStatefulSet(bundle.Object{Unstructured: object}.Ref()) {
		// The server would refuse one that does not convert, and then no PVC is deleted.
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &set.StatefulSet)
	}
	return set
}

func (s statefulSet) policy() appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy {
	return ptr.Deref(s.Spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
}

// ordinals returns the first ordinal of the StatefulSet's Pods, and the one past the last.
func (s statefulSet) ordinals() (start, end int32) {
	start = ptr.Deref(s.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
	return start, start + ptr.Deref(s.Spec.Replicas, 1)
}

func (s statefulSet) pod(ordinal int32) string { return fmt.Sprintf("%s-%d", s.Name, ordinal) }

func (s statefulSet) pvcsOf(pod string) (pvcs []string) {
	for _, template := range s.Spec.VolumeClaimTemplates {
		pvcs = append(pvcs, template.Name+"-"+pod)
	}
	return pvcs
}

// PVCsDeletedWith names the PersistentVolumeClaims that go with an object, if it is a StatefulSet with whenDeleted: Delete.
func PVCsDeletedWith(live *unstructured.Unstructured) (pvcs []string) {
	set := statefulSetOf(live)
	if set.policy().WhenDeleted != appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
		return nil
	}
	for ordinal, end := set.ordinals(); ordinal < end; ordinal++ {
		pvcs = append(pvcs, set.pvcsOf(set.pod(ordinal))...)
	}
	return pvcs
}

// DeletesPVCsWhenScaled reports whether an object is a StatefulSet with whenScaled: Delete.
func DeletesPVCsWhenScaled(object *unstructured.Unstructured) bool {
	return statefulSetOf(object).policy().WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
}

// ScaledDown returns the target for a change from live to next, if that deletes PersistentVolumeClaims.
func ScaledDown(kind catalog.Kind, live, next *unstructured.Unstructured) (Target, bool) {
	if !DeletesPVCsWhenScaled(next) {
		return Target{}, false
	}
	target := Target{Object: ObjectOf(kind, live), Action: ScaleDown, Backup: Never}
	before, after := statefulSetOf(live), statefulSetOf(next)
	firstKept, endKept := after.ordinals()
	for ordinal, end := before.ordinals(); ordinal < end; ordinal++ {
		if ordinal < firstKept || ordinal >= endKept {
			target.Pods = append(target.Pods, before.pod(ordinal))
			target.PVCs = append(target.PVCs, after.pvcsOf(before.pod(ordinal))...)
		}
	}
	return target, len(target.PVCs) > 0
}

func podsNamed(namespace string, names []string) (pods []Object) {
	kind := catalog.Kind{GroupKind: schema.GroupKind{Kind: "Pod"}, Plural: "pods", Namespaced: true, Versions: []string{"v1"}}
	for _, name := range names {
		pods = append(pods, Object{Kind: kind, Namespace: namespace, Name: name})
	}
	return pods
}

// pvcName matches the name that a StatefulSet gives a PVC, which is TEMPLATE-STATEFULSET-ORDINAL.
var pvcName = regexp.MustCompile(`^(.+-.+)-\d+$`)

// setsThatCouldName returns the names of the StatefulSets that could have made a PVC. The name of a template may have dashes too.
func setsThatCouldName(pvc string) (names []string) {
	match := pvcName.FindStringSubmatch(pvc)
	if match == nil {
		return nil
	}
	parts := strings.Split(match[1], "-")
	for i := 1; i < len(parts); i++ {
		names = append(names, strings.Join(parts[i:], "-"))
	}
	return names
}

// findRetained goes by name, since a PVC that its StatefulSet retains has no owner reference to it.
func (c *collector) findRetained() {
	deletedWith := map[bundle.Ref]*Target{}
	for _, d := range c.deleted {
		if meta.IsStatefulSet(d.Ref()) && !d.AtRisk {
			deletedWith[d.Ref()] = d.Target
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(c.pvcs), bundle.Ref.Compare) {
		for _, name := range setsThatCouldName(ref.Name) {
			set := bundle.Ref{Group: appsv1.GroupName, Kind: "StatefulSet", Namespace: ref.Namespace, Name: name}
			if target := deletedWith[set]; target != nil && !c.isDecided(c.pvcs[ref]) {
				c.result.Retained = append(c.result.Retained, Retained{Object: c.pvcs[ref], Target: target})
				break
			}
		}
	}
}
