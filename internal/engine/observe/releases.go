package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/plan"
)

// readOtherReleases reads the records of the releases that label or claim an item that has to be decided on.
func (r *reader) readOtherReleases(ctx context.Context) error {
	d, c := r.desired, r.c
	named, owners := map[plan.Release]bool{}, map[plan.Release]bool{d.Release: true}
	for _, item := range r.items {
		// An object of the release whose metadata was enough is up to date, or only has to be deleted.
		metadataWasEnough := item.Live == nil && !item.IsHook() && d.Recorded
		if item.Meta == nil || metadataWasEnough {
			continue
		}
		if owner, ok := meta.ReleaseOf(item.Meta); ok {
			named[owner], owners[owner] = true, true
		}
		for _, claimant := range meta.Claims(item.Meta) {
			named[claimant] = true
		}
	}
	maps.DeleteFunc(named, func(release plan.Release, _ bool) bool { return d.Is(release) })
	type answer struct {
		rec    *record.Record
		damage []string
		err    error
	}
	releases := slices.Collect(maps.Keys(named))
	answers, err := kube.Map(ctx, releases, func(release plan.Release) (a answer, _ error) {
		stored := store.New(c, release)
		// A damaged record must not prevent removing the release's objects by their source.
		// But the damaged record of a release that only claims one of the CRDs still protects that CRD.
		if !d.Recorded && d.Uninstalls && owners[release] {
			a.rec, a.err = stored.Examine(ctx)
			a.damage = stored.Damage()
		} else {
			a.rec, a.err = stored.Load(ctx)
		}
		return a, nil
	})
	r.observed.OtherReleases = map[plan.Release]*record.Record{}
	for i, a := range answers {
		release := releases[i]
		switch {
		case a.err != nil:
			// The release gets no entry, which tells the planner that its record cannot be read.
		case len(a.damage) > 0:
			r.observed.OtherReleases[release] = nil
			r.observed.Findings = append(r.observed.Findings, plan.Finding{
				Severity: plan.Warning, Code: code.DamagedRecord, Details: tally.First(a.damage),
				Summary: fmt.Sprintf("the objects belong to the release %s, whose record is damaged and is passed over", release),
				Hint:    fmt.Sprintf("Drop that record afterwards: dunnage forget %s -n %s", release.Name, release.Namespace),
			})
		default:
			r.observed.OtherReleases[release] = a.rec
		}
	}
	return err
}
