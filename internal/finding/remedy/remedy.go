// Package remedy builds the next steps that a finding offers, and words them for a front end.
package remedy

import (
	"path"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

// The settings that a remedy can name.
const (
	Allow          = "allow"
	Adopt          = "adopt"
	Instances      = "instances"
	KeepVolumes    = "keep-volumes"
	KubeVersion    = "kube-version"
	NoHooks        = "no-hooks"
	PlainHTTP      = "plain-http"
	Prune          = "prune"
	Regenerate     = "regenerate"
	ResetValues    = "reset-values"
	ReuseValues    = "reuse-values"
	SetLiteral     = "set-literal"
	WatchNamespace = "watch-namespace"
)

// Do returns a remedy that takes no setting.
func Do(action string) plan.Remedy { return plan.Remedy{Action: action} }

// Set returns a remedy that a setting carries out. The value is empty for a switch.
func Set(action, setting, value string) plan.Remedy {
	return plan.Remedy{Action: action, Setting: setting, Value: value}
}

// Permit returns the remedy that accepts a finding on an object.
func Permit(action string, code plan.Code, ref bundle.Ref) plan.Remedy {
	return PermitNamed(action, code, path.Join(ref.Kind, ref.Namespace, ref.Name))
}

// PermitNamed is Permit for an object whose name is enough, such as a CRD.
func PermitNamed(action string, code plan.Code, name string) plan.Remedy {
	return plan.Remedy{Action: action, Setting: Allow, Permit: plan.Permit{Code: code, Object: name}}
}

// Offer returns a finding with these remedies, and the hint that words them for the command line.
func Offer(f plan.Finding, remedies ...plan.Remedy) plan.Finding {
	f.Remedies, f.Hint = remedies, Words(remedies, flag)
	return f
}

// Advise returns a finding with a hint that takes no setting, in place of what it offered.
func Advise(f plan.Finding, hint string) plan.Finding {
	f.Remedies, f.Hint = nil, hint
	return f
}

// Accepted returns a finding as it is shown once the user has accepted it.
func Accepted(f plan.Finding) plan.Finding {
	f.Severity = plan.Accepted
	return Advise(f, "")
}

// Words joins remedies into a hint. spell gives a remedy's setting in a front end's words.
func Words(remedies []plan.Remedy, spell func(plan.Remedy) string) string {
	var sentences []string
	for _, r := range remedies {
		switch {
		case r.Setting == "":
			sentences = append(sentences, r.Action)
		case r.Action == "" && len(sentences) > 0:
			sentences[len(sentences)-1] += " " + spell(r)
		default:
			sentences = append(sentences, r.Action+": "+spell(r))
		}
	}
	return strings.Join(sentences, ". ")
}

func flag(r plan.Remedy) string {
	if r.Setting == Allow {
		return "--allow " + string(r.Permit.Code) + "=" + r.Permit.Object
	}
	return strings.TrimSpace("--" + r.Setting + " " + r.Value)
}
