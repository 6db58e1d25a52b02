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
	"k8s.io/apimachinery/pkg/util/sets"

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
	cluster *kube.Cluster
	chain   *topology.Chain
	// changingAdmission has the release's policies and webhooks that judge a dry run now, and that the run changes.
	changingAdmission []model.AdmissionChange
	// named has the items that the run writes, and those that it deletes in order to free a unique value, by their names.
	named map[string][]*model.Item
	// taken has the unique values that each item takes from another.
	taken map[*model.Item][]topology.UniqueValue
	// acceptedEarlier comes from the plan that was made ahead of this one, if there was one.
	acceptedEarlier model.AcceptedCRDs

	mu         sync.Mutex
	accepted   model.AcceptedCRDs
	unchecked  map[string]*tally.Objects
	warnings   map[string]*tally.Objects
	noted      sets.Set[notedItem]
	validators map[*meta.CRD]*crdschema.Validator
	schemas    map[schema.GroupVersion]func() (managedfields.TypeConverter, error)
}

// DryRun checks each write of a desired object. The CRDs that were accepted earlier may be nil.
func DryRun(ctx context.Context, c *kube.Cluster, decisions *model.Decisions, earlier model.AcceptedCRDs) (model.Verdicts, error) {
	v := &validator{
		Decisions: decisions, cluster: c, chain: decisions.Webhooks(), named: map[string][]*model.Item{},
		acceptedEarlier: earlier, accepted: model.AcceptedCRDs{},
		unchecked: map[string]*tally.Objects{}, warnings: map[string]*tally.Objects{},
		taken:      map[*model.Item][]topology.UniqueValue{},
		noted:      sets.New[notedItem](),
		validators: map[*meta.CRD]*crdschema.Validator{},
		schemas:    map[schema.GroupVersion]func() (managedfields.TypeConverter, error){},
	}
	v.changingAdmission = slices.Concat(decisions.PolicyChanges(), decisions.WebhookChanges())
	var written []*model.Item
	for _, item := range decisions.Items {
		if item.SendsDesired() {
			written = append(written, item)
			v.named[item.Ref.Name] = append(v.named[item.Ref.Name], item)
		}
	}
	v.noteHandovers()
	each, err := kube.Map(ctx, written, func(item *model.Item) (model.Verdict, error) {
		if values := v.taken[item]; len(values) > 0 && !item.KindPending {
			return v.validateSuccessor(ctx, item, values)
		}
		return v.validate(ctx, item)
	})
	if err != nil {
		return model.Verdicts{}, err
	}
	verdicts := model.Verdicts{ByRef: make(map[bundle.Ref]model.Verdict, len(written)), Findings: v.notes()}
	for i, item := range written {
		verdicts.ByRef[item.Ref] = each[i]
	}
	if !expectsPolicy(decisions.Expected) {
		verdicts.AcceptedCRDs = v.accepted
	}
	if !decisions.MustFinish {
		verdicts.Findings = append(serverAge(decisions.Catalog.Version), verdicts.Findings...)
	}
	return verdicts, nil
}

// notes returns a finding for each reason why objects could not be checked, and for each warning of the server.
func (v *validator) notes() (findings plan.Findings) {
	for _, reason := range slices.Sorted(maps.Keys(v.unchecked)) {
		objects := v.unchecked[reason]
		summary := fmt.Sprintf("%s: %s", tally.Of(objects.Count(), "object"), reason)
		findings = append(findings, objects.Finding(plan.Finding{Severity: plan.Unchecked, Code: code.NotValidated, Summary: summary})...)
	}
	for _, text := range slices.Sorted(maps.Keys(v.warnings)) {
		warning := plan.Finding{Severity: plan.Warning, Code: code.ServerWarning, Summary: "the server warns: " + text}
		findings = append(findings, v.warnings[text].Finding(warning)...)
	}
	return findings
}

// notedItem is an item that is counted under a text. The server may repeat a warning: for each field, and in each dry run of a CRD.
type notedItem struct {
	text string
	item *model.Item
}

// note adds an item to the group of objects that share a text, which is a reason or a warning.
func (v *validator) note(in map[string]*tally.Objects, text string, item *model.Item, detail string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.noted.Has(notedItem{text, item}) {
		return
	}
	v.noted.Insert(notedItem{text, item})
	if in[text] == nil {
		in[text] = &tally.Objects{}
	}
	in[text].Add(item.Ref, detail)
}
