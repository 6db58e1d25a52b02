package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// LossError is the refusal of a write that would drop fields, or of which that cannot be ruled out.
type LossError struct {
	// Fields is empty if the check could not be made. Reason then says why.
	Fields []string
	Reason string
}

func (e *LossError) Error() string {
	if len(e.Fields) == 0 {
		return "whether a write would drop fields cannot be checked: " + e.Reason
	}
	return fmt.Sprintf("a write would drop %s, %s", strings.Join(e.Fields, ", "), e.Reason)
}

// IsLoss reports whether an error is a LossError.
func IsLoss(err error) bool { return errors.As(err, new(*LossError)) }

// OnlyStatus reports whether all the fields are part of the status, which a controller writes again.
func OnlyStatus(fields []string) bool {
	return !slices.ContainsFunc(fields, func(field string) bool { return !crdschema.InStatus(field) })
}

func (t Tolerance) allows(lost []string) bool {
	if t == LoseStatus {
		return OnlyStatus(lost)
	}
	return t == LoseAnything || len(lost) == 0
}

// candidates returns the versions that a write may go through. Every write ends in the
// storage version, so no other version keeps more of an object.
func (w *Writer) candidates() []string {
	switch {
	case w.Version != "":
		return []string{w.Version}
	case w.kind.Serves(w.storage):
		return []string{w.storage}
	}
	return w.kind.Versions
}

// safeVersion returns the first version through which a write drops no more of an object than is tolerated.
func (w *Writer) safeVersion(ctx context.Context, object metav1.Object) (string, error) {
	refusal := fmt.Errorf("%s serves none of its versions", w.kind.CRDName())
	for _, version := range w.candidates() {
		if w.Tolerance == LoseAnything {
			return version, nil
		}
		lost, err := w.Lost(ctx, object, version)
		switch {
		case IsLoss(err):
			refusal = err
		case err != nil:
			return "", err
		case w.Tolerance.allows(lost):
			return version, nil
		default:
			refusal = &LossError{Fields: lost, Reason: "which version " + version + " or the storage version does not keep"}
		}
	}
	return "", refusal
}

// Lost names the fields that a write through a version would drop from an object. It writes nothing.
// A value that no served version shows is not seen; Hidden tells where there may be one.
func (w *Writer) Lost(ctx context.Context, object metav1.Object, version string) (lost []string, err error) {
	_, safe := w.safe.Load(object.GetUID())
	switch {
	case !w.custom:
		return nil, nil
	case safe && version == w.storage:
		return nil, nil
	case w.crd != nil && meta.ConversionWebhook(w.crd) == nil:
		return w.pruned(ctx, object, version)
	}
	return w.LostInConversion(ctx, object, version)
}

// rememberIfSafe remembers an object that was read through other versions and found safe, so that it is not read again.
func (w *Writer) rememberIfSafe(object metav1.Object, version string, lost []string) {
	if len(lost) == 0 && version == w.storage {
		w.safe.Store(object.GetUID(), nil)
	}
}

// views reads an object through some versions. It leaves out a version that needs a conversion webhook
// which does not answer: the object is not stored in that version, or the read would have needed no conversion.
func (w *Writer) views(ctx context.Context, object metav1.Object, versions []string) ([]*unstructured.Unstructured, error) {
	var views []*unstructured.Unstructured
	for _, version := range versions {
		view, err := w.view(ctx, object, version)
		if err != nil && !kube.WebhookDown(err) {
			return nil, err
		}
		if view != nil {
			views = append(views, view)
		}
	}
	return views, nil
}

// pruned is Lost for a CRD with no conversion webhook. A write keeps only the fields that both its own version and the
// storage version have. A dry run cannot show this, since the other fields are missing from its input already.
func (w *Writer) pruned(ctx context.Context, object metav1.Object, version string) (lost []string, _ error) {
	var views []*unstructured.Unstructured
	for _, pruning := range slices.Compact([]string{w.storage, version}) {
		judge, err := w.judges[pruning]()
		if err != nil {
			return nil, err
		}
		if !judge.Prunes() {
			continue
		}
		if views == nil {
			views, err = w.views(ctx, object, judge.Versions())
		}
		if err != nil || len(views) == 0 {
			return nil, err
		}
		harms, err := judge.Object(ctx, views...)
		if err != nil {
			return nil, err
		}
		for _, harm := range harms {
			if harm.Kind == crdschema.Lost && !slices.Contains(lost, harm.Field) {
				lost = append(lost, harm.Field)
			}
		}
	}
	if views != nil {
		w.rememberIfSafe(object, version, lost)
	}
	return lost, nil
}

// Hidden returns the stored versions that are not served, and have fields that a write through a version may drop.
func (w *Writer) Hidden(version string) ([]string, error) {
	var hidden []string
	for _, pruning := range slices.Compact([]string{w.storage, version}) {
		judge, err := w.judges[pruning]()
		if err != nil {
			return nil, err
		}
		for _, gap := range judge.Gaps() {
			if judge.Prunes() && !slices.Contains(hidden, gap.Version) {
				hidden = append(hidden, gap.Version)
			}
		}
	}
	return hidden, nil
}

// judgeOf judges objects by their schemas alone, as if the CRD were left with one version.
func judgeOf(crd *meta.CRD, version string) (*crdschema.Judge, error) {
	live := *crd
	live.Spec.Conversion = nil
	only, target := *meta.Version(crd, version), live
	only.Storage, only.Served = true, false // A version that is not served is not validated. A dry run does that.
	target.Spec.Versions = append(target.Spec.Versions[:0:0], only)
	return crdschema.NewJudge(&live, &target, crdschema.JudgeOptions{Rewrites: true})
}
