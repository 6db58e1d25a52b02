package rehearse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// DefaultSettle is the default of Options.Settle.
const DefaultSettle = 5 * time.Second

// recoveryFactor times Options.Settle is how long a custom resource may take to turn ready again. Operators often look at
// their work again only after 10 to 30 s.
const recoveryFactor = 8

// upgrade applies the bundle. If a real operator runs, it also finds out what the new one does that the old one did not.
func (r *rehearsal) upgrade(ctx context.Context, step *verdict.Step) (*plan.Plan, error) {
	old, oldOperators := r.installed, r.operators(r.installed)
	var before *snapshot
	var gaps plan.Findings
	if len(oldOperators) > 0 {
		var err error
		if before, gaps, err = r.settled(ctx, nil); err != nil {
			return nil, err
		}
	}
	p, runErr := r.applyNew(ctx, step)
	newOperators := r.operators(r.installed)
	bothRun := len(oldOperators) > 0 && len(newOperators) > 0
	if runErr != nil {
		// A run that stops late, as at a conversion that loses values, has started the new operator all the same.
		started := bothRun && p != nil && !errors.Is(runErr, dunnage.ErrRefused)
		if !started || !r.rolledOut(ctx, newOperators) {
			return p, runErr
		}
	}
	if !bothRun {
		if len(oldOperators)+len(newOperators) > 0 {
			step.Findings = append(step.Findings, impactUnchecked(bundle.Ref{},
				"the operator runs on only one side of the upgrade, so there is nothing to compare it with",
				"Name both of its images with --pull or --run."))
		}
		return p, nil
	}
	c := &comparison{before: before, planned: writtenBy(p), upgraded: time.Now(), secrets: redact.New()}
	for _, operator := range newOperators {
		c.operators = append(c.operators, operator.Ref)
	}
	for _, bundles := range []map[plan.Release]*bundle.Bundle{old, r.installed} {
		for _, b := range bundles {
			c.secrets.AddBundle(b)
		}
	}
	found, err := r.measureImpact(ctx, c, step.Findings)
	step.Findings = append(step.Findings, c.secrets.Findings(append(found, gaps...))...)
	return p, cmp.Or(runErr, err)
}

// measureImpact adds the impact to the report, and returns its findings.
func (r *rehearsal) measureImpact(ctx context.Context, c *comparison, ofRun plan.Findings) (plan.Findings, error) {
	gaps, err := r.awaitNewOperator(ctx, c)
	if err != nil {
		return nil, err
	}
	c.secrets.Add(slices.Concat(c.before.contents(), c.after.contents())...)
	c.secrets = c.secrets.Unless(r.ShowSecrets)
	impact := c.impact()
	var unconverted plan.Findings
	if impact.Lost, unconverted, err = r.conversionLosses(ctx, c); err != nil {
		return nil, err
	}
	r.report.Impact = impact
	r.forgetOperatorsObjects(impact.Deleted)
	return slices.Concat(r.impactFindings(impact, ofRun), gaps, unconverted), nil
}

// rolledOut reports whether each workload is ready with the images that the bundle gives it.
func (r *rehearsal) rolledOut(ctx context.Context, workloads []*topology.Workload) bool {
	kinds, err := r.cluster.Catalog(ctx)
	if err != nil {
		return false
	}
	sameImage := func(a, b corev1.Container) bool { return a.Image == b.Image }
	for _, desired := range workloads {
		live, _ := r.cluster.Get(ctx, kinds.Kinds[desired.Ref.GroupKind()].Resource(), desired.Ref.Namespace, desired.Ref.Name)
		if live == nil || health.Of(live, false).Health != plan.Ready {
			return false
		}
		if !slices.EqualFunc(topology.WorkloadOf(live).Containers(), desired.Containers(), sameImage) {
			return false
		}
	}
	return true
}

