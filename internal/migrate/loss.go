package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/crdcheck"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/scan"
	"dunnage.dev/dunnage/internal/tally"
	"dunnage.dev/dunnage/plan"
)

// losses finds the stored fields that a rewrite would destroy. Without a
// conversion webhook, it keeps only those that both the storage version and the
// version that it goes through have. A dry run cannot show this, since the
// others are missing from its input already.
func (m *migration) losses(ctx context.Context, total int) (plan.Findings, error) {
	if meta.Converter(m.crd) != nil {
		return nil, nil
	}
	var findings plan.Findings
	for _, sieve := range slices.Compact([]string{m.storage, m.resource.Version}) {
		found, err := m.lossesTo(ctx, sieve, total)
		if err != nil {
			return nil, err
		}
		findings = append(findings, found...)
	}
	return findings, nil
}

// lossesTo judges the objects as if the CRD were left with one version.
func (m *migration) lossesTo(ctx context.Context, version string, total int) (plan.Findings, error) {
	only, target := *meta.Version(m.crd, version), *m.crd
	only.Storage, only.Served = true, false // What is not served is not validated, which the dry run has done.
	target.Spec.Versions = append(target.Spec.Versions[:0:0], only)
	judge, err := crdcheck.NewJudge(m.crd, &target, crdcheck.JudgeOptions{Rewrites: true})
	if err != nil || !judge.Prunes() {
		return nil, err
	}
	var lost, lostStatus tally.Objects
	err = scan.Each(ctx, m.cluster, m.crd, judge, func(obj *unstructured.Unstructured, harms []crdcheck.Harm) {
		var fields []string
		objects := &lostStatus
		for _, h := range harms {
			if h.Kind != crdcheck.Lost {
				continue
			}
			if fields = append(fields, h.Field); !crdcheck.InStatus(h.Field) {
				objects = &lost
			}
		}
		if len(fields) > 0 && m.needs(obj) {
			objects.Add(m.ref(obj), strings.Join(fields, ", "))
		}
	})
	if err != nil {
		return nil, fmt.Errorf("read the objects of %s: %w", m.crd.Name, err)
	}
	crd, allow := meta.CRDRef(m.crd.Name), fmt.Sprintf("--allow %s=%s", code.RewriteLoses, m.crd.Name)
	var findings plan.Findings
	for _, gap := range judge.Gaps() {
		findings = append(findings, plan.Finding{
			Severity: plan.Error, Code: code.RewriteLoses, Ref: crd,
			Summary: fmt.Sprintf("version %s has fields that a rewrite drops, and it is not served, so whether any object sets them cannot be seen", gap.Version),
			Hint:    fmt.Sprintf("serve %s to have them checked and backed up, or accept their loss with no backup of them: %s", gap.Version, allow),
		})
	}
	return slices.Concat(findings, lost.Finding(plan.Finding{
		Severity: plan.Error, Code: code.RewriteLoses, Ref: crd,
		Summary: fmt.Sprintf("%d of %d objects set fields that version %s lacks, and a rewrite would drop them", lost.Count(), total, version),
		Hint:    fmt.Sprintf("add the fields to version %s, or accept the loss, after a backup: %s", version, allow),
	}), lostStatus.Finding(plan.Finding{
		Severity: plan.Warning, Code: code.RewriteLoses, Ref: crd,
		Summary: fmt.Sprintf("a rewrite drops status fields that version %s lacks from %d of %d objects", version, lostStatus.Count(), total),
	})), nil
}
