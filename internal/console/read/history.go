package read

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// The limits on one object's difference: the number of changes, the bytes of its patch and of its changes' diffs together,
// and the bytes of one value.
const (
	maxChanges = 200
	maxPatch   = 32 << 10
	maxValue   = 500
)

// History compares two revisions of a release. A negative "to" means the latest revision, and a negative "from" its baseline.
func (r *Reader) History(ctx context.Context, name plan.Release, from, to int) (*view.History, error) {
	type key struct {
		name     plan.Release
		from, to int
	}
	return live.Shared(ctx, r.hub, key{name, from, to}, func(ctx context.Context) (*view.History, error) {
		release := engine.Open(r.cluster, name)
		revisions, err := release.History(ctx)
		if err != nil {
			return nil, releaseError(name, err)
		}
		v := &view.History{Release: name, Revisions: revisions, From: max(from, 0), To: to, Differences: []view.Difference{}}
		if to < 0 {
			v.To = revisions[len(revisions)-1].Number
		}
		if from < 0 {
			v.From = baseline(revisions, v.To)
		}
		v.Problem = problem(r.compare(ctx, release, v))
		return v, nil
	})
}

// baseline returns the revision to compare another with: the last before it that succeeded, or zero. A rollback that has not
// failed would show no difference from that, so it is compared with the revision that it undoes.
func baseline(revisions []plan.Revision, number int) int {
	undoes := slices.ContainsFunc(revisions, func(r plan.Revision) bool {
		return r.Number == number && r.Operation == plan.OpRollback && r.State != plan.Failed
	})
	for _, revision := range slices.Backward(revisions) {
		qualifies := undoes || revision.State == plan.Succeeded
		if revision.Number < number && qualifies {
			return revision.Number
		}
	}
	return 0
}

func (r *Reader) compare(ctx context.Context, release *engine.Release, v *view.History) error {
	kinds, err := r.cluster.Catalog(ctx)
	if err != nil {
		return err
	}
	bundles := [2]*bundle.Bundle{{}, {}}
	for i, number := range []int{v.From, v.To} {
		if number == 0 {
			continue
		}
		if !slices.ContainsFunc(v.Revisions, func(kept plan.Revision) bool { return kept.Number == number }) {
			return fmt.Errorf("the history has no revision %d", number)
		}
		bundles[i], err = release.Bundle(ctx, number)
		if err != nil {
			return err
		}
	}
	haveObjects := len(bundles[0].Objects) > 0 && len(bundles[1].Objects) > 0
	v.InputsDiffer = haveObjects && !bytes.Equal(bundles[0].Memo, bundles[1].Memo)
	secrets := redact.New()
	secrets.AddBundle(bundles[0])
	secrets.AddBundle(bundles[1])
	for _, found := range release.Compare(bundles[0], bundles[1], kinds) {
		v.Differences = append(v.Differences, difference(found, secrets.Unless(r.showSecrets)))
	}
	return nil
}

// difference shows as much of a difference as a page has room for.
func difference(found engine.Difference, secrets *redact.Redactor) view.Difference {
	d := view.Difference{Ref: found.Ref, Action: found.Action}
	if found.Action != plan.Update {
		return d
	}
	if patch := found.Patch(secrets); len(patch) <= maxPatch {
		d.Patch = patch
	}
	changes, notes := found.Changes(secrets)
	d.Changes, d.Notes = fitted(changes[:min(len(changes), maxChanges)], secrets), notes
	if more := max(0, len(changes)-maxChanges) + max(0, len(notes)-maxChanges); more > 0 {
		d.Notes = append(notes[:min(len(notes), maxChanges)], fmt.Sprintf("and %d more", more))
	}
	return d
}

// fitted cuts long values down to where they differ, and gives each diff an equal part of the room.
func fitted(changes []fields.Change, secrets *redact.Redactor) []plan.Change {
	shown, diffs := fields.Show(changes, secrets), 0
	for _, change := range shown {
		if change.Diff != "" {
			diffs++
		}
	}
	for i, change := range shown {
		if max(len(change.Before), len(change.After)) > maxValue {
			shown[i] = fields.Excerpts(changes[i:i+1], secrets)[0]
		}
		shown[i].Diff = firstLines(change.Diff, maxPatch/max(diffs, 1))
	}
	return shown
}

// firstLines returns as many lines of a diff as fit, and counts the rest.
func firstLines(diff string, room int) string {
	if len(diff) <= room {
		return diff
	}
	end := strings.LastIndexByte(diff[:room], '\n') + 1
	rest := tally.Of(strings.Count(diff[end:], "\n"), "more line")
	return diff[:end] + `\ ` + rest + `; "dunnage diff" shows all` + "\n"
}
