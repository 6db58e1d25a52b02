package preflight

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"dunnage.dev/dunnage/internal/crd/ownerrefs"
	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// checkOrphans refuses --instances orphan where a dependent cannot lose its owner reference without losing a field too.
func (c *checker) checkOrphans(ctx context.Context) (findings plan.Findings, _ error) {
	owners := c.Orphaned()
	if len(owners) == 0 {
		return nil, nil
	}
	orphaning, err := ownerrefs.FindDependents(ctx, c.cluster, c.Catalog, owners)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	lossy := map[string]*tally.Objects{} // By the name of their CRD.
	var forbidden tally.Objects
	// Any other failure is left to the walk, which first deletes the release's own webhooks.
	err = kube.ForEach(ctx, orphaning.Dependents.Objects, func(dependent catalog.Object) error {
		err := orphaning.Try(ctx, dependent)
		if kube.ForbiddenByRBAC(err) {
			forbidden.Add(dependent.Ref(), err.Error())
		}
		if writer.IsLoss(err) {
			mu.Lock()
			defer mu.Unlock()
			name := dependent.Kind.CRDName()
			if lossy[name] == nil {
				lossy[name] = &tally.Objects{}
			}
			lossy[name].Add(dependent.Ref(), err.Error())
		}
		return nil
	})
	for _, name := range slices.Sorted(maps.Keys(lossy)) {
		findings = append(findings, lossy[name].Finding(plan.Finding{Severity: plan.Error, Code: code.RewriteLoses, Ref: meta.CRDRef(name),
			Summary: tally.Of(lossy[name].Count(), "object") +
				" cannot be orphaned, because the write that takes an owner reference off may drop fields",
			Hint: fmt.Sprintf("Make the storage version keep those fields. Or give them up first, after a backup: "+
				"dunnage crds migrate %s --allow %s=%[1]s", name, code.RewriteLoses)})...)
	}
	severity := plan.Error
	if c.Preview {
		severity = plan.Unchecked
	}
	findings = append(findings, forbidden.Finding(plan.Finding{Severity: severity, Code: code.Forbidden,
		Summary: "you may not take the owner references off " + tally.Of(forbidden.Count(), "object") + " that would be orphaned",
		Hint:    "Use an account that may get and patch them"})...)
	return append(findings, c.unlistedDependents(orphaning.Dependents.Unlisted)...), err
}

// unlistedDependents reports the kinds whose dependents are left to the garbage collector.
// It writes through the preferred version, and so drops the fields that this version lacks.
func (c *checker) unlistedDependents(unlisted []catalog.Unlisted) plan.Findings {
	var details []string
	for _, u := range unlisted {
		if !meta.BuiltIn(u.Group) && len(c.Catalog.Kinds[u.GroupKind].Versions) > 1 {
			details = append(details, u.String())
		}
	}
	if len(details) == 0 {
		return nil
	}
	return plan.Findings{{Severity: plan.Unchecked, Code: code.RewriteLoses, Details: tally.First(details),
		Summary: "some kinds cannot be searched for dependents; the garbage collector orphans those, and may drop fields as it does",
		Hint:    "Use an account that may list them"}}
}
