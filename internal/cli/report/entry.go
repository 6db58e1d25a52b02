package report

import (
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// entry is one object of a printed plan, with every step that writes it.
type entry struct {
	steps []shownStep
	// alike is set if the entry is folded, and lists all the objects that it represents.
	alike []bundle.Ref
	// abridged is set if it names only the first few of them.
	abridged bool
}

// shownStep is a step with the reasons for its place in the order, as in "after its CRD".
type shownStep struct {
	plan.Step
	after string
}

func entriesOf(p *plan.Plan) []entry {
	// busy has the steps that write something, or that wait for a step that does.
	busy := map[string]plan.Step{}
	isBusy := func(e plan.Edge) bool {
		_, ok := busy[e.Step]
		return ok
	}
	at := map[bundle.Ref]int{}
	var entries []entry
	for _, s := range p.Steps {
		if s.Action.Writes() || slices.ContainsFunc(s.After, isBusy) {
			busy[s.ID] = s
		}
		if !s.Action.Writes() {
			continue
		}
		s.Changes = withoutDigests(s.Changes)
		shown := shownStep{s, after(s, busy)}
		if i, ok := at[s.Ref]; ok && s.Ref.Name != "" {
			entries[i].steps = append(entries[i].steps, shown)
			continue
		}
		at[s.Ref] = len(entries)
		entries = append(entries, entry{steps: []shownStep{shown}})
	}
	return entries
}

// withoutDigests clears the digests, so that equal changes to different objects compare as equal and can be shown once.
// Each object has a different digest for the same value.
func withoutDigests(changes []plan.Change) []plan.Change {
	changes = slices.Clone(changes)
	for i := range changes {
		changes[i].BeforeDigest = ""
	}
	return changes
}

// maxReasons bounds the reasons on one line. The graph and the JSON have all of them.
const maxReasons = 3

// after gives the reasons for a step's place that a reader would not take for granted.
func after(s plan.Step, busy map[string]plan.Step) string {
	var reasons []string
	for _, edge := range s.After {
		earlier, ok := busy[edge.Step]
		if !ok || routine(s, edge, earlier) {
			continue
		}
		if edge.Reason != "" && !slices.Contains(reasons, edge.Reason) {
			reasons = append(reasons, edge.Reason)
		}
	}
	if len(reasons) > maxReasons {
		reasons = append(reasons[:maxReasons-1], tally.Of(len(reasons)-maxReasons+1, "other"))
	}
	switch last := len(reasons) - 1; last {
	case -1:
		return ""
	case 0:
		return "after " + reasons[0]
	default:
		return "after " + strings.Join(reasons[:last], ", ") + ", and " + reasons[last]
	}
}

// routine reports whether an edge is one that every installer would follow.
func routine(s plan.Step, edge plan.Edge, earlier plan.Step) bool {
	softGate := edge.Soft && earlier.Action == plan.Gate
	sameObject := earlier.Ref == s.Ref && s.Ref != (bundle.Ref{})
	if softGate || sameObject || earlier.Action == plan.Backup {
		return true
	}
	switch earlier.Ref.Group {
	case "rbac.authorization.k8s.io":
		return true
	case "":
		return slices.Contains([]string{"Namespace", "ServiceAccount", "ConfigMap", "Secret"}, earlier.Ref.Kind)
	}
	return false
}

// action is what the steps together do to the object.
func (e entry) action() plan.Action {
	for _, a := range []plan.Action{plan.RunHook, plan.Recreate, plan.Delete, plan.Orphan, plan.Create, plan.Adopt, plan.Restore} {
		if slices.ContainsFunc(e.steps, func(s shownStep) bool { return s.Action == a }) {
			return a
		}
	}
	for _, s := range e.steps {
		if !slices.Contains([]plan.Action{plan.Claim, plan.Unclaim, plan.Forget, plan.Backup, plan.Exempt, plan.Repair}, s.Action) {
			return plan.Update
		}
	}
	return e.steps[len(e.steps)-1].Action
}

// phased reports whether the steps need lines of their own under the object.
func (e entry) phased() bool { return len(e.steps) > 1 || e.steps[0].Action != e.action() }

func (e entry) subject() string {
	first := e.steps[0]
	if len(e.alike) > 0 {
		return tally.Of(len(e.alike), first.Ref.Kind+" object")
	}
	if first.Ref.Name != "" {
		return name(first.Ref)
	}
	return subject(first.Title, first.Ref)
}

// remark returns the text beside the object: the action, if the sign does not tell it, the number of objects, and the
// reasons for its place in the order.
func (e entry) remark() string {
	if e.phased() {
		return ""
	}
	s := e.steps[0]
	var parts []string
	if !slices.Contains([]plan.Action{plan.Create, plan.Update, plan.Delete}, s.Action) {
		parts = append(parts, words(s.Action).todo)
	}
	countInTitle := s.Action == plan.Delete && s.Ref.Name == ""
	if s.Count > 0 && !countInTitle {
		parts = append(parts, tally.Of(s.Count, "object"))
	}
	if s.after != "" {
		parts = append(parts, s.after)
	}
	return strings.Join(parts, ", ")
}
