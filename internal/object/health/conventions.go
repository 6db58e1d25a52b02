package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/plan"
)

const (
	// maxDepth is how far below the status conditions and phases are looked for.
	maxDepth = 3
	// maxPhase is the length beyond which a field is a text, and no phase.
	maxPhase = 120
)

// sign is one thing that a status says about its object.
type sign struct {
	tone    tone
	message string
}

// byConventions judges a custom resource by the ways in which controllers commonly report. It knows no API group.
func byConventions(object *unstructured.Unstructured, status report) Verdict {
	if status.isBehind() {
		return Verdict{Health: plan.Progressing, Message: unseen}
	}
	phases := phaseSigns(status, isPhase, toneOf)
	if isTask(object.GetKind()) {
		phases = phaseSigns(status, isPhase, toneOfTask)
	}
	phase := weightiest(phases)
	assured := assuranceOf(status.current(), phase.tone)

	signs := slices.Concat(conditionSigns(status, assured), phases, flagSigns(status), replicaSigns(object, status), countSigns(status))
	details := detailSigns(status, maxDepth)
	if assured == unassured {
		signs = append(signs, errorSigns(status)...)
	}
	if assured == assuredReady {
		details = slices.DeleteFunc(details, func(s sign) bool { return s.tone != bad })
	}
	signs = append(signs, details...)
	sumsUp := weightiest(signs).tone != neutral || len(phases) > 0
	signs = append(signs, nestedSigns(status, assured, !sumsUp, maxDepth)...)

	decisive := weightiest(signs)
	hasStrangePhase := len(phases) > 0 && phase.tone == neutral
	switch {
	case decisive.tone == bad, decisive.tone == doubtful:
		return Verdict{Health: plan.Failing, Message: decisive.message}
	case decisive.tone == busy:
		return Verdict{Health: plan.Progressing, Message: decisive.message}
	case decisive.tone == idle:
		return Verdict{Health: plan.Unknown, Message: decisive.message}
	case hasStrangePhase && assured == unassured:
		return Verdict{Health: plan.Unknown, Message: phases[0].message}
	case decisive.tone == good:
		return Verdict{Health: plan.Ready}
	}
	return Verdict{Health: plan.Unknown, Message: "its status does not say whether it is healthy"}
}

// weightiest returns the first of the signs that count most. Work under way or a pause explains a doubt, and so outweighs it.
func weightiest(signs []sign) sign {
	for _, wanted := range []tone{bad, busy, idle, doubtful, good} {
		if i := slices.IndexFunc(signs, func(s sign) bool { return s.tone == wanted }); i >= 0 {
			return signs[i]
		}
	}
	return sign{}
}

// conditionSigns puts the sign of Ready first, since its message usually sums up the others.
func conditionSigns(r report, assured assurance) (signs []sign) {
	for _, c := range r.current() {
		place := len(signs)
		if c.kind == "Ready" {
			place = 0
		}
		signs = slices.Insert(signs, place, sign{toneOfCondition(c, assured), c.describe()})
	}
	return signs
}

// isPhase reports whether a field of this name sums up its object.
func isPhase(key string) bool {
	return isOneOf(strings.ToLower(key), "phase", "state", "status", "health", "currentstate", "currentstatus", "currentphase",
		"overallstatus", "printablestatus", "healthstatus", "lifecyclestate", "compliant")
}

// isDetail reports whether a field such as updateStatus is the phase of one aspect of its object.
func isDetail(key string) bool {
	isNamedSo := isOneOf(lastWordOf(key), "phase", "state", "status", "health", "result")
	return isNamedSo && !isPhase(key) && !mentions(key, "previous", "prev", "desired", "target")
}

// phaseSigns reads the fields that the first function selects, with the second.
func phaseSigns(r report, selects func(key string) bool, read func(phase string) tone) (signs []sign) {
	cause := cmp.Or(textOf(r.fields["message"]), textOf(r.fields["reason"]), textOf(r.fields["description"]))
	for _, key := range slices.Sorted(maps.Keys(r.fields)) {
		value, _ := r.fields[key].(string)
		if value != "" && len(value) <= maxPhase && selects(key) {
			signs = append(signs, sign{read(value), withCause(fmt.Sprintf("%s.%s is %s", r.path, key, value), cause)})
		}
	}
	return signs
}

// toneOfAspect reads the phase of a part. One that is turned off says nothing about the whole.
func toneOfAspect(phase string) tone {
	if toneOf(phase) == idle && !mentions(phase, "suspended", "paused") {
		return neutral
	}
	return toneOf(phase)
}

// toneOfTask reads the phase of a task, which is not done while it is running.
func toneOfTask(phase string) tone {
	if toneOf(phase) == good && mentions(phase, "running") {
		return busy
	}
	return toneOf(phase)
}

// detailSigns reads the phases of single aspects: fields such as updateStatus, and those within objects such as jobStatus.
func detailSigns(r report, depth int) []sign {
	signs := phaseSigns(r, isDetail, toneOfAspect)
	if depth == 0 {
		return signs
	}
	for _, part := range r.parts() {
		isWithinDetail := depth < maxDepth
		if !isWithinDetail && !isDetail(part.key) && !isPhase(part.key) {
			continue
		}
		signs = append(signs, phaseSigns(part, isPhase, toneOfAspect)...)
		signs = append(signs, detailSigns(part, depth-1)...)
	}
	return signs
}

// isTask reports whether a kind's name says that its objects run to an end.
func isTask(kind string) bool {
	return isOneOf(lastWordOf(kind), "run", "job", "workflow", "backup", "restore", "snapshot", "build", "experiment", "migration")
}

// nestedSigns reads the conditions of a status's parts, such as a route's parents and a Gateway's listeners.
// The parts' phases count only if nothing above them has summed them up.
func nestedSigns(r report, assured assurance, withPhases bool, depth int) (signs []sign) {
	if depth == 0 {
		return nil
	}
	parts := r.parts()
	for _, part := range parts {
		own := conditionSigns(part, max(assured, assuranceOf(part.current(), neutral)))
		if len(part.conditions) > 0 && part.isBehind() && !isLeftOver(part, parts) {
			own = []sign{{busy, unseen}}
		}
		for i := range own {
			own[i].message = "in " + part.path + ", " + own[i].message
		}
		if withPhases {
			own = slices.Concat(own, phaseSigns(part, isPhase, toneOfAspect), countSigns(part))
		}
		signs = append(signs, own...)
		signs = append(signs, nestedSigns(part, assured, withPhases && weightiest(own).tone == neutral, depth-1)...)
	}
	return signs
}

// isLeftOver reports whether the controller that wrote a stale part has since written another.
// A route may keep the report of a parent that it no longer names, which then stays behind for good.
func isLeftOver(stale report, parts []report) bool {
	return slices.ContainsFunc(parts, func(part report) bool {
		sameWriter := textOf(part.fields["controllerName"]) == textOf(stale.fields["controllerName"])
		return sameWriter && len(part.conditions) > 0 && !part.isBehind()
	})
}
