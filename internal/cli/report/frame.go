package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/charmbracelet/x/ansi"
)

// frame returns the lines that show the work under way. They fit the screen
// with room to spare, as a line that wraps or scrolls away cannot be erased.
func (p *Progress) frame(now time.Time, width, height int) []string {
	elapsed := now.Sub(p.began)
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	head := []span{cyan.of(string(spinner[int(elapsed/frameTime)%len(spinner)])), bold.of(" " + p.title)}
	if p.total > 0 {
		head = append(head, plain.of(fmt.Sprintf("  %d of %d", p.done, p.total)))
	}
	if elapsed >= time.Second {
		head = append(head, faint.of("  "+elapsed.Truncate(time.Second).String()))
	}
	rows := [][]span{head}

	var settled []*task
	for _, t := range p.tasks {
		if now.Sub(t.began) >= settleTime {
			settled = append(settled, t)
		}
	}
	slices.SortFunc(settled, func(a, b *task) int { return cmp.Or(a.began.Compare(b.began), cmp.Compare(a.label, b.label)) })
	room := height - 3 // Three lines are for the title, for "and N more" and for the cursor.
	for i, t := range settled {
		label, detail := plain.of("  "+t.label), faint.of("  "+t.detail)
		next := [][]span{{label, detail}}
		if t.detail != "" && label.width()+detail.width() >= width {
			next = [][]span{{label}, {plain.of(indent), detail}}
		}
		room -= len(next)
		if room < 0 || i == maxTasks {
			rows = append(rows, []span{faint.of(fmt.Sprintf("  and %d more", len(settled)-i))})
			break
		}
		rows = append(rows, next...)
	}

	lines := make([]string, min(len(rows), max(height-1, 0)))
	for i := range lines {
		lines[i] = ansi.Truncate(p.style.render(rows[i]...), width-1, "…")
	}
	return lines
}
