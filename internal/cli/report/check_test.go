package report

import (
	"fmt"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/command/check"
	"dunnage.dev/dunnage/plan"
)

func TestMarkdownKeepsUsersTextInCode(t *testing.T) {
	d := Check{Clusters: []LiveCheck{{
		Cluster: Cluster{Context: "a|`b`\n@team"},
		Comparison: check.Comparison{
			CRDs:     []check.CRDChange{{Name: "widgets.example.com", Effect: check.Narrows}},
			Findings: plan.Findings{{Severity: plan.Error, Code: "x", Summary: "one\n```\n@everyone \x1b[2J"}},
		},
	}}}
	got := d.Markdown()
	for _, want := range []string{"| CRD | `` a\\|`b`\\n@team `` |\n", "````text\nerror[x] one\n    ```\n    @everyone \\x1b[2J\n````\n"} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func TestMarkdownOfAFleetFitsAComment(t *testing.T) {
	var d Check
	for i := range 200 {
		warning := plan.Finding{Severity: plan.Warning, Code: "x", Summary: strings.Repeat("long ", 200)}
		d.Clusters = append(d.Clusters, LiveCheck{Cluster: Cluster{Context: fmt.Sprint("c", i)}, Comparison: check.Comparison{Findings: plan.Findings{warning}}})
	}
	d.Clusters[199].Findings[0].Severity = plan.Error
	got := d.Markdown()
	if len(got) > 65536 || !strings.Contains(got, "error[x]") || !strings.Contains(got, "for length") {
		t.Errorf("%d bytes, ending in %q", len(got), got[len(got)-200:])
	}
}
