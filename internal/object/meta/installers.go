package meta

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

// The field managers of the installers that a release can be handed to.
const (
	HelmManager    = "helm"
	KubectlManager = "kubectl"
)

// UnnamedRelease is the name that a chart sees when it is rendered for no release in particular.
const UnnamedRelease = "release-name"

const (
	helmNameKey      = "meta.helm.sh/release-name"
	helmNamespaceKey = "meta.helm.sh/release-namespace"
	argoManager      = "argocd-controller"
	argoTrackingKey  = "argocd.argoproj.io/tracking-id"
	fluxKustomize    = "kustomize.toolkit.fluxcd.io"
	fluxHelm         = "helm.toolkit.fluxcd.io"
)

// IsInstaller reports whether a field manager writes whole bundles, as opposed
// to being a controller or a person that sets one field.
func IsInstaller(manager string) bool {
	return slices.Contains([]string{
		Manager, HelmManager, "helm.exe", KubectlManager, "kubectl-client-side-apply", "kubectl-create", "kubectl-last-applied", "kubectl-replace",
		"kustomize-controller", "helm-controller", argoManager,
	}, manager) || strings.HasPrefix(manager, "terraform-provider-helm")
}

// HelmOwner returns the Helm release that an object says it belongs to, if any.
func HelmOwner(object metav1.Object) (plan.Release, bool) {
	annotations := object.GetAnnotations()
	return plan.Release{Namespace: annotations[helmNamespaceKey], Name: annotations[helmNameKey]}, annotations[helmNameKey] != ""
}

// HelmMarks returns the labels and annotations without which Helm refuses to take an object that exists.
func HelmMarks(release plan.Release) (labels, annotations map[string]string) {
	return map[string]string{"app.kubernetes.io/managed-by": "Helm"}, map[string]string{helmNameKey: release.Name, helmNamespaceKey: release.Namespace}
}

// Reconciler is the object of Flux or Argo CD that has applied another.
type Reconciler struct {
	// Ref has no namespace for an Argo CD Application, whose mark may not say.
	bundle.Ref
	// Mark is the label or annotation that names it.
	Mark string
}

// ArgoApplications is the kind of an Argo CD reconciler.
func ArgoApplications() schema.GroupKind {
	return schema.GroupKind{Group: "argoproj.io", Kind: "Application"}
}

// ReconcilerOf returns what an object's marks say applies it again and again, if anything does.
func ReconcilerOf(object metav1.Object) (Reconciler, bool) {
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	for _, kind := range []schema.GroupKind{{Group: fluxHelm, Kind: "HelmRelease"}, {Group: fluxKustomize, Kind: "Kustomization"}} {
		disabled := annotations[kind.Group+"/reconcile"] == "disabled" || labels[kind.Group+"/reconcile"] == "disabled"
		if name := labels[kind.Group+"/name"]; name != "" && !disabled {
			return Reconciler{bundle.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: labels[kind.Group+"/namespace"], Name: name}, "label " + kind.Group + "/name"}, true
		}
	}
	name, _, _ := strings.Cut(annotations[argoTrackingKey], ":")
	mark := "annotation " + argoTrackingKey
	// Every chart sets the second label, so it counts only where Argo CD has written.
	wrote := slices.ContainsFunc(object.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == argoManager })
	for _, key := range []string{"argocd.argoproj.io/instance", "app.kubernetes.io/instance"} {
		if name == "" && (wrote || strings.HasPrefix(key, "argocd")) {
			name, mark = labels[key], "label "+key
		}
	}
	if _, short, ok := strings.Cut(name, "_"); ok {
		name = short // An Application outside Argo CD's own namespace.
	}
	return Reconciler{bundle.Ref{Group: ArgoApplications().Group, Kind: ArgoApplications().Kind, Name: name}, mark}, name != ""
}

// IsKubectlApply reports whether an owner of fields is kubectl apply, on either side.
func IsKubectlApply(e metav1.ManagedFieldsEntry) bool {
	return e.Manager == "kubectl-client-side-apply" || e.Manager == KubectlManager && e.Operation == metav1.ManagedFieldsOperationApply
}
