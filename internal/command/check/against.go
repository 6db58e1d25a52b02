package check

import (
	"cmp"
	"context"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Against compares the bundle's CRDs with those of an older bundle. The samples, which may be nil, are custom resources
// that users created under the older CRDs.
func (s *Subject) Against(ctx context.Context, old *Subject, samples *Samples) (Comparison, error) {
	result := Comparison{CRDs: []CRDChange{}}
	before := map[string]*definition{}
	for _, d := range old.crds {
		before[d.Ref.Name] = d
	}
	for _, d := range s.crds {
		was := before[d.Ref.Name]
		switch {
		case was == nil && old.desired.ByRef[d.Ref] != nil:
			result.Findings = append(result.Findings, d.Finding(plan.Unchecked, code.NotCompared,
				"not compared, since the old bundle's copy is not a valid CRD of apiextensions.k8s.io/v1", ""))
			continue
		case was == nil:
			result.CRDs = append(result.CRDs, CRDChange{Name: d.Ref.Name, Effect: Added})
			continue
		}
		change, findings := compare(was.CRD, d.CRD, d)
		if change.risky() && len(findings) == 0 {
			summary := "narrows, so stored custom resources may lose fields or fail validation"
			if change.Effect == Migrates {
				summary = d.needsRewrite()
			}
			findings = plan.Findings{d.Finding(plan.Warning, code.CRDNarrows, summary,
				"Check users' custom resources with --with or --live. To accept it: --allow "+string(code.CRDNarrows)+"="+d.Ref.Name)}
		}
		if samples != nil && change.risky() {
			judged, losses, err := samples.judge(ctx, was, d)
			if err != nil {
				return result, err
			}
			change.Objects, findings = &judged, append(findings, losses...)
		}
		result.CRDs = append(result.CRDs, change)
		result.Findings = slices.Concat(result.Findings, findings, helmUpgrade(was, d, change))
	}
	for _, item := range old.desired.Items {
		if meta.IsCRD(item.Ref) && s.desired.ByRef[item.Ref] == nil {
			result.CRDs = append(result.CRDs, CRDChange{Name: item.Ref.Name, Effect: Removed})
			result.Findings = append(result.Findings, old.removed(item))
		}
	}
	if len(s.kinds)+len(old.kinds) == 0 {
		result.Findings = append(result.Findings, noCRDs())
	}
	slices.SortFunc(result.CRDs, func(a, b CRDChange) int { return cmp.Compare(a.Name, b.Name) })
	return result, nil
}

func (s *Subject) removed(crd *model.DesiredItem) plan.Finding {
	if crd.Desired.ChartFolder == bundle.ChartTemplates && !meta.Keeps(crd.Desired) {
		return crd.Finding(plan.Warning, code.CRDRemoved,
			"leaves the chart, so 'helm upgrade' deletes it with all of its custom resources", KeepFirst)
	}
	return crd.Finding(plan.Warning, code.CRDRemoved,
		"leaves the bundle, so an installer that prunes deletes it with all of its custom resources",
		"Dunnage keeps it while it has custom resources. Tell the users of other installers")
}

func noCRDs() plan.Finding {
	return plan.Finding{Severity: plan.Warning, Code: code.NoCRDs, Summary: "the bundle has no CRDs, so nothing is compared",
		Hint: "A chart may need a value that switches its CRDs on"}
}
