package rehearse

import (
	"context"
	"fmt"

	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// reconciliation is how far the operators have come with the other user's custom resources.
type reconciliation struct {
	total, ready int
	// unready are those whose status says that they are progressing or failing.
	unready tally.Objects
}

// awaitReconciled gives the real operators time to act on the other user's custom resources, and says how many are ready.
// Otherwise the next steps could delete an object before it has its finalizer, and prove nothing about the operator.
func (r *rehearsal) awaitReconciled(ctx context.Context, step *verdict.Step, secrets *redact.Redactor) error {
	var state *reconciliation
	err := await(ctx, r.Settle, func() (bool, error) {
		state = r.reconciliation(ctx, secrets)
		return state.ready == state.total, nil
	})
	if err != nil || state.total == 0 {
		return err
	}
	if state.unready.Count() > 0 {
		if _, err := r.settle(ctx, nil); err != nil {
			return fmt.Errorf("wait for the operator to settle: %w", err)
		}
		state = r.reconciliation(ctx, secrets)
	}
	step.Summary += fmt.Sprintf(", %d of %s ready", state.ready, tally.Of(state.total, "custom resource"))
	step.Findings = append(step.Findings, state.unready.Finding(plan.Finding{
		Severity: plan.Warning, Code: code.NotReady,
		Summary: tally.Of(state.unready.Count(), "custom resource") + " of other users did not turn ready",
		Hint:    "The sandbox has no outside network, and simulates what an operator creates. Read the operator's log, with --keep.",
	})...)
	return nil
}

func (r *rehearsal) reconciliation(ctx context.Context, secrets *redact.Redactor) *reconciliation {
	state, readings := &reconciliation{}, r.readWitnesses(ctx)
	for _, w := range r.witnesses {
		object := readings[w.resource].objects[w.uid]
		if w.crd == "" || object == nil { // inspect reports an object that is gone or cannot be read.
			continue
		}
		state.total++
		switch now := health.Of(object, false); {
		case now.Silent:
		case now.Health == plan.Ready:
			state.ready++
		case now.Health == plan.Progressing || now.Health == plan.Failing:
			state.unready.Add(w.ref, secrets.Text(now.Message))
		}
	}
	return state
}
