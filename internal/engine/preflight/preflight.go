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

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// validator checks the writes of the desired objects.
type validator struct {
	*model.Decisions
	c     *kube.Cluster
	chain *topology.Chain
	// named has the items that the run writes, by their names.
	named map[string][]*model.Item

	mu         sync.Mutex
	unchecked  map[string]*tally.Objects
	warnings   map[string]*tally.Objects
	validators map[*meta.CRD]*crdschema.Validator
	schemas    map[schema.GroupVersion]func() (managedfields.TypeConverter, error)
}

// DryRun checks each write of a desired object.
func DryRun(ctx context.Context, c *kube.Cluster, decisions *model.Decisions) (model.Verdicts, error) {
	k := &validator{
		Decisions: decisions, c: c, chain: decisions.Webhooks(), named: map[string][]*model.Item{},
		unchecked: map[string]*tally.Objects{}, warnings: map[string]*tally.Objects{},
		validators: map[*meta.CRD]*crdschema.Validator{},
		schemas:    map[schema.GroupVersion]func() (managedfields.TypeConverter, error){},
	}
	var written []*model.Item
	for _, item := range decisions.Items {
		if item.SendsDesired() {
			written = append(written, item)
			k.named[item.Ref.Name] = append(k.named[item.Ref.Name], item)
		}
	}
	each, err := kube.Map(ctx, written, func(item *model.Item) (model.Verdict, error) { return k.validate(ctx, item) })
	if err != nil {
		return model.Verdicts{}, err
	}
	verdicts := model.Verdicts{ByRef: make(map[bundle.Ref]model.Verdict, len(written)), Findings: k.notes()}
	for i, item := range written {
		verdicts.ByRef[item.Ref] = each[i]
	}
	if !decisions.MustFinish {
		verdicts.Findings = append(serverAge(decisions.Catalog.Version), verdicts.Findings...)
	}
	return verdicts, nil
}

// notes returns a finding for each reason why objects could not be checked, and for each warning of the server.
func (k *validator) notes() (findings plan.Findings) {
	for _, reason := range slices.Sorted(maps.Keys(k.unchecked)) {
		objects := k.unchecked[reason]
		summary := fmt.Sprintf("%s: %s", tally.Of(objects.Count(), "object"), reason)
		findings = append(findings, objects.Finding(plan.Finding{Severity: plan.Unchecked, Code: code.NotValidated, Summary: summary})...)
	}
	for _, text := range slices.Sorted(maps.Keys(k.warnings)) {
		warning := plan.Finding{Severity: plan.Warning, Code: code.ServerWarning, Summary: "the server warns: " + text}
		findings = append(findings, k.warnings[text].Finding(warning)...)
	}
	return findings
}

func (k *validator) note(in map[string]*tally.Objects, text string, item *model.Item, detail string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if in[text] == nil {
		in[text] = &tally.Objects{}
	}
	in[text].Add(item.Ref, detail)
}
