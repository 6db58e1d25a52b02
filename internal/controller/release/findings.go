package release

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

const (
	maxFindings = 20
	maxDetails  = 8
	// maxText is in characters.
	maxText = 400
)

func cut(text string) string { return fmt.Sprintf("%.*s", maxText, text) }

// findings returns the worst, and counts the rest.
func findings(all plan.Findings, deleting bool) (shown []v1.Finding, omitted int64) {
	rank := []plan.Severity{plan.Error, plan.Accepted, plan.Warning, plan.Unchecked}
	all = slices.Clone(all)
	slices.SortStableFunc(all, func(a, b plan.Finding) int { return slices.Index(rank, a.Severity) - slices.Index(rank, b.Severity) })
	for _, f := range all[:min(len(all), maxFindings)] {
		finding := v1.Finding{Severity: string(f.Severity), Code: string(f.Code), Origin: cut(f.Origin.String()), Summary: cut(f.Summary), Hint: cut(InFields(f.Hint, deleting))}
		if f.Ref != (bundle.Ref{}) {
			finding.Object = cut(f.Ref.String())
		}
		for _, line := range f.Details[:min(len(f.Details), maxDetails)] {
			finding.Details = append(finding.Details, cut(line))
		}
		for _, ref := range f.Affected[:min(len(f.Affected), maxDetails)] {
			finding.Details = append(finding.Details, cut(ref.String()))
		}
		shown = append(shown, finding)
	}
	return shown, int64(len(all) - len(shown))
}

var allowFlag = regexp.MustCompile(`--allow ([a-z-]+)=([^\s,]+)`)

// InFields rewords a hint for the command line as one for a spec.
func InFields(hint string, deleting bool) string {
	instances := "spec.instances: "
	if deleting {
		instances = "spec.deletion.instances: "
	}
	return strings.NewReplacer(
		"--instances delete", instances+string(v1.DeleteInstances),
		"--instances keep", instances+string(v1.KeepInstances),
		"--instances orphan", instances+string(v1.OrphanInstances),
		"pass --adopt", "set spec.adopt", "with --adopt", "with spec.adopt",
		"--reuse-values keeps Helm's values", "give Helm's values in chart.values",
		"Pass --watch-namespace", "Set watchNamespaces", "With --verify-key", "With spec.verifyKey",
		"pass --regenerate ", "add to chart.regenerate: ",
		"--crds", "spec.deletion.crds",
	).Replace(allowFlag.ReplaceAllString(hint, "spec.allow: [{code: $1, object: $2}]"))
}
