package project

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/health/rule"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Selector picks objects of one kind. An empty group, namespace or name matches any.
type Selector struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

func (s Selector) matches(ref bundle.Ref) bool {
	return ref == bundle.Ref{
		Group: cmp.Or(s.Group, ref.Group), Kind: s.Kind, Namespace: cmp.Or(s.Namespace, ref.Namespace), Name: cmp.Or(s.Name, ref.Name),
	}
}

// Ignore names fields that are left to other field managers.
type Ignore struct {
	Selector
	Fields []string `json:"fields"`
}

// Readiness says in CEL when objects are ready, and when they never will be.
type Readiness struct {
	Selector
	Ready  string `json:"ready,omitempty"`
	Failed string `json:"failed,omitempty"`
}

func (r Readiness) check(field string, fault faultFunc) {
	hasExpression := r.Ready != "" || r.Failed != ""
	if r.Kind == "" || !hasExpression {
		fault(field, "a rule needs a kind, and ready or failed")
	}
	for _, part := range [][2]string{{"ready", r.Ready}, {"failed", r.Failed}} {
		if _, err := rule.Compile(part[1]); err != nil && part[1] != "" {
			fault(field+"."+part[0], "%v", err)
		}
	}
}

// Annotate writes the rules onto the objects that they match, where the planner
// reads them. namespace is assumed for an object that has none.
func (p *Project) Annotate(objects []bundle.Object, namespace string) (findings plan.Findings) {
	annotate := func(field string, s Selector, change func(annotations map[string]string)) {
		matched := false
		for _, o := range objects {
			ref := o.Ref()
			ref.Namespace = cmp.Or(ref.Namespace, namespace)
			if !s.matches(ref) {
				continue
			}
			matched = true
			annotations, _, _ := unstructured.NestedNullCoercingStringMap(o.Object, "metadata", "annotations")
			if annotations == nil {
				annotations = map[string]string{}
			}
			change(annotations)
			o.SetAnnotations(annotations)
		}
		if !matched {
			findings = append(findings, plan.Finding{
				Severity: plan.Warning, Code: code.InvalidSource, Origin: p.Locate(field),
				Summary: "the rule matches no object of the bundle", Hint: "Check its kind and name, or remove it.",
			})
		}
	}
	for i, r := range p.Readiness {
		annotate(fmt.Sprintf("readiness[%d]", i), r.Selector, func(annotations map[string]string) {
			for key, text := range map[string]string{meta.ReadyKey: r.Ready, meta.FailedKey: r.Failed} {
				if text != "" {
					annotations[key] = strings.TrimSpace(text)
				}
			}
		})
	}
	for i, r := range p.IgnoreFields {
		annotate(fmt.Sprintf("ignoreFields[%d]", i), r.Selector, func(annotations map[string]string) {
			for _, field := range r.Fields {
				// An object that a chart keeps from the last run has the field listed already.
				if !slices.Contains(strings.Split(annotations[meta.IgnoreKey], ","), field) {
					annotations[meta.IgnoreKey] = strings.TrimPrefix(annotations[meta.IgnoreKey]+","+field, ",")
				}
			}
		})
	}
	return findings
}
