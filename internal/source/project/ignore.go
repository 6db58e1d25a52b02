package project

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/plan"
)

const ignoreKey = "dunnage.dev/ignore-fields"

// Ignore names fields that are others' to set. An empty group, namespace or name matches any.
type Ignore struct {
	Group     string   `json:"group"`
	Kind      string   `json:"kind"`
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	Fields    []string `json:"fields"`
}

// Annotate writes the rules onto the objects that they match, where the planner
// reads them. Namespace is that of an object that names none.
func (p *Project) Annotate(objects []bundle.Object, namespace string) plan.Findings {
	var findings plan.Findings
	for i, rule := range p.IgnoreFields {
		matched := false
		for _, o := range objects {
			ref := o.Ref()
			ref.Namespace = cmp.Or(ref.Namespace, namespace)
			if ref != (bundle.Ref{Group: cmp.Or(rule.Group, ref.Group), Kind: rule.Kind, Namespace: cmp.Or(rule.Namespace, ref.Namespace), Name: cmp.Or(rule.Name, ref.Name)}) {
				continue
			}
			matched = true
			annotations, _, _ := unstructured.NestedNullCoercingStringMap(o.Object, "metadata", "annotations")
			if annotations == nil {
				annotations = map[string]string{}
			}
			annotations[ignoreKey] = strings.TrimPrefix(annotations[ignoreKey]+","+strings.Join(rule.Fields, ","), ",")
			o.SetAnnotations(annotations)
		}
		if !matched {
			findings = append(findings, plan.Finding{
				Severity: plan.Warning, Code: code.InvalidSource, Origin: p.Locate(fmt.Sprintf("ignoreFields[%d]", i)),
				Summary: "the rule matches no object of the bundle", Hint: "Check its kind and name, or remove it.",
			})
		}
	}
	return findings
}
