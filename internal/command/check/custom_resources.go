package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

const (
	maxProblems = 10
	maxMessage  = 600
)

func indexOf(desired []*model.DesiredObject) *topology.Index {
	objects := make([]*unstructured.Unstructured, len(desired))
	for i, object := range desired {
		objects[i] = object.Unstructured
	}
	return topology.New(objects)
}

// define sorts the CRDs into those that the API server would accept, and the rest.
func (s *Subject) define(ctx context.Context) error {
	items := slices.DeleteFunc(slices.Clone(s.desired.Items), func(item *model.DesiredItem) bool { return !meta.IsCRD(item.Ref) })
	refusals, err := kube.Map(ctx, items, func(item *model.DesiredItem) ([]crdschema.Problem, error) {
		if item.CRD == nil {
			return nil, nil
		}
		return crdschema.Refusals(ctx, item.CRD, nil)
	})
	if err != nil {
		return err
	}
	for i, item := range items {
		var d *definition
		if item.CRD != nil && len(refusals[i]) == 0 {
			d = &definition{item, crdschema.NewValidator(item.CRD)}
			s.crds = append(s.crds, d)
		}
		s.kinds[catalog.Defined(item.Desired.Unstructured).GroupKind] = d
		s.refusals = append(s.refusals, invalid(item.Desired.Object, refusals[i], s.desired.Secrets)...)
	}
	return nil
}

// validateCustomResources validates each custom resource of the bundle against its CRD.
func (s *Subject) validateCustomResources(ctx context.Context) (plan.Findings, error) {
	found, err := kube.Map(ctx, s.objects, func(desired *model.DesiredObject) (plan.Findings, error) {
		d, defined := s.kinds[desired.Ref().GroupKind()]
		switch {
		case !defined:
			return nil, nil
		case d == nil:
			const summary = "not validated, since its CRD cannot be used"
			return plan.Findings{about(desired.Object, "", plan.Unchecked, code.NotValidated, summary, "")}, nil
		case !catalog.OfCRD(d.CRD).Serves(desired.GroupVersionKind().Version):
			return nil, nil // The planner reports a version that is not served.
		}
		return s.validate(ctx, d, desired.Object)
	})
	return slices.Concat(found...), err
}

func (s *Subject) validate(ctx context.Context, d *definition, o bundle.Object) (plan.Findings, error) {
	o.Unstructured = crdschema.WithoutNulls(d.CRD, o.Unstructured)
	problems, err := d.validator.Validate(ctx, o.Unstructured, nil)
	if err != nil {
		return nil, err
	}
	request := topology.Request{
		Resource: kube.Resource(d.CRD, o.GroupVersionKind().Version), Namespace: o.GetNamespace(), Creates: true, Labels: o.GetLabels(),
	}
	i := slices.IndexFunc(s.index.Webhooks, func(w *topology.Webhook) bool { return w.Mutating && w.Intercepts(request) })
	var unchecked plan.Findings
	problems = slices.DeleteFunc(problems, func(p crdschema.Problem) bool {
		if p.Missing && i >= 0 {
			summary := fmt.Sprintf("lacks the required %s, which webhook %s may supply", p.Field, s.index.Webhooks[i].Name)
			unchecked = append(unchecked, about(o, p.Field, plan.Unchecked, code.NotValidated, summary, ""))
		}
		return p.Missing && i >= 0
	})
	dropped := crdschema.DroppedByApply(d.CRD, o.Unstructured)
	problems = slices.DeleteFunc(problems, func(p crdschema.Problem) bool { return p.Unknown && slices.Contains(dropped, p.Field) })
	var warnings plan.Findings
	for _, path := range dropped[:min(len(dropped), maxProblems)] {
		summary := oneLine(s.desired.Secrets.Text(path + ": the server drops it, since the CRD has no such field"))
		warnings = append(warnings, about(o, path, plan.Warning, code.FieldDropped, summary, "Remove the field, or add it to the CRD"))
	}
	return slices.Concat(unchecked, warnings, invalid(o, problems, s.desired.Secrets)), nil
}

// invalid gives an error for each of an object's first few problems.
func invalid(o bundle.Object, problems []crdschema.Problem, secrets *redact.Redactor) plan.Findings {
	var findings plan.Findings
	for _, p := range problems[:min(len(problems), maxProblems)] {
		hint := "Correct the object"
		if p.Unknown {
			hint = "Correct the field's name or its indentation, or remove it"
		}
		summary := secrets.Text(redact.About(o.Unstructured).Text(p.String()))
		findings = append(findings, about(o, p.Field, plan.Error, code.InvalidObject, oneLine(summary), hint))
	}
	if more := len(problems) - maxProblems; more > 0 {
		findings[maxProblems-1].Details = []string{fmt.Sprintf("and %d more in this object", more)}
	}
	return findings
}

func oneLine(text string) string {
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > maxMessage {
		return fmt.Sprintf("%.*s...", maxMessage, text)
	}
	return text
}
