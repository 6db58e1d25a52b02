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
		if len(parts) != 3 || !strings.HasPrefix(parts[0], "### Dunnage plan\n\n**Refused, with 1 error.**\n\n") || strings.Contains(parts[0], "@") || parts[2] != "\n" || !strings.Contains(parts[1], "the cause") {
			t.Errorf("%d steps give:\n%.2000s", n, text)
		}
		if cut := strings.Contains(text, "To fit a comment"); len(text) > 65536 || cut != (n > 1) {
			t.Errorf("%d steps give %d bytes; cut: %t", n, len(text), cut)
		}
	}
}

func TestACommentKeepsTheDangerousAndTheShortChanges(t *testing.T) {
	p := upgrade()
	change := func(ref bundle.Ref, diff string) {
		p.Steps = append(p.Steps, plan.Step{ID: ref.Name, Action: plan.Update, Ref: ref, Changes: []plan.Change{{Field: "f", After: "x", Diff: diff}}})
	}
	for i := range 40 {
		change(bundle.Ref{Kind: "ConfigMap", Name: fmt.Sprint("dashboard", i)}, strings.Repeat(fmt.Sprintf("+panel of %d\n", i), 2000))
	}
	change(bundle.Ref{Kind: "ConfigMap", Name: "settings"}, "+open: true\n")
	change(bundle.Ref{Group: "rbac.authorization.k8s.io", Kind: "Role", Name: "wide"}, strings.Repeat("+get on things\n", 1000)+"+the last rule\n")
	change(bundle.Ref{Group: "apps", Kind: "Deployment", Name: "paced"}, strings.Repeat("+a setting\n", 300)+"+the last setting\n")
	text := Plan{Cluster: prod(), Plan: p}.Markdown()
	for _, want := range []string{"Permissions gained:", "+the last setting", "+the last rule", "+open: true", "- ConfigMap shop/old", "error[field-in-use]",
		"~ ConfigMap dashboard39", "lines left out]", "40 parts marked as shortened, and 0 parts missing. All errors", "1 backup.\n```\n"} {
		if !strings.Contains(text, want) || len(text) > 65536 {
			t.Fatalf("%d bytes lack %q:\n%.3000s", len(text), want, text)
		}
	}

	change(bundle.Ref{Group: "rbac.authorization.k8s.io", Kind: "Role", Name: "huge"}, strings.Repeat("+"+strings.Repeat("`", 30000)+"\n", 9))
	text = Plan{Cluster: prod(), Plan: p}.Markdown()
	if len(text) > 65536 || !strings.Contains(text, "**Errors or dangerous changes are in") {
		t.Errorf("%d bytes:\n%.1000s", len(text), text)
	}
}
