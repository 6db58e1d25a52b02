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

// moveOwnerReferences moves owner references off the versions that stop being served.
// Even in a rollback, it fails rather than let a version go that a reference still names.
func (st *step) moveOwnerReferences(ctx context.Context, move versions.Move) error {
	move.Reported = slices.Concat(move.Reported, st.reportedUnlisted)
	for _, removal := range move.Removals {
		if !removal.Pending {
			continue
		}
		// The references are to name the storage version, which is not served yet.
		if err := st.crdEditor(removal.Kind.CRDName(), nil).EditSpec(ctx, serveStorageVersion); err != nil {
			return err
		}
	}
	survey, err := fetch(ctx, st, func() (*ownerrefs.Survey, error) { return st.findOwnerReferences(ctx, move) })
	if err != nil {
		return err
	}
	if unsearched := survey.UnsearchedVolumes(); unsearched.Refused() {
		return failureOf(unsearched)
	}
	err = kube.ForEach(ctx, survey.Objects, func(dependent catalog.Object) error { return st.moveReferencesOf(ctx, survey, dependent) })
	if err != nil {
		return err
	}
	findings := survey.Findings(plan.Error)
	if findings.Refused() {
		return failureOf(findings)
	}
	if survey.Protects() {
		findings = append(findings, survey.Unchecked()...)
		st.reportedUnlisted = append(st.reportedUnlisted, survey.Untold()...)
	}
	for _, f := range findings {
		st.note(f)
	}
	return nil
}

func serveStorageVersion(crd *meta.CRD) {
	for i := range crd.Spec.Versions {
		version := &crd.Spec.Versions[i]
		version.Served = version.Served || version.Storage
	}
}

// moveReferencesOf moves the owner references of one dependent. A refusal goes into the survey, whose findings judge it.
func (st *step) moveReferencesOf(ctx context.Context, survey *ownerrefs.Survey, dependent catalog.Object) error {
	err := st.editLive(ctx, dependent, func(ctx context.Context, kind catalog.Kind, live *unstructured.Unstructured) error {
		err := survey.Move(ctx, kind, live)
		if kube.WebhookDown(err) && !survey.Vital(dependent) {
			survey.Refused(dependent, err) // The webhook may never answer again, and the run would not stop for this dependent.
			return nil
		}
		return err
	})
	if ownerrefs.Refusal(err) {
		survey.Refused(dependent, err)
		return nil
	}
	return err
}

// findOwnerReferences searches anew, since controllers have run since the plan. A kind that could be listed then must be
// listed now if it is built in or had a dependent. Any other is only reported: its API may be gone for good.
func (st *step) findOwnerReferences(ctx context.Context, move versions.Move) (*ownerrefs.Survey, error) {
	survey := ownerrefs.Open(ctx, st.cluster, move, st.markProgress)
	if len(survey.Unlisted) > 0 {
		return nil, fmt.Errorf("list %s: %w", survey.Unlisted[0].GroupKind, survey.Unlisted[0].Err)
	}
	if err := survey.Search(ctx, st.markProgress); err != nil {
		return nil, err
	}
	for _, unlisted := range survey.Untold() {
		worthRetrying := meta.BuiltIn(unlisted.Group) && kube.Transient(unlisted.Err) && survey.Protects()
		if hadDependent(move, unlisted) || worthRetrying {
			return nil, fmt.Errorf("list %s: %w", unlisted.GroupKind, unlisted.Err)
		}
	}
	return survey, nil
}

// hadDependent reports whether the plan found a dependent that must move in a kind, or a whole group, that cannot be listed now.
func hadDependent(move versions.Move, unlisted catalog.Unlisted) bool {
	wholeGroup := unlisted.Kind == ""
	for _, removal := range move.Removals {
		for _, dependent := range removal.Required {
			kindMatches := wholeGroup || dependent.Kind.Kind == unlisted.Kind
			if dependent.Kind.Group == unlisted.Group && kindMatches {
				return true
			}
		}
	}
	return false
}
