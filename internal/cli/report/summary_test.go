package report

import (
	"fmt"
	"strings"
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

func TestASummaryFitsAScreenAndLosesNothing(t *testing.T) {
	summary := &plan.Effects{}
	p := &plan.Plan{Release: shop(), Operation: plan.OpUpgrade, From: 1, To: 2, Summary: summary}
	for i := range 200 {
		ref := bundle.Ref{Kind: fmt.Sprint("Kind", i), Name: fmt.Sprint("n", i)}
		p.Steps = append(p.Steps, plan.Step{ID: ref.Name, Action: plan.Delete, Ref: ref})
		summary.Deletions = append(summary.Deletions, plan.Deletion{Action: plan.Delete, Ref: ref})
		summary.Rewrites = append(summary.Rewrites, plan.Rewrite{Action: plan.Update, Ref: ref, Fields: []string{"data.a"}})
		summary.Workloads = append(summary.Workloads, plan.Rollout{Ref: ref, Effect: plan.PodsRestart, Images: []plan.Image{{After: "image-" + ref.Name}}})
		summary.Permissions = append(summary.Permissions, plan.Grant{Roles: []bundle.Ref{ref},
			Rules: []plan.Rule{{Verbs: []string{"get"}, Resources: []string{"things-" + ref.Name}}}})
		summary.CRDs = append(summary.CRDs, plan.SchemaChange{CRD: ref.Name, Text: "tighter"})
	}
	summary.Deletions[199].Takes = []plan.KindCount{{Kind: "PersistentVolumeClaim", Count: 3}}
	summary.Permissions[199].Rules = append(summary.Permissions[199].Rules,
		plan.Rule{Verbs: []string{"bind"}, Resources: []string{"roles"}, Risk: plan.RiskEscalation})
	summary.CRDs[199] = plan.SchemaChange{CRD: "last", Field: "spec.size", Removed: true, Text: "- spec.size (v1)"}

	text := Text(Plan{Cluster: prod(), Plan: p}, Style{})
	screen := strings.Join(strings.Split(text, "\n")[:60], "\n")
	for _, want := range []string{"also deletes 3 PersistentVolumeClaim", "bind on roles [escalation]", "last: - spec.size (v1)", "more, below"} {
		if !strings.Contains(screen, want) {
			t.Errorf("the first screen lacks %q:\n%s", want, screen)
		}
	}
	if strings.Count(text, "image-n") != 200 || strings.Count(text, "things-n") != 200 {
		t.Errorf("an image or a rule is missing, or there twice:\n%s", text)
	}
}

func TestAHiddenImageIsNotSaidToStay(t *testing.T) {
	got := imageLines(plan.Rollout{Effect: plan.PodsRestart, Images: []plan.Image{{Before: "shop:(hidden)", After: "shop:(hidden)"}}})
	if fmt.Sprint(got) != "[shop:(hidden)]" {
		t.Error(got)
	}
}

func TestUnfoldShowsWhatIsFolded(t *testing.T) {
	p := &plan.Plan{Release: shop(), Operation: plan.OpUpgrade, From: 1, To: 2, Steps: []plan.Step{{ID: "crd", Action: plan.Update, Ref: crd(),
		Notes: []string{"- spec.old (v1)", "+ spec.a (v1)", "+ spec.b (v1)", "+ spec.c (v1)", "+ spec.d (v1)"}, MinorNotes: 4}}}
	for i := range 6 {
		name := fmt.Sprint("n", i)
		p.Steps = append(p.Steps, plan.Step{ID: "hook" + name, Action: plan.RunHook, Ref: bundle.Ref{Kind: "ServiceAccount", Name: name}},
			plan.Step{ID: name, Action: plan.Update, Ref: widget("shop", name),
				Changes: []plan.Change{{Field: "metadata.labels.helm.sh/chart", Before: "shop-1", After: "shop-2"}}})
	}
	folded, unfolded := Text(Plan{Plan: p}, Style{}), Text(Plan{Plan: p, Unfold: true}, Style{})
	for _, detail := range []string{"+ spec.d (v1)", "ServiceAccount n5", "Widget shop/n5"} {
		if strings.Contains(folded, detail) || !strings.Contains(unfolded, detail) {
			t.Errorf("%q:\n%s\n%s", detail, folded, unfolded)
		}
	}
	if !strings.Contains(folded, "- spec.old (v1)") || !strings.Contains(folded, "--unfold") {
		t.Error(folded)
	}
}
