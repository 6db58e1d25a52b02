package rehearse

import (
	"context"
	"errors"
	"path"
	"slices"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// remove deletes the release. A volume that a real operator made for one of the custom resources goes with it. A user
// would be asked about that, and it is no fault of the bundle, so the rehearsal accepts it and shows it.
func (r *rehearsal) remove(ctx context.Context, options dunnage.DeleteOptions) (*plan.Result, error) {
	result, err := r.client.Delete(ctx, r.Release, options)
	if !errors.Is(err, dunnage.ErrRefused) || result.Plan == nil {
		return result, err
	}
	permits := r.operatorsVolumes(result.Plan.Findings)
	if len(permits) == 0 {
		return result, err
	}
	options.Allow = slices.Concat(options.Allow, permits)
	return r.client.Delete(ctx, r.Release, options)
}

// operatorsVolumes returns a permit for each volume of a real operator that refuses a removal.
func (r *rehearsal) operatorsVolumes(findings plan.Findings) (permits []plan.Permit) {
	if !r.operated {
		return nil
	}
	for _, f := range findings {
		fromBundleOrUser := r.isGivenVolume(f.Ref) || slices.ContainsFunc(f.Affected, r.isGivenVolume)
		if f.Severity == plan.Error && f.Code == code.VolumeData && !fromBundleOrUser {
			permits = append(permits, plan.Permit{Code: f.Code, Object: path.Join(f.Ref.Kind, f.Ref.Namespace, f.Ref.Name)})
		}
	}
	return permits
}

// isGivenVolume reports whether an object is a volume of the bundle or of the other user.
func (r *rehearsal) isGivenVolume(ref bundle.Ref) bool {
	ofUser := slices.ContainsFunc(r.witnesses, func(w *witness) bool { return w.ref == ref })
	given := r.made[ref] || ofUser
	return given && meta.IsVolume(ref)
}
