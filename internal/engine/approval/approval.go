// Package approval says whether a plan stays within one that a user has approved, at the prompt or as a saved plan.
package approval

import (
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

// Covers reports whether approving one plan, at the prompt or as a saved plan, has approved another for the same bundle.
// It compares counts, digests and names, and never the text that was shown.
func Covers(approved, now *plan.Plan) bool { return approved != nil && len(Beyond(approved, now)) == 0 }

// Beyond returns a line for each way in which a plan departs from the approved one.
func Beyond(approved, now *plan.Plan) []string {
	if approved.Operation != now.Operation {
		return []string{fmt.Sprintf("it is for the operation %s, and this run's is %s", approved.Operation, now.Operation)}
	}
	details := slices.Concat(unapprovedSteps(approved, now), unapprovedRisks(approved.Summary, now.Summary))
	for _, f := range now.Findings {
		if isLoss(f) && !ShowsLoss(approved, f) {
			details = append(details, "not shown: "+strings.TrimPrefix(strings.TrimSpace(f.Ref.String())+": "+f.Summary, ": "))
		}
	}
	return details
}

func unapprovedSteps(approved, now *plan.Plan) (details []string) {
	// A backup changes nothing, and only a dry run may tell whether it is needed.
	// The same goes for a repair, which only undoes what an approved hook has done.
	needsApproval := func(step plan.Step) bool {
		return step.Action.Writes() && step.Action != plan.Backup && step.Action != plan.Repair
	}
	unmatched := map[string]plan.Step{}
	for _, step := range approved.Steps {
		if needsApproval(step) {
			unmatched[step.ID] = step
		}
	}
	exact := IsExact(approved)
	for _, step := range now.Steps {
		shown, wasShown := unmatched[step.ID]
		delete(unmatched, step.ID)
		switch {
		case !needsApproval(step):
			// It is not compared.
		case !wasShown || shown.Action != step.Action:
			details = append(details, fmt.Sprintf("not shown: %s %s", step.Action, subjectOf(step)))
		case !sameWork(shown, step):
			details = append(details, "has changed: "+subjectOf(step))
		default:
			for _, field := range unapprovedFields(shown, step, exact) {
				details = append(details, fmt.Sprintf("not shown: %s of %s", field, subjectOf(step)))
			}
		}
	}
	for _, step := range approved.Steps {
		// The dry run may show that an update changes nothing.
		if _, dropped := unmatched[step.ID]; dropped && step.Action != plan.Update {
			details = append(details, fmt.Sprintf("no longer needed: %s %s", step.Action, subjectOf(step)))
		}
	}
	return details
}

// IsExact reports whether all of a plan's writes had a dry run. Without one, it cannot show all the defaults that the server adds.
func IsExact(p *plan.Plan) bool {
	return !slices.ContainsFunc(p.Findings, func(f plan.Finding) bool { return f.Code == code.NotValidated })
}

func sameWork(shown, step plan.Step) bool {
	deletes := step.Action == plan.Delete || step.Action == plan.Orphan
	if deletes && shown.Count != step.Count {
		return false
	}
	return shown.Digest == "" || shown.Digest == step.Digest
}

// unapprovedFields returns the fields that a step changes, and that the approved step did not show.
// It does not compare the new values: the bundle's digest pins them, or else a chart generates them at random.
func unapprovedFields(shown, step plan.Step, exact bool) (paths []string) {
	shownByField := map[string][]plan.Change{} // Two changes have the same path if they differ only in a key that is hidden.
	for _, change := range shown.Changes {
		shownByField[change.Field] = append(shownByField[change.Field], change)
	}
	for _, change := range step.Changes {
		candidates, fieldWasShown := shownByField[change.Field]
		isSame := func(candidate plan.Change) bool { return replacesTheSame(candidate, change) }
		overlaps := func(other plan.Change) bool {
			return isInside(change.Field, other.Field) || isInside(other.Field, change.Field)
		}
		switch {
		case slices.ContainsFunc(candidates, isSame):
			// The approved plan showed this very change.
		case !exact && change.Before == "":
			// It only adds a field, which may be a default that the approved plan could not know.
		case !exact && !fieldWasShown && slices.ContainsFunc(shown.Changes, overlaps):
			// The approved plan showed the change at another depth.
		default:
			paths = append(paths, change.Field)
		}
	}
	return paths
}

// isInside reports whether a field is a part of another: "data.key" is one of "data", and "data.key2" is none of "data.key".
func isInside(field, outer string) bool {
	rest, ok := strings.CutPrefix(field, outer)
	return ok && strings.IndexAny(rest, ".[ ") == 0
}

func replacesTheSame(shown, change plan.Change) bool {
	if shown.BeforeDigest != "" || change.BeforeDigest != "" {
		return shown.BeforeDigest == change.BeforeDigest
	}
	return shown.Before == change.Before
}

func subjectOf(step plan.Step) string {
	if step.Ref == (bundle.Ref{}) {
		return step.Title
	}
	return step.Ref.String()
}

func isLoss(f plan.Finding) bool {
	return f.Severity == plan.Accepted || slices.Contains([]plan.Code{code.StatusFieldLost, code.DependentsDeleted, code.AtRisk}, f.Code)
}

// ShowsLoss reports whether a plan has the same loss, for these objects or more.
func ShowsLoss(approved *plan.Plan, f plan.Finding) bool {
	return slices.ContainsFunc(approved.Findings, func(shown plan.Finding) bool {
		return isLoss(shown) && shown.Code == f.Code && shown.Ref == f.Ref && shown.Field == f.Field && includes(shown, f)
	})
}

// includes reports whether all the objects of one finding are among those of another. A finding names
// only the first few, so beyond those the digest has to show that the objects are the very same.
func includes(shown, f plan.Finding) bool {
	if shown.Digest != "" && shown.Digest == f.Digest {
		return true
	}
	namedAreShown := !slices.ContainsFunc(f.Affected, func(ref bundle.Ref) bool { return !slices.Contains(shown.Affected, ref) })
	if shown.Digest == "" {
		return namedAreShown && f.Count <= shown.Count
	}
	return namedAreShown && f.Count > 0 && f.Count == len(f.Affected)
}
