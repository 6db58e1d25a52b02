package planner

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/work"
	"dunnage.dev/dunnage/plan"
)

// CheckReviewed refuses a plan that does what the reviewed one did not show.
func CheckReviewed(s *work.State, now *plan.Plan) {
	was := s.Reviewed
	var details []string
	switch {
	case was.Release != now.Release:
		details = []string{fmt.Sprintf("it is for the release %s", was.Release)}
	case was.From != now.From || was.Operation != now.Operation:
		details = []string{fmt.Sprintf("the release was at revision %d, and is at %d now", was.From, now.From)}
	default:
		details = slices.Concat(unshownSteps(was, now), unshownLosses(was, now))
	}
	if len(details) > 0 {
		s.Report(plan.Finding{Severity: plan.Error, Code: code.StalePlan, Summary: "the saved plan is not what this run would do",
			Details: bounded(details), Hint: "Make a new plan, and review that"})
	}
}

func unshownSteps(was, now *plan.Plan) (details []string) {
	// A backup changes nothing, and only a dry run may tell whether it is needed.
	changes := func(step plan.Step) bool { return step.Action.Writes() && step.Action != plan.Backup }
	shown := map[string]plan.Step{}
	for _, step := range was.Steps {
		if changes(step) {
			shown[step.ID] = step
		}
	}
	// Without a dry run, a plan cannot show the defaults that the server adds.
	exact := !slices.ContainsFunc(was.Findings, func(f plan.Finding) bool { return f.Code == code.NotValidated })
	for _, step := range now.Steps {
		old, ok := shown[step.ID]
		switch delete(shown, step.ID); {
		case !changes(step):
		case !ok || old.Action != step.Action:
			details = append(details, fmt.Sprintf("not shown: %s %s", step.Action, subjectOf(step)))
		case meta.IsCRD(step.Ref) && !slices.Equal(old.Notes, step.Notes),
			(step.Action == plan.Delete || step.Action == plan.Orphan) && old.Count != step.Count:
			details = append(details, "has changed: "+subjectOf(step))
		default:
			for _, change := range step.Changes {
				if (exact || change.Before != "") && !slices.ContainsFunc(old.Changes, func(c plan.Change) bool { return shows(c, change, exact) }) {
					details = append(details, fmt.Sprintf("not shown: %s of %s", change.Field, subjectOf(step)))
				}
			}
		}
	}
	for _, step := range was.Steps {
		// The dry run may show that an update changes nothing.
		if _, gone := shown[step.ID]; gone && step.Action != plan.Update {
			details = append(details, fmt.Sprintf("no longer needed: %s %s", step.Action, subjectOf(step)))
		}
	}
	return details
}

// shows leaves out the new value, which the bundle's digest pins.
func shows(old, change plan.Change, exact bool) bool {
	if old.Field == change.Field {
		// A long value is cut where it parts from the new one, and that may be drawn at random.
		return old.Before == change.Before || strings.HasPrefix(old.Before, "...") || strings.HasPrefix(change.Before, "...")
	}
	return !exact && (strings.HasPrefix(change.Field, old.Field) || strings.HasPrefix(old.Field, change.Field))
}

func subjectOf(step plan.Step) string {
	if step.Ref == (bundle.Ref{}) {
		return step.Title
	}
	return step.Ref.String()
}

func unshownLosses(was, now *plan.Plan) (details []string) {
	for _, f := range now.Findings {
		if isLoss(f) && !showsLoss(was, f) {
			details = append(details, fmt.Sprintf("not shown: %s: %s", f.Ref, f.Summary))
		}
	}
	return details
}

func isLoss(f plan.Finding) bool {
	return f.Severity == plan.Accepted || f.Code == code.StatusFieldLost
}

// reviewed reports whether the reviewed plan has a loss that a scan finds, before the run or during it.
func reviewed(s *work.State, f plan.Finding) bool { return showsLoss(s.Reviewed, f) }

// showsLoss reports whether a plan has the same loss, for these objects or more. A
// finding names only the first few, so its count has to speak for the rest.
func showsLoss(p *plan.Plan, f plan.Finding) bool {
	loss, hurt := lossOf(f)
	return slices.ContainsFunc(p.Findings, func(old plan.Finding) bool {
		oldLoss, oldHurt := lossOf(old)
		return isLoss(old) && old.Code == f.Code && old.Ref == f.Ref && oldLoss == loss && oldHurt >= hurt &&
			!slices.ContainsFunc(f.Affected, func(ref bundle.Ref) bool { return !slices.Contains(old.Affected, ref) })
	})
}

// counted matches how many objects are hurt, and how many there are in all, which may change without harm.
var counted = regexp.MustCompile(`(\d+)(?: of \d+)? (?:object|instance)s?\b`)

// lossOf parts a finding's summary into what is lost and by how many objects.
func lossOf(f plan.Finding) (loss string, hurt int) {
	if match := counted.FindStringSubmatch(f.Summary); match != nil {
		hurt, _ = strconv.Atoi(match[1])
	}
	return counted.ReplaceAllString(f.Summary, ""), hurt
}
