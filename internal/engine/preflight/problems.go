package preflight

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

var (
	schemaLine   = regexp.MustCompile(`(?m)(?:^|[ :])\.([A-Za-z][^\n]*?): (.*)$`)
	unknownField = regexp.MustCompile(`unknown field "([^"]+)"`)
	keyedItem    = regexp.MustCompile(`\[name="([^"]*)"\]`)
	// The server prints a rejected value whole, as Go syntax or JSON.
	quotedValue = regexp.MustCompile(`(?s)^Invalid value: \S*[{\[].*[}\]]: `)
	goValue     = regexp.MustCompile(`&value\.valueUnstructured\{Value:(.*)\}`)
)

// problemsOf returns what the server has against an object's own fields, as
// opposed to what a policy or a webhook has.
func problemsOf(err error) []problem {
	var status *apierrors.StatusError
	switch {
	case !errors.As(err, &status) || kube.Denied(err):
		return nil
	case kube.BreaksSchema(err):
		return schemaProblems(err.Error())
	}
	var problems []problem
	for _, match := range unknownField.FindAllStringSubmatch(err.Error(), -1) {
		problems = append(problems, problem{Field: match[1], Message: "unknown field", Unknown: true})
	}
	if details := status.ErrStatus.Details; apierrors.IsInvalid(err) && details != nil {
		for _, cause := range details.Causes {
			if cause.Field != "" {
				problems = append(problems, problem{Field: cause.Field, Message: quotedValue.ReplaceAllString(cause.Message, ""), Missing: cause.Type == metav1.CauseTypeFieldValueRequired})
			}
		}
	}
	return problems
}

// schemaProblems parses the errors of structured-merge-diff, which the server passes on as text.
func schemaProblems(message string) (problems []problem) {
	for _, match := range schemaLine.FindAllStringSubmatch(message, -1) {
		p := problem{Field: keyedItem.ReplaceAllString(match[1], "[$1]"), Message: goValue.ReplaceAllString(match[2], "$1")}
		if p.Message == "field not declared in schema" {
			p.Message, p.Unknown = "unknown field", true
		}
		problems = append(problems, p)
	}
	return problems
}

// invalid gives a finding for each problem, at the line of its field.
func (k *validator) invalid(f form, problems []problem) (v model.Verdict) {
	i := slices.IndexFunc(f.webhooks, func(w *topology.Webhook) bool { return w.Mutating })
	for _, p := range problems[:min(len(problems), maxProblems)] {
		if p.Missing && i >= 0 {
			k.note(k.unchecked, "they lack a required field, which webhook "+f.webhooks[i].Name+" may supply", f.Item, f.hide(p.String()))
			continue
		}
		finding := f.Finding(plan.Error, code.InvalidObject, f.shorten(p.String()), "Correct the object")
		if finding.Origin = f.want.OriginOf(p.Field); p.Unknown {
			finding.Hint = "Correct the field's name or its indentation, or remove it"
		}
		v.Findings = append(v.Findings, finding)
	}
	return v
}

func (f form) refused(c plan.Code, summary, hint string) model.Verdict {
	finding := f.Finding(plan.Error, c, summary, hint)
	finding.Origin = f.want.Origin
	return model.Verdict{Findings: plan.Findings{finding}}
}

func (f form) lines(problems []problem) []string {
	lines := make([]string, min(len(problems), maxProblems))
	for i := range lines {
		lines[i] = f.shorten(problems[i].String())
	}
	return lines
}

func (f form) scrub(err error) string { return f.shorten(err.Error()) }

func (f form) shorten(message string) string {
	message = strings.Join(strings.Fields(f.hide(message)), " ")
	if len(message) > maxMessage {
		return fmt.Sprintf("%.*s...", maxMessage, message)
	}
	return message
}
