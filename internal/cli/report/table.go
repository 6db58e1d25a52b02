package report

import "strings"

// table writes rows in aligned columns.
func (p *page) table(margin string, rows [][]span) {
	for _, line := range aligned(margin, rows) {
		p.line(line...)
	}
}

// aligned returns the lines of a table.
func aligned(margin string, rows [][]span) (lines [][]span) {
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
		lines = append(lines, line)
	}
	return lines
}

func heading(names ...string) []span {
	row := make([]span, len(names))
	for i, name := range names {
		row[i] = faint.of(name)
	}
	return row
}

func pad(columns int) span { return plain.of(strings.Repeat(" ", max(columns, 0))) }
