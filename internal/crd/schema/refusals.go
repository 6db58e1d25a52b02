package schema

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Refusals returns why the API server would reject crd: as a new CRD or, where
// live is not nil, as an update of live. It takes for granted that objects
// migrate out of the versions that crd lacks.
func Refusals(ctx context.Context, crd, live CRD) ([]Problem, error) {
	errs, err := refusals(ctx, crd, live)
	if err != nil {
		return nil, fmt.Errorf("check CRD %s: %w", crd.Name, err)
	}
	// The stored versions are made up, and repeat what is said of spec.versions.
	errs = errs.Filter(func(err error) bool { return strings.HasPrefix(err.Error(), "status.") })
	for _, err := range errs {
		switch reflect.ValueOf(err.BadValue).Kind() {
		case reflect.Struct, reflect.Pointer, reflect.Slice, reflect.Map:
			err.BadValue = field.OmitValueType{} // It may be a whole schema.
		default:
		}
	}
	return problems(nil, errs), nil
}

func refusals(ctx context.Context, crd, live CRD) (field.ErrorList, error) {
	next, err := internalForm(crd)
	if err != nil {
		return nil, err
	}
	next.ObjectMeta = metav1.ObjectMeta{Name: crd.Name, Labels: crd.Labels, Annotations: crd.Annotations, Generation: 1}
	next.Status = apiextensions.CustomResourceDefinitionStatus{StoredVersions: []string{storageOf(crd)}}
	var errs field.ErrorList
	if live == nil {
		errs = validation.ValidateCustomResourceDefinition(ctx, next)
	} else {
		old, err := internalForm(live)
		if err != nil {
			return nil, err
		}
		old.ObjectMeta = metav1.ObjectMeta{Name: live.Name, Annotations: live.Annotations, Generation: 1, ResourceVersion: "1"}
		next.ResourceVersion = old.ResourceVersion
		errs = validation.ValidateCustomResourceDefinitionUpdate(ctx, next, old)
	}
	// The server's internal form has at the top what all versions share.
	paths := strings.NewReplacer(
		"spec.validation", "spec.versions[0].schema",
		"spec.subresources", "spec.versions[0].subresources",
		"spec.additionalPrinterColumns", "spec.versions[0].additionalPrinterColumns",
		"spec.selectableFields", "spec.versions[0].selectableFields",
		"spec.conversion.webhookClientConfig", "spec.conversion.webhook.clientConfig",
		"spec.conversion.conversionReviewVersions", "spec.conversion.webhook.conversionReviewVersions",
	)
	for _, err := range errs {
		head, rest, inSchema := strings.Cut(err.Field, ".openAPIV3Schema")
		err.Field = paths.Replace(head)
		if inSchema {
			err.Field += ".openAPIV3Schema" + rest
		}
	}
	return errs, ctx.Err()
}

func internalForm(crd CRD) (*apiextensions.CustomResourceDefinition, error) {
	out := &apiextensions.CustomResourceDefinition{}
	// The conversion shares memory with its input, and clears parts of its output.
	in := withServerDefaults(crd).DeepCopy()
	return out, apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(in, out, nil)
}
