package report

import (
	"fmt"
	"slices"

	"dunnage.dev/dunnage/plan"
)

// summaryLines is the room of a summary. With its headings and the plan's first line, it fits a tall screen.
const summaryLines = 46

// section is one part of a summary.
type section struct {
	title string
	rows  []row
	// inDetails is set if the details have all that the rows do. Otherwise the rows that do not fit follow the summary.
	inDetails bool
}

// row is one fact about a subject. The rows of one subject are written together.
type row struct {
	subject string
	fact    span
	// weight decides which rows come first, and so which get the room.
	weight int
}

// summary writes what a reviewer must know in a screenful, and reports whether there is any such thing.
func (p *page) summary(e *plan.Effects) bool {
	if e == nil {
		return false
	}
	sections := slices.DeleteFunc([]section{
		{"Deleted", deletionRows(e.Deletions), true},
		{"Data rewritten", rewriteRows(e.Rewrites), true},
		{"Workloads", workloadRows(e.Workloads), false},
		{"Permissions gained", permissionRows(e.Permissions), false},
		{"CRDs that lose or tighten something", schemaRows(e.CRDs), true},
	}, func(s section) bool { return len(s.rows) == 0 })
	needs := make([]int, len(sections))
	for i, s := range sections {
		slices.SortStableFunc(s.rows, func(a, b row) int { return b.weight - a.weight })
		needs[i] = len(layOut(s.rows))
	}
	var rest []section
	p.part(essential)
	for i, room := range share(summaryLines, needs, 0) {
		s := sections[i]
		shown := len(s.rows)
		if needs[i] > room {
			shown = 1
			for shown < len(s.rows) && len(layOut(s.rows[:shown+1])) < room {
				shown++
			}
		}
		p.section(s.title, s.rows[:shown])
		if shown == len(s.rows) {
			continue
		}
		p.line(faint.of(fmt.Sprintf("%sand %d more, below", indent, len(s.rows)-shown)))
		if !s.inDetails {
			rest = append(rest, section{title: s.title + ", continued", rows: s.rows[shown:]})
		}
	}
	for _, s := range rest {
		p.part(dangerous)
		p.section(s.title, s.rows)
	}
	return len(sections) > 0
}

func (p *page) section(title string, rows []row) {
	p.gap()
	p.line(bold.of(title + ":"))
	for _, line := range layOut(rows) {
		p.prose(indent+indent+indent, line...)
	}
}

// layOut gives each subject a line, and its facts a line each below it. A lone fact stands beside its subject if there is room.
func layOut(rows []row) (lines [][]span) {
	for _, group := range groupBy(rows, func(row) int { return 1 }, func(r row) string { return r.subject }) {
		subject, fact := plain.of(indent+group[0].subject), group[0].fact
		switch {
		case len(group) == 1 && fact.text == "":
			lines = append(lines, []span{subject})
		case len(group) == 1 && len(subject.text)+len(fact.text) < listWidth:
			lines = append(lines, []span{subject, plain.of(": "), fact})
		default:
			lines = append(lines, []span{subject})
			for _, r := range group {
				lines = append(lines, []span{plain.of(indent + indent), r.fact})
			}
		}
	}
	return lines
}

// share divides some room fairly: small needs are met in full, and the large ones get equal parts of what is left.
// No part is smaller than least, so with very many needs the largest get nothing.
func share(room int, needs []int, least int) []int {
	order, parts := make([]int, len(needs)), make([]int, len(needs))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return needs[a] - needs[b] })
	for n, i := range order {
		part := min(needs[i], max(room/(len(needs)-n), least))
		if part <= room {
			parts[i], room = part, room-part
		}
	}
	return parts
}
