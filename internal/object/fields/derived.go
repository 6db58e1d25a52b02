package fields

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// The server derives some fields from others when they are absent. No field manager owns the result, so no apply
// removes it, and it goes on in the place of the field that it was derived from.

// ResetDerived returns body with such fields spelled out, where live has them from what the bundle no longer says.
// The next apply leaves them out again.
func ResetDerived(body, live *unstructured.Unstructured) *unstructured.Unstructured {
	ref := bundle.Object{Unstructured: body}.Ref()
	switch {
	case meta.Is(ref, "apps", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"),
		meta.Is(ref, "batch", "Job"), meta.Is(ref, "", "ReplicationController"):
		return resetServiceAccount(body, live, "spec.template.spec")
	case meta.Is(ref, "batch", "CronJob"):
		return resetServiceAccount(body, live, "spec.jobTemplate.spec.template.spec")
	case meta.Is(ref, "", "PodTemplate"):
		return resetServiceAccount(body, live, "template.spec")
	case meta.Is(ref, "networking.k8s.io", "NetworkPolicy"):
		return resetPolicyTypes(body, live)
	}
	return body
}

// resetServiceAccount sets serviceAccountName and its old alias together. The server fills in either from the other.
func resetServiceAccount(body, live *unstructured.Unstructured, podSpec string) *unstructured.Unstructured {
	const name, alias = "serviceAccountName", "serviceAccount"
	desired, isMap := valueAt(body.Object, pathOf(podSpec)).(map[string]any)
	account := textAt(desired, alias)
	if !isMap || textAt(desired, name) != "" || account == textAt(valueAt(live.Object, pathOf(podSpec)), name) {
		return body
	}
	namePath, aliasPath := pathOf(podSpec+"."+name), pathOf(podSpec+"."+alias)
	ours, theirs := ownedBy(live.GetManagedFields(), isOurs), ownedBy(live.GetManagedFields(), isTheirs)
	wasApplied := ours.Has(namePath) || ours.Has(aliasPath)
	isOursToRemove := wasApplied && !theirs.Has(namePath)
	if account == "" && !isOursToRemove {
		return body
	}
	body = body.DeepCopy()
	desired, _ = valueAt(body.Object, pathOf(podSpec)).(map[string]any)
	desired[name], desired[alias] = account, account
	return body
}

// resetPolicyTypes matters most when a NetworkPolicy loses its egress rules: with the type Egress left, it would deny all egress.
func resetPolicyTypes(body, live *unstructured.Unstructured) *unstructured.Unstructured {
	path := pathOf("spec.policyTypes")
	types := []any{"Ingress"}
	if !isZero(valueAt(body.Object, pathOf("spec.egress"))) {
		types = append(types, "Egress")
	}
	theirs := ownedBy(live.GetManagedFields(), isTheirs)
	setByOthers := theirs.Has(path) || theirs.Has(pathOf("spec.egress"))
	if setByOthers || !isZero(valueAt(body.Object, path)) || reflect.DeepEqual(valueAt(live.Object, path), types) {
		return body
	}
	derived := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"policyTypes": types}}}
	return overlay(body, derived, fieldpath.NewSet(path))
}

// KeptByServer names the fields of a Service that Dunnage has applied and body lacks, and that the server carries over
// from the live object: its addresses and node ports.
func KeptByServer(body, live *unstructured.Unstructured) (kept []string) {
	serviceType := textAt(body.Object, "spec", "type")
	if !meta.Is(bundle.Object{Unstructured: body}.Ref(), "", "Service") || serviceType == "ExternalName" {
		return nil
	}
	carriedOver := []string{"clusterIP", "clusterIPs"}
	if textAt(live.Object, "spec", "ipFamilyPolicy") != "SingleStack" {
		carriedOver = append(carriedOver, "ipFamilyPolicy")
	}
	if serviceType == "NodePort" || serviceType == "LoadBalancer" {
		carriedOver = append(carriedOver, "nodePort")
	}
	if serviceType == "LoadBalancer" && textAt(body.Object, "spec", "externalTrafficPolicy") == "Local" {
		carriedOver = append(carriedOver, "healthCheckNodePort")
	}
	for path := range within(ownedBy(live.GetManagedFields(), isOurs), pathOf("spec")).Leaves().All() {
		field, parent := path[len(path)-1].FieldName, path[:len(path)-1]
		isCarriedOver := field != nil && slices.Contains(carriedOver, *field) && !isBelow(path, pathOf("spec.selector"))
		if isCarriedOver && contains(body.Object, parent) && !contains(body.Object, path) {
			kept = append(kept, describe(path))
		}
	}
	return kept
}
