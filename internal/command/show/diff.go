package show

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/plan"
)

// Diff is what differs between two revisions.
type Diff struct {
	Release plan.Release `json:"release"`
	From    int          `json:"from"`
	To      int          `json:"to"`
	// Summary says what going from the one to the other does.
	Summary *plan.Effects `json:"summary"`
	// Values is empty if release 0.1.0 stored only one of the two, since that did not keep all values.
	Values      []ValuesDiff `json:"values"`
	Differences []ObjectDiff `json:"differences"`
}

// ValuesDiff is a change to the values that one chart was given.
type ValuesDiff struct {
	Chart string `json:"chart"`
	// Patch is the unified diff of their YAML. It is empty if only hidden values differ.
	Patch string `json:"patch"`
}

// ObjectDiff is one object that differs. No value is cut short.
type ObjectDiff struct {
	Ref bundle.Ref `json:"object"`
	// Action is create, update or delete.
	Action plan.Action `json:"action"`
	// Changes are the fields of an update. Notes describe the change to a CRD's spec.
	Changes []plan.Change `json:"changes,omitempty"`
	Notes   []string      `json:"notes,omitempty"`
	// Patch is the unified diff of its YAML. It is empty if only hidden values differ.
	Patch string `json:"patch"`
}

// Diff compares two revisions. Zero has the meaning that it has for Revision.
func (r *Release) Diff(ctx context.Context, from, to int) (*Diff, error) {
	before, err := r.Revision(ctx, from)
	if err != nil {
		return nil, err
	}
	after, err := r.Revision(ctx, to)
	if err != nil {
		return nil, err
	}
	served, err := r.cluster.Catalog(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the cluster's kinds: %w", err)
	}
	d := &Diff{Release: r.name, From: before.Number, To: after.Number, Differences: []ObjectDiff{}}
	d.Values, err = r.diffValues(before, after)
	if err != nil {
		return nil, err
	}
	old, current := *before.bundle, *after.bundle
	if before.LacksDetails() == after.LacksDetails() {
		old.Objects, current.Objects = slices.Concat(old.Objects, before.details.Tests()), slices.Concat(current.Objects, after.details.Tests())
	}
	secrets := r.redactor()
	differences := r.engine.Compare(&old, &current, served)
	d.Summary = r.engine.Summarize(differences, &current, served, secrets)
	for _, found := range differences {
		changes, notes := found.Changes(secrets)
		d.Differences = append(d.Differences, ObjectDiff{
			Ref: found.Ref, Action: found.Action, Changes: fields.Show(changes, secrets), Notes: notes, Patch: found.Patch(secrets),
		})
	}
	return d, nil
}

func (r *Release) diffValues(before, after *Revision) ([]ValuesDiff, error) {
	diffs := []ValuesDiff{}
	if before.LacksDetails() != after.LacksDetails() {
		return diffs, nil
	}
	// A value that is secret in either revision is hidden in both.
	var given [2]Values
	secret := Values{}
	for i, revision := range []*Revision{before, after} {
		charts, err := revision.charts()
		if err != nil {
			return nil, err
		}
		given[i] = Values{}
		for _, chart := range charts {
			name := chart.Key.Name()
			given[i][name], secret[name] = chart.Values, union(secret[name], chart.Secret)
		}
	}
	secrets := r.redactor()
	for _, name := range slices.Sorted(maps.Keys(secret)) {
		old, current := given[0][name], given[1][name]
		if differ(old, current) {
			patch := engine.PatchOf(secrets.Values(old, secret[name]), secrets.Values(current, secret[name]))
			diffs = append(diffs, ValuesDiff{Chart: name, Patch: patch})
		}
	}
	return diffs, nil
}
