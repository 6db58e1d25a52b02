package preflight

import (
	"fmt"
	"slices"
	"strings"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

type problem = crdschema.Problem

const (
	maxProblems = 10
	maxMessage  = 600
)

// problemsOf returns the API server's objections to an object's own fields, as opposed to those of a policy or a webhook.
func problemsOf(err error) []problem { return asProblems(kube.FieldProblems(err)) }

func asProblems(fromServer []kube.FieldProblem) (problems []problem) {
	for _, p := range fromServer {
		problems = append(problems, problem(p))
	}
	return problems
}

// invalid gives a finding for each problem, at the line of its field.
func (v *validator) invalid(w write, problems []problem) (verdict model.Verdict) {
	mutating := slices.IndexFunc(w.webhooks, func(webhook *topology.Webhook) bool { return webhook.Mutating })
	for _, p := range problems[:min(len(problems), maxProblems)] {
		if p.Missing && mutating >= 0 {
			reason := "they lack a required field, which webhook " + w.webhooks[mutating].Name + " may supply"
			v.note(v.unchecked, reason, w.Item, w.hide(p.String()))
			continue
		}
		finding := w.Finding(plan.Error, code.InvalidObject, w.shorten(p.String()), "Correct the object")
		finding.Origin = w.desired.OriginOf(p.Field)
		switch {
		case w.stage != "":
			finding.Hint = "Correct the CRD. If it is right, reach it in smaller changes"
		case p.Unknown:
			finding.Hint = "Correct the field's name or its indentation, or remove it"
		}
		verdict.Findings = append(verdict.Findings, finding)
	}
	return verdict
}

func (w write) refused(c plan.Code, summary, hint string) model.Verdict {
	finding := w.Finding(plan.Error, c, summary, hint)
	finding.Origin = w.desired.Origin
	return model.Verdict{Findings: plan.Findings{finding}}
}

func (w write) lines(problems []problem) []string {
	lines := make([]string, min(len(problems), maxProblems))
	for i := range lines {
		lines[i] = w.shorten(problems[i].String())
	}
	return lines
}

// describe returns the text of an error as a finding may show it.
func (w write) describe(err error) string { return w.shorten(err.Error()) }

// shorten redacts a message, and then cuts it to one line of bounded length.
func (w write) shorten(message string) string {
	message = strings.Join(strings.Fields(w.hide(message)), " ")
	if w.stage != "" {
		message = fmt.Sprintf("in the step %s: %s", w.stage, message)
	}
	if len(message) > maxMessage {
		return fmt.Sprintf("%.*s...", maxMessage, message)
	}
	return message
}
