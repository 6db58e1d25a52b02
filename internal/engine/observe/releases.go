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
		if item.Meta == nil || item.Live == nil && !item.IsHook() && d.Recorded {
			continue
		}
		if owner, ok := meta.Owner(item.Meta); ok {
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
		// A damaged record must not stand in the way of removing the release's objects by their source.
		// One whose release only claims a CRD of that source still protects the CRD.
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
		switch release := releases[i]; {
		case a.err != nil:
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
