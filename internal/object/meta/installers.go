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

// ArgoStoppedKey is an annotation of a CRD. The value "true" says that Argo CD no longer applies the CRD.
const ArgoStoppedKey = "dunnage.dev/argocd-stopped"

const (
	helmNameKey      = "meta.helm.sh/release-name"
	helmNamespaceKey = "meta.helm.sh/release-namespace"
	argoTrackingKey  = "argocd.argoproj.io/tracking-id"
	fluxKustomize    = "kustomize.toolkit.fluxcd.io"
	fluxHelm         = "helm.toolkit.fluxcd.io"
	argoLabel        = "argocd.argoproj.io/instance"
	// Every chart sets argoDefaultLabel, so it names an Application only on an object that Argo CD has written.
	argoDefaultLabel = "app.kubernetes.io/instance"
)

// IsInstaller reports whether a field manager writes whole bundles, as opposed
// to being a controller or a person that sets one field.
func IsInstaller(manager string) bool {
	return slices.Contains([]string{
		Manager, HelmManager, "helm.exe",
		KubectlManager, "kubectl-client-side-apply", "kubectl-create", "kubectl-last-applied", "kubectl-replace",
		"kustomize-controller", "helm-controller",
	}, manager) || isArgo(manager) || strings.HasPrefix(manager, "terraform-provider-helm")
}

// IsController reports whether a field manager is neither an installer nor a client that people edit with.
// A client that names no manager is known by the first word of its User-Agent, which is "Mozilla" for a web console.
func IsController(manager string) bool {
	isClient := strings.HasPrefix(manager, "kubectl") || slices.Contains([]string{
		"oc", "k9s", "curl", "Mozilla", "dashboard", "headlamp", "node-fetch", "Terraform", "HashiCorp", "before-first-apply",
	}, manager)
	return !isClient && !IsInstaller(manager) && manager != ClaimManager
}

func isArgo(manager string) bool {
	return manager == "argocd-controller" || manager == "argocd-application-controller"
}

func isWrittenByArgo(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return isArgo(e.Manager) })
}

// IsArgosCRD reports whether Argo CD has applied a CRD that does not name its Application.
// Argo CD gives a CRD no tracking annotation or label, so only its field manager shows.
func IsArgosCRD(crd metav1.Object) bool {
	_, byFlux := fluxReconcilerOf(crd)
	isTracked := crd.GetAnnotations()[argoTrackingKey] != "" || crd.GetLabels()[argoLabel] != ""
	return isWrittenByArgo(crd) && !isTracked && !byFlux
}

// HelmReleaseOf returns the Helm release that an object says it belongs to, if any.
func HelmReleaseOf(object metav1.Object) (plan.Release, bool) {
	annotations := object.GetAnnotations()
	return plan.Release{Namespace: annotations[helmNamespaceKey], Name: annotations[helmNameKey]}, annotations[helmNameKey] != ""
}

// HelmMarks returns the labels and annotations without which Helm refuses to take an object that exists.
func HelmMarks(release plan.Release) (labels, annotations map[string]string) {
	labels = map[string]string{"app.kubernetes.io/managed-by": "Helm"}
	annotations = map[string]string{helmNameKey: release.Name, helmNamespaceKey: release.Namespace}
	return labels, annotations
}

// Reconciler is the object of Flux or Argo CD that has applied another object.
type Reconciler struct {
	// Ref has no namespace for an Argo CD Application, since its label or annotation may not name one.
	bundle.Ref
	// Mark is the label or annotation of the applied object that names the reconciler. It is empty if there is none.
	Mark string
}

// ArgoApplications is the kind of an Argo CD reconciler.
func ArgoApplications() schema.GroupKind {
	return schema.GroupKind{Group: "argoproj.io", Kind: "Application"}
}

// ReconcilerOf returns the object of Flux or Argo CD that keeps applying an object, going by its labels and annotations.
func ReconcilerOf(object metav1.Object) (Reconciler, bool) {
	if reconciler, ok := fluxReconcilerOf(object); ok {
		return reconciler, true
	}
	name, mark := argoApplicationOf(object)
	if _, short, ok := strings.Cut(name, "_"); ok {
		name = short // An Application outside Argo CD's own namespace is named NAMESPACE_NAME.
	}
	return Reconciler{bundle.Ref{Group: ArgoApplications().Group, Kind: ArgoApplications().Kind, Name: name}, mark}, name != ""
}

func fluxReconcilerOf(object metav1.Object) (Reconciler, bool) {
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	for _, kind := range []schema.GroupKind{{Group: fluxHelm, Kind: "HelmRelease"}, {Group: fluxKustomize, Kind: "Kustomization"}} {
		ref := bundle.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: labels[kind.Group+"/namespace"], Name: labels[kind.Group+"/name"]}
		disabled := annotations[kind.Group+"/reconcile"] == "disabled" || labels[kind.Group+"/reconcile"] == "disabled"
		if ref.Name != "" && !disabled {
			return Reconciler{ref, "label " + kind.Group + "/name"}, true
		}
	}
	return Reconciler{}, false
}

func argoApplicationOf(object metav1.Object) (name, mark string) {
	name, _, _ = strings.Cut(object.GetAnnotations()[argoTrackingKey], ":")
	if name != "" {
		return name, "annotation " + argoTrackingKey
	}
	key := argoLabel
	if object.GetLabels()[argoLabel] == "" && isWrittenByArgo(object) {
		key = argoDefaultLabel
	}
	return object.GetLabels()[key], "label " + key
}

// IsKubectlApply reports whether a managedFields entry is that of kubectl apply, client-side or server-side.
func IsKubectlApply(e metav1.ManagedFieldsEntry) bool {
	serverSide := e.Manager == KubectlManager && e.Operation == metav1.ManagedFieldsOperationApply
	return serverSide || e.Manager == "kubectl-client-side-apply"
}
