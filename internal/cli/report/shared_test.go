package report

import (
	"fmt"
	"strings"
	"testing"

	"dunnage.dev/dunnage/plan"
)

func TestALabelThatNearlyAllObjectsChangeIsShownOnce(t *testing.T) {
	label := plan.Change{Field: "metadata.labels.team", Before: "1", After: "2"}
	size := plan.Change{Field: "spec.size", Before: "1", After: "2"}
	for _, test := range []struct {
		with, without, times int
		title                string
	}{
		{10, 0, 1, "In all 10 objects whose fields change:"},
		{10, 2, 1, "In all 12 objects whose fields change, but for Widget shop/n10, Widget shop/n11:"},
		{10, 4, 10, ""},
		{5, 0, 5, ""},
	} {
		p := &plan.Plan{Release: shop(), Operation: plan.OpUpgrade, From: 1, To: 2}
		for i := range test.with + test.without {
			s := plan.Step{ID: fmt.Sprint(i), Action: plan.Update, Ref: widget("shop", fmt.Sprint("n", i)), Changes: []plan.Change{label, size}}
			if i >= test.with {
				s.Changes = s.Changes[1:]
			}
			p.Steps = append(p.Steps, s)
		}
		text := Text(Plan{Cluster: prod(), Plan: p}, Style{})
		if strings.Count(text, label.Field) != test.times || strings.Count(text, size.Field) != len(p.Steps) || !strings.Contains(text, test.title) {
			t.Errorf("%+v:\n%s", test, text)
		}
		if p.Steps[0].Changes[0] != label {
			t.Error("printing changed the plan")
		}
	}
}

func TestAHookThatIsClearedAwayIsNoDeletion(t *testing.T) {
	hook := widget("shop", "hook")
	p := &plan.Plan{Release: shop(), Operation: plan.OpUpgrade, From: 1, To: 2,
		Steps: []plan.Step{{ID: "run", Action: plan.RunHook, Ref: hook}, {ID: "clear", Action: plan.Delete, Ref: hook}}}
	if text := Text(Plan{Cluster: prod(), Plan: p}, Style{}); !strings.Contains(text, "\n> Widget shop/hook") || !strings.Contains(text, "Plan: 1 hook to run.") {
		t.Error(text)
	}
}
