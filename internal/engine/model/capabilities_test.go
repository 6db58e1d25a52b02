package model_test

import (
	"testing"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

func TestCapabilities(t *testing.T) {
	withCRD := &record.Record{Inventory: []record.Entry{{Ref: meta.CRDRef("widgets.example.com")}}}
	type can = model.Capabilities
	for name, c := range map[string]struct {
		model.Request
		mode model.Mode
		want can
	}{
		"an upgrade": {
			Request: model.Request{Operation: plan.OpUpgrade},
			want:    can{Recorded: true, AppliesSource: true, OwnsCRDs: true, RunsHooks: true, MayRollBack: true},
		},
		"its automatic rollback": {
			Request: model.Request{Operation: plan.OpRollback, RollbackTo: 1, FailedRevision: 2},
			want:    can{Recorded: true, OwnsCRDs: true, RunsHooks: true, RollsBack: true, MustFinish: true},
		},
		"that of a first install": {
			Request: model.Request{Operation: plan.OpRollback, FailedRevision: 1},
			want:    can{Recorded: true, OwnsCRDs: true, EndsRelease: true, RollsBack: true, MustFinish: true},
		},
		"a delete": {
			Request: model.Request{Operation: plan.OpDelete},
			want:    can{Recorded: true, OwnsCRDs: true, RunsHooks: true, Uninstalls: true, EndsRelease: true},
		},
		"one that skips a CRD": {
			Request: model.Request{Operation: plan.OpDelete, Record: withCRD, Policy: model.Policy{SkipCRDs: true}},
			want:    can{Recorded: true, OwnsCRDs: true, RunsHooks: true, Uninstalls: true},
		},
		"a forget": {
			Request: model.Request{Operation: plan.OpForget},
			want:    can{Recorded: true, OwnsCRDs: true, HandsOver: true, EndsRelease: true},
		},
		"the first phase of crds apply": {
			Request: model.Request{Operation: plan.OpCRDs, Policy: model.Policy{OnlyCRDs: true}},
			mode:    model.Mode{Unrecorded: true, WidenPhase: true},
			want:    can{OnlyWidens: true},
		},
	} {
		if got := model.CapabilitiesOf(c.Request, c.mode); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
