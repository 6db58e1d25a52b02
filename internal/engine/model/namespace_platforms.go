package model

import (
	"cmp"
	"regexp"
	"slices"

	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// isInjected reports whether an object is one that a platform or a cluster's add-on puts into every namespace.
func (c NamespaceCheck) isInjected(object catalog.Object) bool {
	ref := object.Ref()
	switch {
	case isCopy(object), isOpenShiftOnly(object), isAccountCredential(object):
		return true
	case meta.Is(ref, "", "ConfigMap"):
		return slices.Contains([]string{"istio-ca-root-cert", "istio-ca-crl", "odh-trusted-ca-bundle", "odh-kserve-custom-ca-bundle"}, ref.Name)
	case meta.Is(ref, "", "ResourceQuota"):
		return ref.Name == "gke-resource-quotas"
	case meta.Is(ref, "", "ServiceAccount"):
		// A team may choose these names too, so each counts only beside the RoleBinding that OpenShift makes with it.
		bindings := map[string]string{"builder": "system:image-builders", "deployer": "system:deployers", "pipeline": "pipelines-scc-rolebinding"}
		binding, isKnown := bindings[ref.Name]
		return isKnown && slices.ContainsFunc(c.Planned, func(other catalog.Object) bool {
			return other.GetName() == binding && isOpenShiftOnly(other)
		})
	}
	return false
}

// isOpenShiftOnly recognises the objects of OpenShift, and of its Pipelines, whose names nobody else uses.
func isOpenShiftOnly(object catalog.Object) bool {
	ref := object.Ref()
	switch {
	case meta.Is(ref, "", "ConfigMap"):
		return slices.Contains([]string{"openshift-service-ca.crt", "config-service-cabundle", "config-trusted-cabundle"}, ref.Name)
	case meta.Is(ref, meta.RBAC, "RoleBinding"):
		return slices.Contains([]string{
			"system:image-pullers", "system:image-builders", "system:deployers", "pipelines-scc-rolebinding", "openshift-pipelines-edit",
		}, ref.Name)
	}
	return false
}

var credentialName = regexp.MustCompile(`^(.+)-(?:token|dockercfg)-[a-z0-9]{5}$`)

// isAccountCredential recognises the token and the pull secret that are generated for each ServiceAccount, and are void without it.
func isAccountCredential(object catalog.Object) bool {
	match := credentialName.FindStringSubmatch(object.GetName())
	if match == nil || !meta.IsSecret(object.Ref()) {
		return false
	}
	annotations := object.GetAnnotations()
	onOpenShift := annotations["openshift.io/internal-registry-auth-token.service-account"]
	return cmp.Or(annotations["kubernetes.io/service-account.name"], onOpenShift) == match[1]
}

// isCopy recognises, by its label, an object that a controller copies into namespaces from a source outside them.
func isCopy(object catalog.Object) bool {
	ref, labels := object.Ref(), object.GetLabels()
	if meta.Is(ref, "operators.coreos.com", "ClusterServiceVersion") {
		return labels["olm.copiedFrom"] != ""
	}
	isSettings := meta.Is(ref, "", "ConfigMap", "Secret", "ResourceQuota", "LimitRange") ||
		meta.Is(ref, meta.RBAC, "Role", "RoleBinding") || meta.Is(ref, "networking.k8s.io", "NetworkPolicy")
	marks := []string{
		"trust.cert-manager.io/bundle", "hnc.x-k8s.io/inherited-from", "resourcequota.management.cattle.io/default-resource-quota",
	}
	isMarked := slices.ContainsFunc(marks, func(key string) bool { return labels[key] != "" })
	isKyvernos := labels["generate.kyverno.io/trigger-kind"] == "Namespace"
	hasSource := isMarked || isKyvernos
	return isSettings && hasSource
}
