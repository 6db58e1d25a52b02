package health

import (
	"slices"
	"strings"
)

// assurance is how firmly a status says that all is well. The firmer, the less its lesser details count.
type assurance int

const (
	unassured assurance = iota
	// assuredInPart comes from a good phase, or a condition such as Available.
	assuredInPart
	// assuredReady comes from the conditions in which a controller sums up the others: Ready, or Available with Degraded.
	assuredReady
)

func assuranceOf(conditions []reported, phase tone) assurance {
	hasTrue := func(kinds ...string) bool {
		return slices.ContainsFunc(conditions, func(c reported) bool { return c.isTrue() && isOneOf(c.kind, kinds...) })
	}
	isNotDegraded := slices.ContainsFunc(conditions, func(c reported) bool { return c.kind == "Degraded" && c.isFalse() })
	switch {
	case hasTrue("Ready"), hasTrue("Available") && isNotDegraded:
		return assuredReady
	case phase == good, hasTrue("Available", "Healthy", "Succeeded", "Complete", "Completed", "Programmed", "Compliant"):
		return assuredInPart
	}
	return unassured
}

// isVital reports whether an object cannot be healthy while a condition of this type is false, whatever else it reports.
// A Crossplane resource stays Ready while it is not Synced.
func isVital(kind string) bool {
	name := kind[strings.LastIndexAny(kind, "./")+1:]
	return isOneOf(name, "Ready", "Available", "Healthy", "Synced", "ResourceSynced", "Reconciled", "ReconcileSuccess", "Succeeded",
		"Accepted", "Admitted", "Programmed", "ResolvedRefs", "Valid", "Compliant")
}

// isMilestone reports whether a true condition of this type is only a step on the way.
func isMilestone(kind string) bool {
	return isOneOf(lastWordOf(kind), "created", "initialized", "scheduled", "approved", "refs")
}

// namesTrouble reports whether a condition of this type is bad when true, as Degraded and NotReady are.
func namesTrouble(kind string) bool {
	switch toneOf(kind) {
	case bad, doubtful:
		return true
	case busy:
		return mentions(kind, "not", "no", "unready")
	default:
		return false
	}
}

// toneOfCondition says what one condition means for its object.
func toneOfCondition(c reported, assured assurance) tone {
	kind := toneOf(c.kind)
	switch {
	case mentions(c.kind, "warning", "warnings", "deprecated"), kind == idle:
		return neutral
	case c.status == "":
		return kind // The type is used as a phase.
	case namesTrouble(c.kind):
		return toneOfTrouble(c, assured)
	case kind == busy:
		return toneOfActivity(c, assured)
	case c.isTrue():
		return toneOfAchievement(c)
	}
	shortfall := toneOfShortfall(c)
	switch {
	case isVital(c.kind):
		return shortfall
	case assured == assuredReady, shortfall == idle:
		return neutral // A false condition is often only a feature that is not in use.
	case shortfall == bad && kind == good, shortfall == bad && assured == unassured:
		return bad
	case kind == neutral:
		return neutral
	case assured == unassured:
		return shortfall
	case toneOf(c.reason) == busy, isOneOf(lastWordOf(c.kind), "ready", "healthy", "available", "complete", "completed"):
		return busy // The phase is good, and a part has yet to follow.
	}
	return neutral
}

// toneOfTrouble reads a condition such as Degraded.
func toneOfTrouble(c reported, assured assurance) tone {
	isSevere := toneOf(c.kind) == bad
	switch {
	case !c.isTrue():
		return neutral
	case toneOf(c.reason) == busy:
		return busy // NotReady, with the reason Creating.
	case isSevere, toneOf(c.reason) == bad:
		return bad
	case assured == assuredInPart:
		return neutral
	}
	return doubtful
}

// toneOfActivity reads a condition such as Reconciling. As on a Deployment, Progressing may stay true once the work is
// done, and turns false when the work is given up. The reason tells.
func toneOfActivity(c reported, assured assurance) tone {
	reason := toneOf(c.reason)
	switch {
	case reason == bad && assured != assuredReady:
		return bad
	case c.isFalse():
		return neutral
	case mentions(c.reason, "retry", "retrying"):
		return doubtful // Another try is not the kind of work that explains a failure away.
	case !c.isTrue() && c.kind != "Progressing":
		return neutral
	case reason == good && !isOneOf(lastWordOf(c.reason), "updated", "created"):
		return neutral
	}
	return busy
}

// toneOfAchievement reads a true condition such as Available.
func toneOfAchievement(c reported) tone {
	kind, reason := toneOf(c.kind), toneOf(c.reason)
	onlySaysEnded := isOneOf(c.kind, "Complete", "Completed", "Finished")
	switch {
	case onlySaysEnded && reason == bad:
		return bad
	case isMilestone(c.kind), c.kind == "Running" && !mentions(c.reason, "successful", "succeeded"):
		return neutral
	case kind == good, reason == good:
		return good
	}
	return neutral
}

// toneOfShortfall tells whether a condition that should be true, and is not, is on its way or in trouble.
func toneOfShortfall(c reported) tone {
	reason := toneOf(c.reason)
	if c.reason == "Not"+c.kind {
		reason = neutral // It only repeats the condition.
	}
	switch {
	case c.severity == "Error", reason == bad, toneOf(c.status) == bad:
		return bad
	case reason == idle:
		return idle
	case c.severity == "Info", !c.isFalse(), mentions(c.reason, "waiting", "pending", "progress", "progressing"):
		return busy
	case toneOf(c.message) == bad:
		return bad // A reason such as Migrating may name the step that failed.
	case reason == doubtful:
		return doubtful
	case reason == busy, mentions(c.reason, "running"):
		return busy
	case c.reason == "" && c.kind == "Ready", mentions(c.message, "waiting", "progress", "pending", "yet"):
		return busy
	}
	return doubtful
}
