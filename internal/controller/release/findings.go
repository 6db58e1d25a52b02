package release

import (
	"fmt"
	"slices"
	"strings"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/plan"
)

const (
	maxFindings = 20
	maxDetails  = 8
	// maxText is in characters.
	maxText = 400
)

func truncate(text string) string { return fmt.Sprintf("%.*s", maxText, text) }

// findings converts the most severe findings for the status, and counts the rest.
func findings(all plan.Findings, deleting bool) (shown []v1.Finding, omitted int64) {
	rank := []plan.Severity{plan.Error, plan.Accepted, plan.Warning, plan.Unchecked}
	all = slices.Clone(all)
	slices.SortStableFunc(all, func(a, b plan.Finding) int {
		return slices.Index(rank, a.Severity) - slices.Index(rank, b.Severity)
	})
	for _, f := range all[:min(len(all), maxFindings)] {
		finding := v1.Finding{
			Severity: string(f.Severity),
			Code:     string(f.Code),
			Origin:   truncate(f.Origin.String()),
			Summary:  truncate(f.Summary),
			Hint:     truncate(Hint(f, "spec.", deleting)),
		}
		if f.Ref != (bundle.Ref{}) {
			finding.Object = truncate(f.Ref.String())
		}
		for _, line := range f.Details[:min(len(f.Details), maxDetails)] {
			finding.Details = append(finding.Details, truncate(line))
		}
		for _, ref := range f.Affected[:min(len(f.Affected), maxDetails)] {
			finding.Details = append(finding.Details, truncate(ref.String()))
		}
		shown = append(shown, finding)
	}
	return shown, int64(len(all) - len(shown))
}

// Hint describes a finding's remedies as fields of a spec, where the command line would name flags.
// prefix is the path of the object's settings, such as "spec.".
func Hint(f plan.Finding, prefix string, deleting bool) string {
	if len(f.Remedies) == 0 {
		return f.Hint
	}
	return remedy.Words(f.Remedies, func(r plan.Remedy) string {
		switch r.Setting {
		case remedy.Allow:
			return fmt.Sprintf("%sallow: [{code: %s, object: %s}]", prefix, r.Permit.Code, r.Permit.Object)
		case remedy.Instances:
			field := "instances: "
			if deleting {
				field = "deletion.instances: "
			}
			return prefix + field + strings.ToUpper(r.Value[:1]) + r.Value[1:]
		case remedy.Adopt:
			return prefix + "adopt: true"
		case remedy.KeepVolumes:
			return prefix + "keepVolumes: true"
		case remedy.NoHooks:
			return prefix + "noHooks: true"
		case remedy.PlainHTTP:
			return "plainHTTP: true"
		case remedy.Regenerate:
			return "chart.regenerate: [" + r.Value + "]"
		case remedy.ReuseValues:
			return "copy them to chart.values"
		case remedy.WatchNamespace:
			return "watchNamespaces"
		}
		return r.Setting
	})
}
