package migrate

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// losses counts the objects that would lose fields. It is safe for concurrent use.
type losses struct{ content, status, unknown tally.Objects }

// noteLoss counts the answer of a Writer about one object, and returns any error that is not a refusal.
func (m *migration) noteLoss(l *losses, obj *unstructured.Unstructured, lost []string, err error) error {
	switch {
	case writer.IsLoss(err):
		l.unknown.Add(m.ref(obj), err.Error())
	case err != nil || len(lost) == 0:
		return err
	case writer.OnlyStatus(lost):
		l.status.Add(m.ref(obj), strings.Join(lost, ", "))
	default:
		l.content.Add(m.ref(obj), strings.Join(lost, ", "))
	}
	return nil
}

// refusal returns the finding for a loss. The permit that accepts the loss is offered after the words of action.
func (m *migration) refusal(summary, action string) plan.Finding {
	f := plan.Finding{Severity: plan.Error, Code: code.RewriteLoses, Ref: meta.CRDRef(m.crd.Name), Summary: summary}
	return remedy.Offer(f, remedy.PermitNamed(action, f.Code, m.crd.Name))
}

// lossFindings reports what objects would lose if they were stored in a version.
func (m *migration) lossFindings(l *losses, version string, total int) plan.Findings {
	cause, repair := "that version "+version+" lacks", "add the fields to version "+version
	if meta.ConversionWebhook(m.crd) != nil {
		cause, repair = "that do not come back from a conversion to "+version, "correct the conversion webhook"
	}
	const accept = ", or accept the loss, after a backup"
	return slices.Concat(l.content.Finding(m.refusal(
		fmt.Sprintf("%d of %d objects set fields %s, and a rewrite would drop them", l.content.Count(), total, cause), repair+accept,
	)), l.unknown.Finding(m.refusal(
		fmt.Sprintf("whether a rewrite would drop fields from %d of %d objects cannot be checked", l.unknown.Count(), total),
		"let a dry run through every stored version pass"+accept,
	)), l.status.Finding(plan.Finding{
		Severity: plan.Warning, Code: code.RewriteLoses, Ref: meta.CRDRef(m.crd.Name),
		Summary: fmt.Sprintf("a rewrite drops status fields %s from %d of %d objects", cause, l.status.Count(), total),
	}))
}

// hiddenVersions refuses to rewrite objects that may be stored in a version which cannot be read.
func (m *migration) hiddenVersions() (findings plan.Findings, _ error) {
	hidden, err := m.writer.Hidden(m.resource.Version)
	for _, version := range hidden {
		if version == m.storage && meta.ConversionWebhook(m.crd) != nil {
			continue // The version stays, and the dry run has shown what a round trip through it keeps.
		}
		findings = append(findings, m.refusal(
			"version "+version+" has fields that a rewrite drops, and it is not served, so whether any object sets them cannot be seen",
			"serve "+version+" to have them checked and backed up, or accept their loss with no backup of them"))
	}
	return findings, err
}
