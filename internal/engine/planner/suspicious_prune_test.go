package planner

import (
	"strings"
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/inputs"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// upgradeOf is an upgrade of ConfigMaps. A name begins with "-" if it is pruned, "+" if it is new, "hook" for
// a hook that is dropped, "failed" for what a failed run has left, and "crd" for a CRD that stays.
func upgradeOf(names string) *model.Decisions {
	s := &model.Decisions{Desired: &model.Desired{Request: model.Request{
		Capabilities: model.Capabilities{AppliesSource: true},
		Operation:    plan.OpUpgrade, Release: plan.Release{Namespace: "shop", Name: "app"}, Bundle: &bundle.Bundle{},
		Record: &record.Record{Revisions: []record.Revision{{Revision: plan.Revision{Number: 1, State: plan.Succeeded}}}},
	}}}
	for _, name := range strings.Fields(names) {
		ref := bundle.Ref{Kind: "ConfigMap", Name: strings.TrimLeft(name, "+-")}
		item := &model.Item{DesiredItem: model.DesiredItem{Ref: ref, Desired: &model.DesiredObject{}, Entry: &record.Entry{Since: 1}}}
		switch {
		case name[0] == '+':
			item.Entry = nil
		case name[0] == '-':
			item.Desired, item.Action = nil, plan.Delete
		case strings.HasPrefix(name, "hook"):
			item.Desired, item.Action, item.Entry.Hook = nil, plan.Delete, true
		case strings.HasPrefix(name, "failed"):
			item.Desired, item.Action, item.Entry.Since = nil, plan.Delete, 2
		case strings.HasPrefix(name, "crd"):
			item.Ref = meta.CRDRef(name)
		}
		s.Items = append(s.Items, item)
	}
	return s
}

func TestPruningMostOfAReleaseIsRefused(t *testing.T) {
	for names, wantCount := range map[string]int{
		"a -b -c":                                     2,
		"-a -b +c +d":                                 2,
		"crd1 crd2 crd3 -a -b":                        2,
		"a -x-1 -x-2 -x-3 -b +x-4":                    3,
		"-x-postgres -y-db +x-sqlite +y-ca":           2,
		"-x-m4kt7hbc9g -y-v1.2 +x-fghkmtbcdf +y-v1.3": 0,
		"a b -c -d":                                   0,
		"-a +b":                                       0,
		"crd1 -a":                                     0,
		"a -x-1f -y-2c +x-9d +y-07":                   0,
		"a hook1 hook2":                               0,
		"a failed1 failed2":                           0,
	} {
		s := upgradeOf(names)
		checkSuspiciousPrune(s)
		count := 0
		if s.Findings.Refused() {
			count = s.Findings[0].Count
		}
		if count != wantCount {
			t.Errorf("%s: got %+v, want a refusal of %d objects", names, s.Findings, wantCount)
		}
	}
}

func TestAnIntendedPruneGoesAhead(t *testing.T) {
	for name, c := range map[string]struct {
		operation plan.Operation
		permitFor string
		refused   bool
	}{
		"a permit":                   {plan.OpUpgrade, "app", false},
		"a permit with a namespace":  {plan.OpUpgrade, "shop/app", false},
		"another release's permit":   {plan.OpUpgrade, "other", true},
		"a rollback needs no permit": {plan.OpRollback, "other", false},
	} {
		s := upgradeOf("a -b -c")
		s.Operation, s.Allow = c.operation, []plan.Permit{{Code: code.SuspiciousPrune, Object: c.permitFor}}
		s.Capabilities = model.CapabilitiesOf(s.Request, model.Mode{})
		checkSuspiciousPrune(s)
		if s.Findings.Refused() != c.refused {
			t.Errorf("%s: got %+v", name, s.Findings)
		}
	}
}

func TestASourceMayBeLeftOutToPruneOneCustomResource(t *testing.T) {
	for pruned, refused := range map[bundle.Ref]bool{
		{Group: "example.com", Kind: "Database", Name: "main"}: false,
		{Kind: "Secret", Name: "main"}:                         true,
	} {
		s := upgradeOf("a b -c")
		s.Items[2].Ref = pruned
		last := &s.Record.Revisions[0]
		last.Sources, s.Bundle.Sources = []bundle.Source{{}}, []bundle.Source{{}}
		inputs.Inputs{Sources: []inputs.Source{{Name: "app"}, {Name: "db"}}}.AttachTo(last.Sources)
		inputs.Inputs{Sources: []inputs.Source{{Name: "app"}}}.AttachTo(s.Bundle.Sources)
		checkSuspiciousPrune(s)
		if s.Findings.Refused() != refused {
			t.Errorf("%s: got %+v", pruned, s.Findings)
		}
	}
}
