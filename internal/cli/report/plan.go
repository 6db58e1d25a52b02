package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// Cluster says where a command works.
type Cluster struct {
	Context string `json:"context,omitempty"`
	Server  string `json:"server"`
}

// String returns "context (server)", or the server alone.
func (c Cluster) String() string {
	if c.Context == "" {
		return c.Server
	}
	return c.Context + " (" + c.Server + ")"
}

// Plan is a plan and the cluster that it is for.
type Plan struct {
	Cluster Cluster `json:"cluster"`
	*plan.Plan
	Error string `json:"error,omitempty"`
	// Unfold has the text show what is harmless too.
	Unfold bool `json:"-"`
}

func (d Plan) print(p *page) {
	d.printHeading(p)
	if p.summary(d.Summary) {
		p.gap()
		p.line(bold.of("Details:"))
	} else {
		p.gap()
	}
	d.printDetails(p)
}

func (d Plan) printHeading(p *page) {
	p.part(essential)
	needsNoRelease := d.Operation == plan.OpCRDs || d.Operation == plan.OpDelete
	if needsNoRelease && d.From == 0 {
		p.prose(indent, plain.of("No release, on "), bold.of(d.Cluster.String()), plain.of(", with namespace "), bold.of(d.Release.Namespace))
	} else {
		p.prose(indent, plain.of("Release "), bold.of(d.Release.String()), plain.of(" on "), bold.of(d.Cluster.String()),
			plain.of(", "+revisions(d.Plan)))
	}
}

// printDetails writes each object's changes, the most consequential first, and then the findings and the verdict.
func (d Plan) printDetails(p *page) {
	all := entriesOf(d.Plan)
	verdict := closing(d.Plan, all)
	folded := fold(all, d.Unfold)
	rank := ranking(d.Summary)
	slices.SortStableFunc(folded.entries, func(a, b entry) int { return cmp.Compare(rank(a), rank(b)) })
	column := remarkColumn(folded.entries)
	for _, e := range folded.entries {
		p.part(importanceOf(e, rank(e)))
		p.entry(e, column)
	}
	p.folds(folded)
	p.findings(d.Findings)
	p.part(essential)
	if len(all) > 0 || !d.Findings.Refused() {
		p.gap()
		p.prose("", bold.of(verdict))
	}
}

func revisions(p *plan.Plan) string {
	switch {
	case p.Operation == plan.OpDelete:
		return fmt.Sprintf("deleting revision %d", p.From)
	case p.Operation == plan.OpForget:
		return fmt.Sprintf("forgetting revision %d", p.From)
	case p.Operation == plan.OpRollback && p.To == 0:
		return fmt.Sprintf("rollback, revision %d -> not installed", p.From)
	case p.From == 0:
		return "new, revision " + fmt.Sprint(max(p.To, 1))
	case p.From == p.To:
		return fmt.Sprintf("revision %d", p.From)
	case p.BackTo != 0:
		return fmt.Sprintf("revision %d -> %d, which rolls back to revision %d", p.From, p.To, p.BackTo)
	case p.Operation == plan.OpRollback:
		return fmt.Sprintf("rollback, revision %d -> %d", p.From, p.To)
	default:
		return fmt.Sprintf("revision %d -> %d", p.From, p.To)
	}
}

// closing returns the last line of a plan, which counts its objects by action.
func closing(p *plan.Plan, entries []entry) string {
	if !p.HasChanges() {
		return "No changes."
	}
	parts, written := countsOf(entries)
	if len(parts) == 0 {
		return "No object changes; only the release's record does."
	}
	unchanged := map[bundle.Ref]bool{}
	for _, s := range p.Steps {
		if s.Action == plan.None && s.Ref != (bundle.Ref{}) && !written[s.Ref] {
			unchanged[s.Ref] = true
		}
	}
	// In a refused plan, the action None may also mean that the object was refused.
	if len(unchanged) > 0 && !p.Findings.Refused() {
		parts = append(parts, fmt.Sprintf("%d unchanged", len(unchanged)))
	}
	return "Plan: " + strings.Join(parts, ", ") + "."
}

// countsOf words how many objects have each action, and returns the objects that are written.
func countsOf(entries []entry) ([]string, map[bundle.Ref]bool) {
	counts := map[plan.Action]int{}
	written := map[bundle.Ref]bool{}
	for _, e := range entries {
		if first := e.steps[0]; first.Ref.Name != "" || first.Action == plan.Backup {
			counts[e.action()]++
			written[first.Ref] = true
		} else {
			counts[e.action()] += first.Count
		}
	}
	var parts []string
	counted := []plan.Action{
		plan.Create, plan.Update, plan.Adopt, plan.Recreate, plan.Restore, plan.Delete, plan.Orphan, plan.Claim, plan.Unclaim, plan.Forget,
	}
	for _, a := range counted {
		if counts[a] > 0 {
			parts = append(parts, fmt.Sprintf("%d to %s", counts[a], words(a).todo))
		}
	}
	if n := counts[plan.RunHook]; n > 0 {
		parts = append(parts, tally.Of(n, "hook")+" to run")
	}
	if n := counts[plan.Backup]; n > 0 {
		parts = append(parts, tally.Of(n, "backup"))
	}
	return parts, written
}

