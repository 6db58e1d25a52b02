package preflight

import (
	"context"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
)

// tryCRD makes the dry run of an apply of a CRD.
//
// A stack plans each release twice: ahead of all runs, and again when its turn comes. The API server is slow to validate a
// large CRD. So a new CRD is not tried a second time unless a webhook or a new policy may give another answer.
func (v *validator) tryCRD(ctx context.Context, w write) error {
	getsSameAnswer := w.Meta == nil && len(w.webhooks) == 0
	warnings, accepted := v.acceptedEarlier[w.desired.Digest]
	var err error
	if !getsSameAnswer || !accepted {
		warnings, err = v.applyAsDryRun(ctx, w)
	}
	for _, text := range warnings {
		v.noteWarning(w, text)
	}
	if getsSameAnswer && err == nil {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.accepted[w.desired.Digest] = warnings
	}
	return err
}

func (v *validator) applyAsDryRun(ctx context.Context, w write) (warnings []string, _ error) {
	body := w.body
	if v.OwnsCRDs { // An admission policy must see the claims as the real write has them.
		body = fields.WithAnnotations(body, meta.ClaimsToApply(v.Release, w.Meta))
	}
	ctx = kube.WithWarnings(ctx, func(text string) { warnings = append(warnings, text) })
	_, err := kube.Fetch(ctx, func() (*meta.CRD, error) { return v.cluster.ApplyCRD(ctx, body, dryRun()) })
	return warnings, err
}

// expectsPolicy reports whether the plan of another release writes an admission policy or its binding, before this one runs.
func expectsPolicy(expected model.Expected) bool {
	for ref, object := range expected.Objects {
		isAdmission := topology.IsPolicy(ref) || topology.IsPolicyBinding(ref)
		if isAdmission && object != nil {
			return true
		}
	}
	return false
}
