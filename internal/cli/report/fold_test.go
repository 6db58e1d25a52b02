package report

import (
	"fmt"
	"strings"
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

// longPlan has a thousand objects, among them one change that is unlike the rest.
func longPlan() *plan.Plan {
	p := &plan.Plan{Release: shop(), Operation: plan.OpUpgrade, From: 1, To: 2,
		Steps: []plan.Step{{ID: "crd", Action: plan.Create, Ref: crd()}}}
	for i := range 999 {
		name := fmt.Sprint("n", i)
		s := plan.Step{ID: name, Action: plan.Update, Ref: bundle.Ref{Kind: "ConfigMap", Namespace: "shop", Name: name},
			Changes: []plan.Change{{Field: "metadata.labels.version", Before: "1", After: "2"}}}
		switch {
		case i == 501:
			s.Changes = append(s.Changes, plan.Change{Field: "data.mode", Before: "slow", After: "fast"})
		case i%50 == 0:
			s.Action, s.Changes = plan.Delete, nil
		case i%2 == 0:
			s.Action, s.Ref, s.Changes = plan.Create, widget(name, "front"), nil
			s.After = []plan.Edge{{Step: "crd", Reason: "its CRD"}}
			p.Findings = append(p.Findings, plan.Finding{Severity: plan.Error, Code: "forbidden", Ref: s.Ref,
				Origin: bundle.Origin{File: "all.yaml", Line: i}, Summary: "you may not create widgets", Hint: "Ask for the right"})
		}
		p.Steps = append(p.Steps, s)
	}
	return p
}

func TestALongPlanIsShortAndHidesNoRemovalOrChange(t *testing.T) {
	p := longPlan()
	text := Text(Plan{Cluster: prod(), Plan: p}, Style{})
	if n := strings.Count(text, "\n"); n > 50 {
		t.Errorf("%d lines", n)
	}
	words := " " + strings.NewReplacer(",", " ", "\n", " ").Replace(text)
	for _, s := range p.Steps {
		if s.Action == plan.Delete && !strings.Contains(words, " shop/"+s.Ref.Name+" ") {
			t.Errorf("the removal of %s is not shown", s.Ref)
		}
		for _, c := range s.Changes {
			if !strings.Contains(text, c.Field) {
				t.Errorf("the change to %s of %s is not shown", c.Field, s.Ref)
			}
		}
	}
}

func TestALongStatusListsOnlyWhatNeedsAttention(t *testing.T) {
	status := &plan.Status{Health: plan.Missing}
	for i := range 1000 {
		status.Objects = append(status.Objects, plan.ObjectStatus{Ref: widget("shop", fmt.Sprint("n", i)), Health: plan.Ready})
	}
	status.Objects[7].Health, status.Objects[9].Edited = plan.Missing, true
	text := Text(Status{prod(), status}, Style{})
	if strings.Count(text, "Widget ") != 2 || !strings.Contains(text, "shop/n7") || !strings.Contains(text, "shop/n9") || !strings.Contains(text, "999 of 1000") {
		t.Error(text)
	}
}
