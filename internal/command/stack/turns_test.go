package stack

import (
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// pair returns a group of the members a and b, each with one step.
func pair(ofA, ofB plan.Step) (g *group, a, b *member) {
	g = &group{members: membersOf(fileWith("", "shop", "a b").Releases)}
	for i, step := range []plan.Step{ofA, ofB} {
		m := g.members[i]
		step.ID = "only"
		m.group, m.plan, m.leaves = g, &plan.Plan{Steps: []plan.Step{step}}, model.InTurn()
		if step.Action == plan.Delete {
			m.leaves.Objects[step.Ref] = nil
		}
	}
	return g, g.members[0], g.members[1]
}

func TestAGroupLocksInOneOrderWhetherOrNotItsNamespaceExists(t *testing.T) {
	t.Parallel()
	namespace := meta.NamespaceRef("shop")
	for _, action := range []plan.Action{plan.Create, plan.None} {
		g, a, b := pair(plan.Step{Action: plan.None}, plan.Step{Action: action, Ref: namespace})
		a.uses = []use{{relation: livesInNamespace, provider: b, provided: namespace}}
		if findings := g.orderSteps(&platform{}); len(findings) > 0 || g.turns.starts[0] != b {
			t.Errorf("%s: b does not start first; the findings are %v", action, findings)
		}
	}
}

func TestAGroupPrunesWhatIsUsedAfterItsUsers(t *testing.T) {
	t.Parallel()
	thing := bundle.Ref{Group: "example.com", Kind: "Thing", Namespace: "old", Name: "t"}
	for _, used := range []bundle.Ref{meta.NamespaceRef("old"), {Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "operator"}} {
		g, a, b := pair(plan.Step{Action: plan.Delete, Ref: used}, plan.Step{Action: plan.Delete, Ref: thing})
		if findings := g.orderSteps(&platform{}); len(findings) > 0 {
			t.Fatal(findings)
		}
		if before := g.turns.before(turn{a, "only"}); len(before) != 1 || before[0].turn != (turn{b, "only"}) {
			t.Errorf("%s waits for %v", used, before)
		}
	}
}

func TestAGroupCannotShareACRDThatOneMemberKeepsLocked(t *testing.T) {
	t.Parallel()
	crd := meta.CRDRef("things.example.com")
	g, _, b := pair(plan.Step{Action: plan.Migrate, Ref: crd}, plan.Step{Action: plan.None, Ref: crd})
	b.objects = map[bundle.Ref]bundle.Object{crd: {}}
	if findings := g.orderSteps(&platform{}); !findings.Refused() {
		t.Errorf("got %v", findings)
	}
}
