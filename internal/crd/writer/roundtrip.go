package writer

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/crd/conversion"
	"dunnage.dev/dunnage/internal/kube"
)

// LostInConversion names the fields of an object that do not come back from a conversion to a version. That version need
// not be the storage version yet. Where the round trip cannot be made, the error is a LossError.
func (w *Writer) LostInConversion(ctx context.Context, object metav1.Object, version string) (lost []string, _ error) {
	sources, err := w.views(ctx, object, w.sources(version))
	if err != nil || len(sources) == 0 {
		return nil, err
	}
	var converted *unstructured.Unstructured
	if w.kind.Serves(version) {
		converted, err = w.view(ctx, object, version)
		if converted == nil {
			return nil, err
		}
	}
	for _, source := range sources {
		found, err := w.roundTrip(ctx, source, converted, version)
		if err != nil {
			return nil, err
		}
		lost = append(lost, found...)
	}
	slices.Sort(lost)
	w.rememberIfSafe(object, version, lost)
	return slices.Compact(lost), nil
}

// LostFromCopy is LostInConversion for an object as it once was. Only the webhook
// itself can convert such a copy, so the error may be conversion.ErrUnreachable.
func (w *Writer) LostFromCopy(ctx context.Context, saved *unstructured.Unstructured, version string) ([]string, error) {
	if versionOf(saved) == version {
		return nil, nil
	}
	return w.byWebhook(ctx, saved, nil, version)
}

// sources returns the served versions that may show a value which a conversion to the given version loses.
// The server does not say which version an object is stored in, so these are all the versions that it may be stored in.
func (w *Writer) sources(version string) []string {
	if !w.kind.Serves(w.storage) {
		return w.kind.Versions // Even a write through the version that is read is converted.
	}
	return slices.DeleteFunc(slices.Clone(w.kind.Versions), func(source string) bool {
		neverStored := w.crd != nil && !slices.Contains(w.crd.Status.StoredVersions, source)
		return source == version || neverStored
	})
}

// roundTrip returns what the source view of an object loses. converted is its view in version, or nil if that is not served.
func (w *Writer) roundTrip(ctx context.Context, source, converted *unstructured.Unstructured, version string) ([]string, error) {
	if versionOf(source) == version {
		return w.byDryRun(ctx, source)
	}
	if converted != nil && w.schemas.Contains(converted, source) && len(w.schemas.LostZeros(source, converted, version)) == 0 {
		return nil, nil
	}
	if version != w.storage {
		lost, err := w.byWebhook(ctx, source, converted, version)
		if errors.Is(err, conversion.ErrUnreachable) {
			return nil, &LossError{Reason: err.Error()}
		}
		return lost, err
	}
	lost, dryRunErr := w.byDryRun(ctx, source)
	if len(lost) == 0 && dryRunErr == nil {
		return nil, nil
	}
	// A dry run also passes admission, and converts once too often for an object that is in the storage version already.
	// So the webhook has the last word, where it can be asked.
	confirmed, err := w.byWebhook(ctx, source, converted, version)
	switch {
	case !errors.Is(err, conversion.ErrUnreachable):
		return confirmed, err
	case kube.Inadmissible(dryRunErr):
		return nil, &LossError{Reason: dryRunErr.Error()}
	case dryRunErr != nil || converted == nil:
		return lost, dryRunErr
	}
	// What changes with no conversion at all is the work of admission.
	admitted, err := w.byDryRun(ctx, converted)
	return slices.DeleteFunc(lost, func(field string) bool { return slices.Contains(admitted, field) }), err
}

// byDryRun has the API server make the round trip: it encodes the object in the
// storage version as if to store it, and converts that back for its answer.
func (w *Writer) byDryRun(ctx context.Context, source *unstructured.Unstructured) ([]string, error) {
	back, err := w.Preview(ctx, source, Unchanged())
	if back == nil || back.GetResourceVersion() != source.GetResourceVersion() {
		return nil, err // Whoever wrote it meanwhile has stored it in the storage version.
	}
	return w.lostBetween(source, back, w.storage), nil
}

// byWebhook makes the round trip by calling the webhook.
func (w *Writer) byWebhook(ctx context.Context, source, converted *unstructured.Unstructured, version string) (_ []string, err error) {
	if converted == nil || converted.GetResourceVersion() != source.GetResourceVersion() {
		converted, err = w.webhook.Convert(ctx, source, version)
		if err != nil {
			return nil, err
		}
	}
	back, err := w.webhook.Convert(ctx, converted, versionOf(source))
	if err != nil {
		return nil, err
	}
	return w.lostBetween(source, back, version), nil
}

// lostBetween leaves out the values that the caller is about to replace.
func (w *Writer) lostBetween(source, back *unstructured.Unstructured, through string) []string {
	lostOf := func(view *unstructured.Unstructured) []string {
		return slices.Concat(w.schemas.Lost(view, back), w.schemas.LostZeros(view, back, through))
	}
	lost := lostOf(source)
	if len(lost) == 0 || w.Project == nil {
		return lost
	}
	staying := lostOf(w.Project(source))
	return slices.DeleteFunc(lost, func(field string) bool { return !slices.Contains(staying, field) })
}
