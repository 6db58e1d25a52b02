package report

import (
	"fmt"
	"strings"
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

func TestAPlanInMarkdownKeepsAllTextInItsBlockAndFitsAComment(t *testing.T) {
	const markup = "\n``````\n@everyone <img src=x>\r"
	for _, n := range []int{1, 3000} {
		p := &plan.Plan{Release: plan.Release{Name: markup}, Findings: plan.Findings{{Severity: plan.Error, Code: "denied", Summary: "the cause" + markup, Hint: markup}}}
		for i := range n {
			p.Steps = append(p.Steps, plan.Step{ID: fmt.Sprint(i), Action: plan.Update, Ref: bundle.Ref{Kind: "ConfigMap", Name: fmt.Sprint(i, markup)},
				Notes: []string{markup}, Changes: []plan.Change{{Field: fmt.Sprint(i, markup), After: markup}}})
		}
		text := Plan{Cluster: Cluster{Context: markup}, Plan: p}.Markdown()
		parts := strings.Split(text, "```````")
		if len(parts) != 3 || parts[0] != "### Dunnage plan\n\n**Refused, with 1 error.**\n\n" || parts[2] != "\n" || !strings.Contains(parts[1], "the cause") {
			t.Errorf("%d steps give:\n%.2000s", n, text)
		}
		if cut := strings.Contains(text, "for length"); len(text) > 65536 || cut != (n > 1) {
			t.Errorf("%d steps give %d bytes; cut: %t", n, len(text), cut)
		}
	}
}
