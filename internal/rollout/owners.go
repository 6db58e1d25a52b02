package rollout

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/repoint"
	"dunnage.dev/dunnage/internal/work"
	"dunnage.dev/dunnage/plan"
)

// repoint moves owner references off the versions that go. It looks for them anew, since controllers have run since the plan.
func (st *step) repoint(ctx context.Context, kinds []*work.Unserving) error {
	var survey *repoint.Survey
	err := st.persist(ctx, nil, func() (err error) {
		if survey, err = repoint.Find(ctx, st.c, kinds, st.advance); err == nil {
			err = survey.Unread
		}
		return err
	})
	if err != nil {
		return err
	}
	err = cluster.ForEach(ctx, survey.Objects, func(object work.Resident) error {
		write := survey.Writer(object)
		err := st.amend(ctx, object, func(ctx context.Context, live metav1.Object) error {
			err := write(ctx, live)
			if cluster.WebhookDown(err) && (st.GoingBack() || !survey.Vital(object)) {
				survey.Refused(object, err) // It may never answer again, and the run would not stop for this one.
				return nil
			}
			return err
		})
		if repoint.Refusal(err) {
			survey.Refused(object, err)
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	severity := plan.Error
	if st.GoingBack() {
		severity = plan.Warning
	}
	findings := survey.Findings(severity)
	if findings.Refused() {
		return refusals(findings)
	}
	if !slices.ContainsFunc(st.Findings, func(f plan.Finding) bool { return f.Code == code.StaleOwner && f.Severity == plan.Unchecked }) {
		findings = append(findings, survey.Unchecked()...)
	}
	for _, f := range findings {
		st.note(f)
	}
	return nil
}
