package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// errMispredicted ends a check whose predictions cannot be trusted.
var errMispredicted = errors.New("a dry run has differed from its prediction")

// check counts the objects that need a write, and finds out what the server would make of each: by a dry run, unless its
// answer can be predicted. With forLosses, it also looks for lost fields.
func (m *migration) check(ctx context.Context, forLosses bool) (int, plan.Findings, error) {
	m.predictor = newPredictor(ctx, m.cluster, m.crd, m.resource)
	total, findings, err := m.checkEach(ctx, forLosses)
	if errors.Is(err, errMispredicted) {
		m.predictor.refute()
		return m.checkEach(ctx, forLosses)
	}
	return total, findings, err
}

func (m *migration) checkEach(ctx context.Context, forLosses bool) (int, plan.Findings, error) {
	var (
		count            atomic.Int64
		refused, changed tally.Objects
		found            losses
	)
	err := m.each(ctx, func(ctx context.Context, obj *unstructured.Unstructured) error {
		if !m.needs(obj) {
			return nil
		}
		count.Add(1)
		differing, err := m.tryOut(ctx, obj)
		if kube.Inadmissible(err) {
			refused.Add(m.ref(obj), err.Error())
			return nil
		}
		if len(differing) > 0 {
			changed.Add(m.ref(obj), strings.Join(differing, ", "))
		}
		if err != nil || !forLosses {
			return err
		}
		lost, err := m.writer.Lost(ctx, obj, m.resource.Version)
		return m.noteLoss(&found, obj, lost, err)
	}, nil)
	if err != nil {
		return 0, nil, err
	}
	total := int(count.Load())
	if total == 0 {
		return 0, nil, nil
	}
	findings := append(m.denials(&refused, total), m.changes(&changed, total)...)
	if !forLosses {
		return total, findings, nil
	}
	hidden, err := m.hiddenVersions()
	return total, slices.Concat(findings, hidden, m.lossFindings(&found, m.resource.Version, total)), err
}

func (m *migration) denials(refused *tally.Objects, total int) plan.Findings {
	return refused.Finding(plan.Finding{
		Severity: plan.Error, Code: code.RewriteDenied, Ref: meta.CRDRef(m.crd.Name),
		Summary: fmt.Sprintf("the server refuses to rewrite %d of %d objects", refused.Count(), total),
		Hint:    "correct or delete those objects, or have the policy let an unchanged update through, and run it again",
	})
}

func (m *migration) changes(changed *tally.Objects, total int) plan.Findings {
	return changed.Finding(plan.Finding{
		Severity: plan.Warning, Code: code.RewriteChanges, Ref: meta.CRDRef(m.crd.Name),
		Summary: fmt.Sprintf("admission or a default changes %d of %d objects when they are rewritten", changed.Count(), total),
	})
}

// tryOut is dryRun for an object whose answer may be known already.
func (m *migration) tryOut(ctx context.Context, obj *unstructured.Unstructured) ([]string, error) {
	if m.predictor.spares(ctx, obj) {
		return nil, nil
	}
	differing, err := m.dryRun(ctx, obj)
	objected := len(differing) > 0 || kube.Inadmissible(err)
	if objected && m.predictor.trusted() && m.predictor.expectsNoChange(ctx, obj) {
		return nil, errMispredicted
	}
	return differing, err
}

// dryRun returns the fields that a rewrite would change. For an object that is
// written so often that no two reads agree, it finds out only whether a rewrite passes.
func (m *migration) dryRun(ctx context.Context, obj *unstructured.Unstructured) ([]string, error) {
	for range 3 {
		result, err := m.writer.Preview(ctx, obj, writer.Unchanged())
		if result == nil {
			return nil, err
		}
		if result.GetResourceVersion() != obj.GetResourceVersion() {
			obj, err = m.get(ctx, obj)
			if obj == nil {
				return nil, err
			}
		}
		if result.GetResourceVersion() == obj.GetResourceVersion() {
			return changedFields(obj, result), nil
		}
	}
	return nil, nil
}

// changedFields names the fields in which two states of an object differ. It leaves out the metadata that only the server sets.
func changedFields(before, after *unstructured.Unstructured) (names []string) {
	for _, change := range fields.DiffWithStatus(before, after) {
		names = append(names, change.Field)
	}
	return names
}
