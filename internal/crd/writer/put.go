package writer

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/kube"
)

// PutOptions are the settings of one Put.
type PutOptions struct {
	DryRun bool
	// Tolerance is what the server may drop of the object that is given. A conversion may always drop status fields.
	Tolerance Tolerance
}

// Put writes a whole object through its own version. It replaces the live object if the given one has a
// resourceVersion, and creates it otherwise. Unless any loss is tolerated, it refuses what the server would not keep whole.
func (w *Writer) Put(ctx context.Context, object *unstructured.Unstructured, options PutOptions) (*unstructured.Unstructured, error) {
	converted := w.custom && versionOf(object) != w.storage
	if options.DryRun || converted {
		result, err := w.put(ctx, object, options.Tolerance, true)
		if err != nil {
			return nil, err
		}
		removed := w.schemas.Removed(object, result)
		if converted && options.Tolerance != LoseAnything && !OnlyStatus(removed) {
			return nil, &LossError{Fields: removed, Reason: "which the storage version does not keep"}
		}
		if options.DryRun {
			return result, nil
		}
	}
	written, err := w.put(ctx, object, options.Tolerance, false)
	if err == nil && len(w.kind.Versions) > 1 {
		w.safe.Store(written.GetUID(), nil) // It is in the storage version now.
	}
	return written, err
}

func (w *Writer) put(ctx context.Context, object *unstructured.Unstructured, tolerance Tolerance,
	dryRun bool) (*unstructured.Unstructured, error) {
	options := metav1.UpdateOptions{FieldManager: w.Manager, FieldValidation: metav1.FieldValidationStrict, DryRun: dryRunOption(dryRun)}
	if tolerance != LoseNothing {
		options.FieldValidation = metav1.FieldValidationIgnore
	}
	client := w.cluster.Dynamic.Resource(w.kind.At(versionOf(object))).Namespace(object.GetNamespace())
	return kube.Fetch(ctx, func() (*unstructured.Unstructured, error) {
		if object.GetResourceVersion() == "" {
			return client.Create(ctx, object, metav1.CreateOptions(options))
		}
		return client.Update(ctx, object, options)
	})
}

// PutStatus sets the status of an object that Put has written, through the same version.
// That version shows all that Put was given, so this write drops no more than Put's did.
func (w *Writer) PutStatus(ctx context.Context, written *unstructured.Unstructured, status any) error {
	patch, err := JSONPatch(Operation{Op: "add", Path: "/status", Value: status})
	if err == nil {
		_, err = w.send(ctx, written, versionOf(written), patch, false, "status")
	}
	return err
}
