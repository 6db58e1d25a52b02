package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/cluster"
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

// Lost returns the fields that any write through the storage version would drop from each of a CRD's objects.
func Lost(ctx context.Context, c *cluster.Cluster, crd *meta.CRD) (map[types.UID][]string, error) {
	lost := map[types.UID][]string{}
	if meta.Converter(crd) != nil {
		return lost, nil
	}
	_, err := eachLoss(ctx, c, crd, meta.StorageVersion(crd), func(obj *unstructured.Unstructured, fields []string) { lost[obj.GetUID()] = fields })
	return lost, err
}

// eachLoss judges the objects as if the CRD were left with one version, and calls fn for those that would lose fields.
func eachLoss(ctx context.Context, c *cluster.Cluster, crd *meta.CRD, version string, fn func(*unstructured.Unstructured, []string)) ([]crdcheck.Gap, error) {
	only, target := *meta.Version(crd, version), *crd
	only.Storage, only.Served = true, false // What is not served is not validated, which the dry run has done.
	target.Spec.Versions = append(target.Spec.Versions[:0:0], only)
	judge, err := crdcheck.NewJudge(crd, &target, crdcheck.JudgeOptions{Rewrites: true})
	if err != nil || !judge.Prunes() {
		return nil, err
	}
	err = scan.Each(ctx, c, crd, judge, func(obj *unstructured.Unstructured, harms []crdcheck.Harm) {
		var fields []string
		for _, h := range harms {
			if h.Kind == crdcheck.Lost {
				fields = append(fields, h.Field)
			}
		}
		if len(fields) > 0 {
			fn(obj, fields)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("read the objects of %s: %w", crd.Name, err)
	}
	return judge.Gaps(), nil
}

func (m *migration) lossesTo(ctx context.Context, version string, total int) (plan.Findings, error) {
	var lost, lostStatus tally.Objects
	gaps, err := eachLoss(ctx, m.cluster, m.crd, version, func(obj *unstructured.Unstructured, fields []string) {
		objects := &lostStatus
		if slices.ContainsFunc(fields, func(field string) bool { return !crdcheck.InStatus(field) }) {
			objects = &lost
		}
		if m.needs(obj) {
			objects.Add(m.ref(obj), strings.Join(fields, ", "))
		}
	})
	if err != nil {
		return nil, err
	}
	crd, allow := meta.CRDRef(m.crd.Name), fmt.Sprintf("--allow %s=%s", code.RewriteLoses, m.crd.Name)
	var findings plan.Findings
	for _, gap := range gaps {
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
