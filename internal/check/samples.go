package check

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/catalog"
	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/crdcheck"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/scan"
	"dunnage.dev/dunnage/plan"
)

// Samples are objects that an older bundle's CRDs take, by the name of their CRD.
type Samples struct{ stored map[string][]bundle.Object }

// Sort divides users' objects in two. Those that a CRD of the older bundle
// takes become samples for Against. The others, and all of them if old is nil,
// are validated against this bundle's CRDs. Built-in kinds are passed over.
func (s *Subject) Sort(ctx context.Context, objects []bundle.Object, old *Subject) (*Samples, plan.Findings, error) {
	samples := &Samples{stored: map[string][]bundle.Object{}}
	var findings plan.Findings
	for _, o := range objects {
		kind := o.Ref().GroupKind()
		if old != nil && old.kinds[kind] != nil {
			was := old.kinds[kind]
			refused, err := old.validate(ctx, was, o)
			if err != nil {
				return nil, nil, err
			}
			if !refused.Refused() {
				samples.stored[was.Ref.Name] = append(samples.stored[was.Ref.Name], o)
				continue
			}
		}
		if d := s.kinds[kind]; d != nil {
			refused, err := s.validate(ctx, d, o)
			if err != nil {
				return nil, nil, err
			}
			findings = append(findings, refused...)
		} else if meta.IsInstance(o.Ref()) {
			findings = append(findings, about(o, "kind", plan.Unchecked, code.NotValidated, "not validated, since the bundle has no usable CRD for "+kind.String(), ""))
		}
	}
	return samples, findings, nil
}

// judge returns how many samples a change to a CRD was tried on, and what it does to them.
func (s *Samples) judge(ctx context.Context, was, is *definition) (judged int, _ plan.Findings, _ error) {
	from := ptr.To(*was.Target)
	from.Generation = 1 // A value in a file is there on purpose, even if it equals the default.
	judge, err := crdcheck.NewJudge(from, is.Target, crdcheck.JudgeOptions{Rewrites: crdcheck.Rewrites(from, is.Target)})
	if err != nil {
		return 0, nil, err
	}
	var findings plan.Findings
	harms, kind := scan.Ledger{}, catalog.OfCRD(is.Target)
	for _, o := range s.stored[was.Ref.Name] {
		version := o.GroupVersionKind().Version
		if !kind.Serves(version) {
			findings = append(findings, about(o, "apiVersion", plan.Warning, code.RemovedAPI,
				fmt.Sprintf("is written in %s, which the new CRD does not serve", o.GetAPIVersion()), "Rewrite the file for "+kind.Resource().GroupVersion().String()))
		}
		if converted(from, is.Target, version) {
			findings = append(findings, about(o, "", plan.Unchecked, code.NotScanned, "only a conversion webhook knows what it holds in "+meta.StorageVersion(is.Target),
				"To see that, use dunnage rehearse --from with --run"))
			if meta.Converter(is.Target) == nil || meta.Version(is.Target, version) == nil {
				continue
			}
		}
		view := o.DeepCopy()
		if len(view.GetManagedFields()) == 0 {
			view.SetManagedFields([]metav1.ManagedFieldsEntry{{APIVersion: o.GetAPIVersion()}})
		}
		found, err := judge.Object(ctx, view)
		if err != nil {
			return 0, nil, err
		}
		harms.Add(o.Ref(), found)
		judged++
	}
	return judged, slices.Concat(findings, is.at(harms.Findings(is.Ref.Name, judged))), nil
}

// converted reports whether a webhook stands between a version and the one that will be stored.
func converted(from, to *meta.CRD, version string) bool {
	return version != meta.StorageVersion(to) && (meta.Converter(from) != nil || meta.Converter(to) != nil)
}
