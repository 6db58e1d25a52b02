// Package preflight finds out, before the first write, whether the server will
// take what the planner has decided. It makes dry runs where they can work, and
// uses the server's schemas where they cannot.
package preflight

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

type checker struct {
	*work.State
	c     *kube.Cluster
	chain *topology.Chain
	// changing holds the items that the run was going to write before any was checked.
	changing map[*work.Item]bool
	// named has the same by their names.
	named map[string][]*work.Item

	mu         sync.Mutex
	unchecked  map[string]*tally.Objects
	warnings   map[string]*tally.Objects
	validators map[*meta.CRD]*crdschema.Validator
	schemas    map[schema.GroupVersion]func() (managedfields.TypeConverter, error)
}

// Check validates every write, scans the stored objects of each CRD that
// narrows, and reports what it finds. An update that would change nothing loses its action.
func Check(ctx context.Context, c *kube.Cluster, s *work.State) error {
	k := &checker{State: s, c: c, chain: planner.Webhooks(s), changing: map[*work.Item]bool{}, named: map[string][]*work.Item{},
		unchecked: map[string]*tally.Objects{}, warnings: map[string]*tally.Objects{},
		validators: map[*meta.CRD]*crdschema.Validator{}, schemas: map[schema.GroupVersion]func() (managedfields.TypeConverter, error){}}
	var written, crds, narrowing []*work.Item
	for _, item := range s.Items {
		if item.Want != nil && item.Action.Writes() && item.Action != plan.Claim {
			written, k.changing[item] = append(written, item), true
			k.named[item.Ref.Name] = append(k.named[item.Ref.Name], item)
			if item.Target != nil {
				crds = append(crds, item)
			}
		}
		if item.Route != nil && len(item.Route.Stages) > 0 {
			narrowing = append(narrowing, item)
		}
	}
	if !s.GoingBack() {
		s.Findings = slices.Concat(s.Findings, serverAge(s.Catalog.Version), planner.NameConflicts(s, crds))
	}
	// An item is changed only once all have been judged, since each judgement looks at the others.
	verdicts, err := kube.Map(ctx, written, func(item *work.Item) (verdict, error) { return k.validate(ctx, item) })
	if err != nil {
		return err
	}
	for i, v := range verdicts {
		k.accept(written[i], v)
	}
	if err := k.scanAll(ctx, narrowing); err != nil {
		return err
	}
	if err := k.checkOwners(ctx); err != nil {
		return err
	}
	if err := k.checkOrphans(ctx); err != nil {
		return err
	}
	if err := k.checkDetached(ctx); err != nil {
		return err
	}
	for _, reason := range slices.Sorted(maps.Keys(k.unchecked)) {
		objects := k.unchecked[reason]
		s.Findings = append(s.Findings, objects.Finding(plan.Finding{Severity: plan.Unchecked, Code: code.NotValidated,
			Summary: fmt.Sprintf("%s: %s", tally.Of(objects.Count(), "object"), reason)})...)
	}
	for _, text := range slices.Sorted(maps.Keys(k.warnings)) {
		s.Findings = append(s.Findings, k.warnings[text].Finding(plan.Finding{Severity: plan.Warning, Code: code.ServerWarning, Summary: "the server warns: " + text})...)
	}
	return nil
}

// verdict is what the check of one item found.
type verdict struct {
	findings plan.Findings
	// exact is set when the server has said what an update changes.
	exact, noOp bool
	// owners is set when the update would change which fields the release owns.
	owners  bool
	changes []fields.Change
	unions  []string
	// immutable names what cannot be changed in an object that could be created as the bundle has it.
	immutable []string
}

func (k *checker) accept(item *work.Item, v verdict) {
	for _, f := range v.findings {
		if k.GoingBack() {
			f.Severity = plan.Warning // It was there before, and trying is better than staying half way.
		}
		k.Report(f)
	}
	if item.Unions = v.unions; v.exact {
		item.Changes = v.changes
	}
	switch {
	case v.noOp:
		item.Action, item.Notes, item.Differs = plan.None, nil, v.owners
	case v.exact && len(v.changes) == 0 && item.Action == plan.Update:
		item.Notes = []string{"no value changes; only which fields the release owns"}
	case len(v.immutable) > 0:
		planner.DecideImmutable(k.State, item, v.immutable)
	}
}

func (k *checker) note(in map[string]*tally.Objects, text string, item *work.Item, detail string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if in[text] == nil {
		in[text] = &tally.Objects{}
	}
	in[text].Add(item.Ref, detail)
}
