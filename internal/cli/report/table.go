package report

import "strings"

// table writes rows in aligned columns.
func (p *page) table(margin string, rows [][]span) {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], cell.width())
		}
	}
	for _, row := range rows {
		line := []span{plain.of(margin)}
		for i, cell := range row {
			line = append(line, cell)
			if i < len(row)-1 {
				line = append(line, pad(widths[i]-cell.width()+3))
			}
		}
		p.line(line...)
	}
}

func heading(names ...string) []span {
	row := make([]span, len(names))
	for i, name := range names {
		row[i] = faint.of(name)
	}
	return row
}

func pad(columns int) span { return plain.of(strings.Repeat(" ", max(columns, 0))) }
