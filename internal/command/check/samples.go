package check

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/scan"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Samples are custom resources that an older bundle's CRDs accept, by the name of their CRD.
type Samples struct{ stored map[string][]bundle.Object }

// Sort divides users' custom resources in two. Those that a CRD of the older bundle accepts become samples for Against.
// The others, and all of them if old is nil, are validated against this bundle's CRDs. Objects of built-in kinds are
// ignored.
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
		} else if meta.IsCustomResource(o.Ref()) {
			findings = append(findings, about(o, "kind", plan.Unchecked, code.NotValidated,
				"not validated, since the bundle has no usable CRD for "+kind.String(), ""))
		}
	}
	return samples, findings, nil
}

// judge returns how many samples a change to a CRD was tried on, and what it does to them.
func (s *Samples) judge(ctx context.Context, was, is *definition) (judged int, _ plan.Findings, _ error) {
	from := ptr.To(*was.CRD)
	from.Generation = 1 // Its objects were all written under this schema, and so have its defaults.
	judge, err := crdschema.NewJudge(from, is.CRD, crdschema.JudgeOptions{Rewrites: crdschema.Rewrites(from, is.CRD)})
	if err != nil {
		return 0, nil, err
	}
	var findings plan.Findings
	losses, kind, schemas := scan.Harms{}, catalog.OfCRD(is.CRD), map[string]*structural.Structural{}
	for _, o := range s.stored[was.Ref.Name] {
		version := o.GroupVersionKind().Version
		if !kind.Serves(version) {
			findings = append(findings, about(o, "apiVersion", plan.Warning, code.RemovedAPI,
				fmt.Sprintf("is written in %s, which the new CRD does not serve", o.GetAPIVersion()),
				"Rewrite the file for "+kind.Resource().GroupVersion().String()))
		}
		if converted(from, is.CRD, version) {
			findings = append(findings, about(o, "", plan.Unchecked, code.NotScanned,
				"only a conversion webhook knows what it contains in "+meta.StorageVersion(is.CRD),
				"To see that, use dunnage rehearse --from with --pull or --run"))
			if meta.ConversionWebhook(is.CRD) == nil || meta.Version(is.CRD, version) == nil {
				continue
			}
		}
		view, err := asStored(o, from, schemas)
		if err != nil {
			return 0, nil, err
		}
		found, err := judge.Object(ctx, view)
		if err != nil {
			return 0, nil, err
		}
		losses.Add(o.Ref(), found)
		judged++
	}
	return judged, slices.Concat(findings, is.at(losses.Findings(is.Ref.Name, judged))), nil
}

// asStored returns an object as the server would store it under a CRD, with its defaults. The map schemas caches the
// structural schema of each version between calls.
func asStored(o bundle.Object, crd *meta.CRD, schemas map[string]*structural.Structural) (*unstructured.Unstructured, error) {
	stored := o.DeepCopy()
	if len(stored.GetManagedFields()) == 0 {
		stored.SetManagedFields([]metav1.ManagedFieldsEntry{{APIVersion: o.GetAPIVersion()}})
	}
	version := o.GroupVersionKind().Version
	if schemas[version] == nil {
		var props apiextensions.JSONSchemaProps
		external := meta.Version(crd, version).Schema.OpenAPIV3Schema
		err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(external, &props, nil)
		if err == nil {
			schemas[version], err = structural.NewStructural(&props)
		}
		if err != nil {
			return nil, fmt.Errorf("schema of %s in CRD %s: %w", version, crd.Name, err)
		}
	}
	defaulting.Default(stored.Object, schemas[version])
	return stored, nil
}

// converted reports whether a conversion webhook is needed to get from a version to the new storage version.
func converted(from, to *meta.CRD, version string) bool {
	hasWebhook := meta.ConversionWebhook(from) != nil || meta.ConversionWebhook(to) != nil
	return hasWebhook && version != meta.StorageVersion(to)
}