// awaitNewOperator lets the new operator settle, and gives it longer while a custom resource has yet to turn ready again.
func (r *rehearsal) awaitNewOperator(ctx context.Context, c *comparison) (gaps plan.Findings, err error) {
	var deadline time.Time
	for {
		if c.after, gaps, err = r.settled(ctx, c.before.leases); err != nil {
			return nil, err
		}
		deadline = cmp.Or(deadline, time.Now().Add(min(r.Timeout, recoveryFactor*r.Settle)))
		if noLonger, _ := c.readiness(); len(noLonger) == 0 || time.Now().After(deadline) {
			return gaps, nil
		}
	}
}

// settled waits until the cluster has settled, and reads it. The findings say in what way the result is not whole.
func (r *rehearsal) settled(ctx context.Context, held leases) (*snapshot, plan.Findings, error) {
	busy, err := r.settle(ctx, held)
	if err != nil {
		return nil, nil, fmt.Errorf("wait for the operator to settle: %w", err)
	}
	s, gaps, err := r.takeSnapshot(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("read what the operator has done: %w", err)
	}
	if busy != (bundle.Ref{}) {
		gaps = append(gaps, impactUnchecked(busy, fmt.Sprintf("the operator had not settled after %s, and was still busy with this", r.Timeout),
			"Give it longer with --timeout."))
	}
	return s, gaps, nil
}

// noteInstalled remembers the bundle that a run has applied.
func (r *rehearsal) noteInstalled(b *bundle.Bundle) {
	r.noteAllInstalled(map[plan.Release]*bundle.Bundle{r.Release: b})
}

func (r *rehearsal) noteAllInstalled(bundles map[plan.Release]*bundle.Bundle) {
	r.installed = bundles
	r.releases = r.releases.Union(sets.KeySet(bundles))
	r.operated = r.operated || len(r.operators(bundles)) > 0
}

// operators returns the workloads of some bundles that keep a real program running. A bundle may be nil.
func (r *rehearsal) operators(bundles map[plan.Release]*bundle.Bundle) (workloads []*topology.Workload) {
	for release, b := range bundles {
		workloads = append(workloads, r.operatorsOf(b, release.Namespace)...)
	}
	return workloads
}

func (r *rehearsal) operatorsOf(b *bundle.Bundle, namespace string) (workloads []*topology.Workload) {
	if b == nil {
		return nil
	}
	info := r.sandbox.Request().Info()
	runs := func(c corev1.Container) bool { return info.Runs(c.Image) }
	for _, object := range b.Objects {
		workload := topology.WorkloadOf(object.Unstructured)
		if workload == nil || workload.Batch || workload.ScaledToZero || !slices.ContainsFunc(workload.Containers(), runs) {
			continue
		}
		if hints, _ := meta.HintsOf(object); hints.Hook == nil { // The run has refused a bundle with bad hints.
			workload.Ref.Namespace = cmp.Or(workload.Ref.Namespace, namespace)
			workloads = append(workloads, workload)
		}
	}
	return workloads
}

func writtenBy(p *plan.Plan) map[bundle.Ref]bool {
	written := map[bundle.Ref]bool{}
	for _, s := range p.Steps {
		if s.Action.Writes() {
			written[s.Ref] = true
		}
	}
	return written
}

// forgetOperatorsObjects stops watching the deleted copies whose originals a controller made. They are the operator's to delete.
func (r *rehearsal) forgetOperatorsObjects(deleted []bundle.Ref) {
	r.witnesses = slices.DeleteFunc(r.witnesses, func(w *witness) bool {
		controlled := metav1.GetControllerOf(&metav1.ObjectMeta{OwnerReferences: w.owners}) != nil
		return controlled && slices.Contains(deleted, w.ref)
	})
}

func impactUnchecked(ref bundle.Ref, summary, hint string) plan.Finding {
	return plan.Finding{Severity: plan.Unchecked, Code: code.ImpactUnchecked, Ref: ref, Summary: summary, Hint: hint}
}
