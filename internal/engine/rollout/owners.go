package rollout

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/crd/ownerrefs"
	"dunnage.dev/dunnage/internal/crd/versions"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// repoint moves owner references off the versions that go. It fails, on the way back too, rather than let one go that is still named.
func (st *step) repoint(ctx context.Context, move versions.Move) error {
	move.Reported = slices.Concat(move.Reported, st.unsearched)
	for _, u := range move.Removals {
		if !u.Pending {
			continue
		}
		if err := st.serveStorage(ctx, anyCRD(u.Kind.CRDName())); err != nil {
			return err
		}
	}
	var survey *ownerrefs.Survey
	if err := st.persist(ctx, nil, func() (err error) { survey, err = st.survey(ctx, move); return err }); err != nil {
		return err
	}
	if unsearched := survey.UnsearchedVolumes(); unsearched.Refused() {
		return refusals(unsearched)
	}
	err := kube.ForEach(ctx, survey.Objects, func(object catalog.Object) error {
		err := st.amend(ctx, object, func(ctx context.Context, live *unstructured.Unstructured) error {
			err := survey.Move(ctx, object.Kind, live)
			if kube.WebhookDown(err) && !survey.Vital(object) {
				survey.Refused(object, err) // It may never answer again, and the run would not stop for this one.
				return nil
			}
			return err
		})
		if ownerrefs.Refusal(err) {
			survey.Refused(object, err)
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	findings := survey.Findings(plan.Error)
	if findings.Refused() {
		return refusals(findings)
	}
	if survey.Protects() {
		findings = append(findings, survey.Unchecked()...)
		st.unsearched = append(st.unsearched, survey.Untold()...) // The steps that move references run one after the other.
	}
	for _, f := range findings {
		st.note(f)
	}
	return nil
}

// survey looks anew, since controllers have run since the plan. A kind that could be listed then must be
// listed now if it is built in or held a dependant. Any other is reported: its API may be gone for good.
func (st *step) survey(ctx context.Context, move versions.Move) (*ownerrefs.Survey, error) {
	survey := ownerrefs.Open(ctx, st.c, move, st.advance)
	if len(survey.Unlisted) > 0 {
		return nil, fmt.Errorf("list %s: %w", survey.Unlisted[0].GroupKind, survey.Unlisted[0].Err)
	}
	if err := survey.Search(ctx, st.advance); err != nil {
		return nil, err
	}
	for _, u := range survey.Untold() {
		held := slices.ContainsFunc(move.Removals, func(kind versions.Removal) bool {
			return slices.ContainsFunc(kind.Required, func(o catalog.Object) bool { return o.Kind.Group == u.Group && (u.Kind == "" || o.Kind.Kind == u.Kind) })
		})
		if held || meta.BuiltIn(u.Group) && kube.Transient(u.Err) && survey.Protects() {
			return nil, fmt.Errorf("list %s: %w", u.GroupKind, u.Err)
		}
	}
	return survey, nil
}
