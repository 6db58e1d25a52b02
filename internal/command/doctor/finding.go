package doctor

import (
	"path"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Finding is one trouble. Its Summary is the cause, and its Hint is advice for which there is no command.
type Finding struct {
	plan.Finding
	// Repairs are the ways to repair it, the best first. Any one of them is enough.
	Repairs []Repair `json:"repairs,omitempty"`

	// evidence is whatever else the check has learnt that its fixer needs.
	evidence any
}

// Repair is a command that repairs a finding.
type Repair struct {
	// Action says what the command does, such as "Start the controller again".
	Action string `json:"action"`
	// Command is the program, which is dunnage or kubectl, and its arguments. They are not quoted, and name no cluster.
	Command []string `json:"command"`
}

// Count returns the number of findings that have a severity.
func (r Report) Count(severity plan.Severity) int {
	others := func(f Finding) bool { return f.Severity != severity }
	return len(slices.DeleteFunc(slices.Clone(r.Findings), others))
}

// withFix returns a finding whose best repair is `dunnage doctor --fix`. Its code needs an entry in fixers.
func withFix(f plan.Finding, action string) Finding {
	return Finding{Finding: f, Repairs: []Repair{fixCommand(action, f.Code, f.Ref)}}
}

// fixCommand returns the command that repairs the finding with this code on this object.
func fixCommand(action string, c plan.Code, ref bundle.Ref) Repair {
	return Repair{Action: action, Command: []string{"dunnage", "doctor", "--fix", string(c) + "=" + objectName(ref)}}
}

// objectName spells an object for --fix. A custom resource's kind has its group, because two groups may have the same kind.
func objectName(ref bundle.Ref) string {
	switch {
	case meta.IsCRD(ref):
		return ref.Name
	case meta.IsCustomResource(ref):
		return path.Join(ref.GroupKind().String(), ref.Namespace, ref.Name)
	}
	return path.Join(ref.Kind, ref.Namespace, ref.Name)
}

// unchecked returns the finding for a check that could not be made. what ends the sentence "could not check ...".
func unchecked(ref bundle.Ref, what string, err error) Finding {
	f := plan.Finding{
		Severity: plan.Unchecked, Code: code.Unreadable, Ref: ref, Summary: "could not check " + what, Details: []string{err.Error()},
	}
	if kube.ForbiddenByRBAC(err) {
		f.Code, f.Hint = code.Forbidden, forbiddenHint
	}
	return Finding{Finding: f}
}

const forbiddenHint = "Use an account that may get and list them"
