package report

import (
	"strings"
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

func TestAFindingNamesEachObjectOnce(t *testing.T) {
	first := bundle.Ref{Kind: "Widget", Namespace: "shop", Name: "first"}
	second := bundle.Ref{Kind: "Widget", Namespace: "shop", Name: "second"}
	f := plan.Finding{
		Severity: plan.Error, Code: "x", Summary: "would lose a field",
		Details: []string{first.String() + ": spec.colour"}, Affected: []bundle.Ref{first, second}, Detailed: []bundle.Ref{first},
	}
	for form, text := range map[string]string{"text": Text(Failure{Findings: plan.Findings{f}}, Style{}), "SARIF": sarifMessage(f)} {
		for _, ref := range f.Affected {
			if n := strings.Count(text, ref.String()); n != 1 {
				t.Errorf("the %s names %s %d times:\n%s", form, ref, n, text)
			}
		}
	}
}
