package report

import (
	"regexp"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/plan"
)

func TestEachFormHasTheImpact(t *testing.T) {
	d := Rehearsal{Error: "it failed at ```` @someone", Report: &verdict.Report{
		Release: shop(), Verdict: verdict.Failed,
		Steps: []verdict.Step{{Name: "upgrade", Verdict: verdict.Failed, Findings: plan.Findings{
			{Severity: plan.Warning, Code: "workload-restarts", Ref: operator(), Summary: "restarts", Details: []string{"spec.template.x: a -> ```"}},
		}}},
		Impact: &verdict.Impact{
			Restarts: []verdict.Restart{{Ref: operator()}},
			Lost:     []verdict.Loss{{Ref: widget("shop", "front"), Through: "v1"}, {Ref: widget("shop", "front"), Through: "v2"}},
		},
	}}
	var junit strings.Builder
	if err := JUnit(&junit, d); err != nil {
		t.Fatal(err)
	}
	for form, text := range map[string]string{"text": Text(d, Style{}), "Markdown": d.Markdown(), "JUnit": junit.String()} {
		for _, want := range []string{`would restart +1\b`, `objects deleted +0\b`, `in conversion +1\b`, `spec\.template\.x`, "outside the sandbox"} {
			if !regexp.MustCompile(want).MatchString(text) {
				t.Errorf("the %s lacks %q:\n%s", form, want, text)
			}
		}
	}
	if text := d.Markdown(); !strings.HasPrefix(text, "### Dunnage rehearsal: failed\n\n`````text\n") || !strings.HasSuffix(text, "@someone\n`````\n") {
		t.Errorf("the text is not inside one block:\n%s", text)
	}
}
