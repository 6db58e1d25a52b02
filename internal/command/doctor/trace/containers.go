package trace

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// followNamespace reads from a namespace's conditions why its controller cannot empty it. The namespace's own finalizers
// count only once it is empty: a controller may well keep its finalizer until then.
func (f *follower) followNamespace(ctx context.Context, d *Deletion) bool {
	namespace, err := kube.Fetch(ctx, func() (*corev1.Namespace, error) {
		return f.cluster.Core.CoreV1().Namespaces().Get(ctx, d.Name, metav1.GetOptions{})
	})
	if err != nil {
		if !apierrors.IsNotFound(err) {
			f.noteGap(d.Ref(), "why it is still terminating", err)
		}
		return true
	}
	isEmptied := !slices.Contains(namespace.Spec.Finalizers, corev1.FinalizerKubernetes)
	if isEmptied && f.contents[d.Ref()] == nil {
		for _, name := range namespace.Spec.Finalizers {
			d.awaits = append(d.awaits, Finalizer{Name: string(name)})
		}
		f.followFinalizers(ctx, d)
		return len(d.awaits) > 0 || f.waiting.Has(d)
	}
	failures := failuresOf(namespace)
	blocking := where(f.faults, func(fault *Fault) bool {
		// The controller never finishes while one API group does not answer, since that might have objects in the namespace.
		return meta.IsAPIService(fault.Caller) || slices.ContainsFunc(failures, fault.explains)
	})
	for _, fault := range blocking {
		f.block(fault.Blocked, d)
	}
	isLate := f.now.Sub(d.Since) > deletionTimeout
	for _, failure := range failures {
		isUnexplained := isLate && len(blocking) == 0
		if kube.Denied(failure) || isUnexplained {
			f.addStall(&Stall{Deletion: d, Reason: ContentsStay, Message: failure.Error()})
			return true
		}
	}
	return len(blocking) > 0 || f.awaitsContents(d)
}

// failuresOf returns the errors that the namespace controller has met.
func failuresOf(namespace *corev1.Namespace) (failures []error) {
	types := []corev1.NamespaceConditionType{
		corev1.NamespaceDeletionDiscoveryFailure, corev1.NamespaceDeletionGVParsingFailure, corev1.NamespaceDeletionContentFailure,
	}
	for _, condition := range namespace.Status.Conditions {
		if condition.Status == corev1.ConditionTrue && slices.Contains(types, condition.Type) {
			failures = append(failures, errors.New(condition.Message))
		}
	}
	return failures
}

// explains reports whether an error that a controller has recorded comes from this webhook.
func (fault *Fault) explains(failure error) bool {
	if !kube.WebhookDown(failure) {
		return false
	}
	if fault.Webhook != nil {
		return kube.NamesWebhook(failure, fault.Webhook.Name)
	}
	names := kube.MentionedNames(failure)
	return slices.Contains(names, fault.Serves.Group) && slices.Contains(names, "Kind="+fault.Serves.Kind)
}

// followCRD follows a CRD to its custom resources. The API server deletes those itself and calls no admission webhook for
// that, but it has to convert them.
func (f *follower) followCRD(ctx context.Context, d *Deletion) bool {
	for kind, crd := range f.crds {
		if crd.Name != d.Name {
			continue
		}
		var failure error
		condition := apihelpers.FindCRDCondition(crd, apiextensionsv1.Terminating)
		if condition != nil && condition.Reason == "InstanceDeletionFailed" {
			failure = errors.New(condition.Message)
		}
		cannotConvert := kube.WebhookDown(failure) || kube.WebhookDown(f.unlisted[kind])
		if fault := f.converter(kind); fault != nil && cannotConvert {
			f.block(fault.Blocked, d)
			return true
		}
		if failure != nil && f.now.Sub(d.Since) > deletionTimeout {
			f.addStall(&Stall{Deletion: d, Reason: ContentsStay, Message: failure.Error()})
			return true
		}
	}
	if slices.Contains(d.finalizers, apiextensionsv1.CustomResourceCleanupFinalizer) || f.contents[d.Ref()] != nil {
		return f.awaitsContents(d)
	}
	f.followFinalizers(ctx, d)
	return len(d.awaits) > 0 || f.waiting.Has(d)
}

// awaitsContents reports whether a namespace or a CRD has objects that are being deleted, and so are followed themselves.
func (t *Tracer) awaitsContents(container *Deletion) bool {
	inside := t.contents[container.Ref()]
	return inside != nil && inside.terminating > 0
}

// Remnant is the objects of a namespace that no longer exists. Someone has emptied its spec.finalizers before they had gone.
type Remnant struct {
	Namespace string
	Count     int
	Example   bundle.Ref
}

func (t *Tracer) findRemnants(ctx context.Context) (remnants []Remnant) {
	for _, container := range slices.SortedFunc(maps.Keys(t.contents), bundle.Ref.Compare) {
		if _, wasSeen := t.namespaceLabels[container.Name]; wasSeen || !meta.IsNamespace(container) {
			continue
		}
		// The kinds were listed at different times, so the namespace may be new, or may have gone with all its objects.
		if missing, _ := t.cluster.NamespaceMissing(ctx, container.Name); !missing {
			continue
		}
		inside := t.contents[container]
		if live, _ := t.get(ctx, inside.kind, inside.example); live != nil {
			remnants = append(remnants, Remnant{Namespace: container.Name, Count: inside.count, Example: inside.example})
		}
	}
	return remnants
}
