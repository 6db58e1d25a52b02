package planner

import (
	"fmt"
	"slices"

	"dunnage.dev/dunnage/internal/engine/approval"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/plan"
)

// CheckReviewed refuses a plan that does what the saved plan, if the run has one, did not show.
func CheckReviewed(d *model.Decisions, now *plan.Plan) plan.Findings {
	saved := d.Reviewed
	if saved == nil {
		return nil
	}
	var details []string
	switch {
	case saved.Release != now.Release:
		details = []string{fmt.Sprintf("it is for the release %s", saved.Release)}
	case saved.From != now.From:
		details = []string{fmt.Sprintf("the release was at revision %d, and is at %d now", saved.From, now.From)}
	default:
		details = approval.Beyond(shownAlike(d, saved), now)
	}
	if len(details) == 0 {
		return nil
	}
	return plan.Findings{{Severity: plan.Error, Code: code.StalePlan, Summary: "the saved plan is not what this run would do",
		Details: tally.Lines(details), Hint: "Make a new plan, and review that"}}
}

// shownAlike returns the saved plan with its changes rendered as this run renders them, where they still replace the same value.
// Two runs may show one value differently: one of them may show secrets, or be made by an earlier version of Dunnage.
func shownAlike(d *model.Decisions, reviewed *plan.Plan) *plan.Plan {
	alike := *reviewed
	alike.Steps = slices.Clone(reviewed.Steps)
	isFormat1, exact := reviewed.Summary == nil, approval.IsExact(reviewed)
	for i, step := range alike.Steps {
		item := d.ByRef[step.Ref]
		if item == nil || len(step.Changes) == 0 {
			continue
		}
		byField := map[string][]plan.Change{}
		for _, shown := range step.Changes {
			byField[shown.Field] = append(byField[shown.Field], shown)
		}
		same := slices.DeleteFunc(slices.Clone(item.Changes), func(c fields.Change) bool {
			return !slices.ContainsFunc(slices.Concat(byField[c.Field], byField[c.ShownField(d.Secrets)]), c.Replaces)
		})
		if isFormat1 {
			same = append(same, fields.ShownInFormat1(item.Changes, step.Changes, exact)...)
		}
		alike.Steps[i].Changes = slices.Concat(step.Changes, fields.Show(same, d.Redactor()))
	}
	return &alike
}