// maxColumn keeps one long name from pushing every remark off the screen.
const maxColumn = 56

func remarkColumn(entries []entry) int {
	column := 0
	for _, e := range entries {
		if width := plain.of(e.subject()).width(); e.remark() != "" && width <= maxColumn {
			column = max(column, width)
		}
	}
	return column
}

func (p *page) entry(e entry, column int) {
	sign := words(e.action()).sign
	title := signTone(sign).of(sign + " " + e.subject())
	p.remarked(indent, title, column+2, e.remark())
	if len(e.alike) > 0 {
		p.list(indent, e.members())
	}
	if !e.phased() {
		p.detail(indent, e.steps[0].Step)
		return
	}
	column = 0
	for _, s := range e.steps {
		column = max(column, len(indent)+len(phase(s.Step)))
	}
	for _, s := range e.steps {
		p.remarked(indent+indent, plain.of(indent+phase(s.Step)), column, s.after)
		p.detail(indent+indent, s.Step)
	}
}

// remarked writes a remark beside its title, or below it where the screen is too narrow.
func (p *page) remarked(margin string, title span, column int, remark string) {
	gap := pad(max(column-title.width(), 0) + 3)
	if remark != "" && !p.fits(title, gap, faint.of(remark)) {
		p.line(title)
		p.block(margin, faint, remark)
		return
	}
	p.line(title, gap, faint.of(remark))
}

func phase(s plan.Step) string {
	if s.Count == 0 {
		return words(s.Action).todo
	}
	return words(s.Action).todo + " (" + tally.Of(s.Count, "object") + ")"
}

func (p *page) detail(margin string, s plan.Step) {
	for _, note := range s.Notes {
		sign, _, _ := strings.Cut(note, " ") // A note that starts with a sign is coloured as a line of a diff.
		p.block(margin, signTone(sign), note)
	}
	if len(s.Takes) > 0 {
		p.block(margin, red, "also deletes: "+kindCounts(s.Takes))
	}
	p.changes(margin, s.Changes)
}

// changes writes a short change on one line. A long one gets a diff, or a line for each of its values.
func (p *page) changes(margin string, changes []plan.Change) {
	isShort := func(c plan.Change) bool { return c.Diff == "" && len(c.Before)+len(c.After) <= listWidth }
	column := 0
	for _, c := range changes {
		if width := plain.of(c.Field).width(); width <= maxColumn && isShort(c) {
			column = max(column, width)
		}
	}
	for _, c := range changes {
		field := plain.of(c.Field)
		line := append([]span{plain.of(margin), field, pad(max(column-field.width(), 0) + 2)}, values(c)...)
		if isShort(c) && p.fits(line...) {
			p.line(line...)
			continue
		}
		p.line(plain.of(margin), field)
		switch {
		case c.Diff != "":
			p.patch(margin+indent, c.Diff)
		case isShort(c):
			p.prose(margin+indent, append([]span{plain.of(margin + indent)}, values(c)...)...)
		default:
			p.longValue(margin+indent, red, "-", c.Before)
			p.longValue(margin+indent, green, "+", c.After)
		}
	}
}

func (p *page) longValue(margin string, t tone, sign, value string) {
	if value != "" {
		p.line(plain.of(margin), t.of(sign+value))
	}
}

// patch writes a unified diff, with no line wrapped or cut.
func (p *page) patch(margin, text string) {
	tones := map[byte]tone{'+': green, '-': red, '@': faint, '\\': faint}
	for line := range strings.Lines(text) {
		p.line(plain.of(margin), tones[line[0]].of(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", indent)))
	}
}

// kindCounts words counts of objects, as in "3 Pod, 1 Secret".
func kindCounts(counts []plan.KindCount) string {
	parts := make([]string, len(counts))
	for i, c := range counts {
		parts[i] = fmt.Sprintf("%d %s", c.Count, c.Kind)
	}
	return strings.Join(parts, ", ")
}

func values(c plan.Change) []span {
	if c.Before == "" && c.After == "" {
		return []span{faint.of("changes")}
	}
	side := func(t tone, value string) span {
		if value == "" {
			t = faint
		}
		return t.of(cmp.Or(value, "(none)"))
	}
	return []span{side(red, c.Before), faint.of(" -> "), side(green, c.After)}
}
