package check

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsv1beta1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1beta1"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	baseversion "k8s.io/component-base/version"
	aggregationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	aggregationv1beta1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1beta1"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// apis are the built-in kinds, as seen from one version of Kubernetes.
type apis struct {
	version   *version.Version
	types     map[schema.GroupVersionKind]reflect.Type
	converter func() managedfields.TypeConverter
	secrets   *redact.Redactor
}

// builtIns validates each object of a built-in kind against its API.
func builtIns(s *Subject) plan.Findings {
	all := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(scheme.AddToScheme, apiextensionsv1.AddToScheme, apiextensionsv1beta1.AddToScheme,
		aggregationv1.AddToScheme, aggregationv1beta1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(all))
	converter := sync.OnceValue(func() managedfields.TypeConverter { return applyconfigurations.NewTypeConverter(scheme.Scheme) })
	a := apis{s.version, all.AllKnownTypes(), converter, s.desired.Secrets}
	var findings plan.Findings
	for _, desired := range s.objects {
		if _, defined := s.kinds[desired.Ref().GroupKind()]; defined || meta.IsCustomResource(desired.Ref()) {
			continue
		}
		if meta.IsCRD(desired.Ref()) && desired.GroupVersionKind().Version == "v1" && s.desired.ByRef[desired.Ref()].CRD == nil {
			continue // The planner has reported why this CRD cannot be parsed.
		}
		findings = append(findings, a.check(desired.Object)...)
	}
	return findings
}

func (a apis) check(o bundle.Object) plan.Findings {
	gvk := o.GroupVersionKind()
	name := fmt.Sprintf("%s in %s", gvk.Kind, gvk.GroupVersion())
	refuse := func(c plan.Code, summary, hint string) plan.Findings {
		return plan.Findings{about(o, "apiVersion", plan.Error, c, summary, hint)}
	}
	life, t := a.lifeOf(gvk), a.types[gvk]
	unchecked := plan.Findings{about(o, "apiVersion", plan.Unchecked, code.NotValidated, "this program has no schema for "+name, "")}
	// The type may be missing because k8s.io/api has dropped it, or because it is newer than this program.
	mayExist := life.removed != nil || a.version.GreaterThan(version.MustParseGeneric(baseversion.DefaultKubeBinaryVersion))
	switch {
	case a.reached(life.removed):
		return refuse(code.RemovedAPI, fmt.Sprintf("%s is not served since Kubernetes %s", name, life.removed), a.advice(gvk))
	case life.introduced != nil && !a.reached(life.introduced):
		return refuse(code.UnknownKind, fmt.Sprintf("%s is not served before Kubernetes %s", name, life.introduced), a.advice(gvk))
	case t == nil && mayExist:
		return unchecked
	case t == nil && strings.Contains(gvk.Version, "alpha"):
		return unchecked // Alpha APIs leave k8s.io/api without a trace.
	case t == nil:
		return refuse(code.UnknownKind, "Kubernetes has no "+name, a.advice(gvk))
	}
	findings := invalid(o, a.problems(o, t), a.secrets)
	if a.reached(life.deprecated) {
		summary := fmt.Sprintf("%s is deprecated since Kubernetes %s", name, life.deprecated)
		if life.removed != nil {
			summary += fmt.Sprintf(", and not served from %s on", life.removed)
		}
		findings = append(findings, about(o, "apiVersion", plan.Warning, code.DeprecatedAPI, summary, a.advice(gvk)))
	}
	return findings
}

func (a apis) problems(o bundle.Object, t reflect.Type) []crdschema.Problem {
	if problems := misfits(o.Object, t, ""); len(problems) > 0 || meta.IsCRD(o.Ref()) {
		return problems // The server's own code checks the rest of a CRD.
	}
	var problems []crdschema.Problem
	for _, err := range metavalidation.ValidateObjectMetaAccessor(o, o.GetNamespace() != "", nameRule(o.Ref()), field.NewPath("metadata")) {
		problems = append(problems, crdschema.Problem{Field: err.Field, Message: err.ErrorBody()})
	}
	// Only the schema of server-side apply knows which lists have keys.
	_, err := a.converter().ObjectToTyped(o.Unstructured)
	errs, _ := errors.AsType[typed.ValidationErrors](err)
	for _, e := range errs {
		if strings.HasPrefix(e.ErrorMessage, "duplicate entries") {
			problems = append(problems, crdschema.Problem{Field: strings.TrimPrefix(e.Path, "."), Message: e.ErrorMessage})
		}
	}
	slices.SortFunc(problems, func(a, b crdschema.Problem) int { return strings.Compare(a.String(), b.String()) })
	return problems
}

// nameRule returns a rule that is no stricter than the server's for a kind's names.
func nameRule(ref bundle.Ref) metavalidation.ValidateNameFunc {
	switch {
	case meta.Is(ref, "", "Namespace", "Service"):
		return metavalidation.NameIsDNSLabel
	case slices.Contains([]string{"", "apps", "batch", "autoscaling", meta.Admission}, ref.Group) && ref.Kind != "Event":
		return metavalidation.NameIsDNSSubdomain
	}
	return func(string, bool) []string { return nil } // The planner has checked that the name is valid in a URL.
}
