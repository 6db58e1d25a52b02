package drawing

import (
	"cmp"
	"fmt"
	"slices"
	"unicode/utf8"
)

// Sizes in pixels. The letter widths are generous averages for the font sizes in the style sheet.
const (
	margin      = 12
	boxHeight   = 42
	boxPadding  = 42 // The space around the text, including the health icon.
	rowGap      = 10
	bendWidth   = 56
	labelHeight = 17
	smallLetter = 5.9
	nameLetter  = 7.0
	sweeps      = 12
)

// slot is a place in a column: for a box, or for the lines from one box that pass through.
type slot struct {
	box         *Box
	column      int
	height      float64
	centre      float64
	left, right []*slot
}

type column struct {
	slots []*slot
	// The column's labels begin at start, and its boxes at x.
	start, x, width int
}

func (d *Drawing) layOut() {
	depths := d.depths()
	var columns []*column
	add := func(s *slot) *slot {
		for len(columns) <= s.column {
			columns = append(columns, &column{})
		}
		columns[s.column].slots = append(columns[s.column].slots, s)
		return s
	}
	labels, slots := map[*Box][]*Label{}, map[*Box]*slot{}
	for _, label := range d.Labels {
		labels[label.To] = append(labels[label.To], label)
	}
	var loose []*Box
	for _, box := range d.Boxes {
		box.Height = max(boxHeight, len(labels[box])*labelHeight+8)
		box.Width = boxPadding + max(width(box.Caption, smallLetter), width(box.Name, nameLetter))
		if depth, connected := depths[box]; connected {
			slots[box] = add(&slot{box: box, column: depth, height: float64(box.Height)})
		} else {
			loose = append(loose, box)
		}
	}
	// passes has, for each box, the slots that its lines share in the columns after its own.
	passes := map[*Box][]*slot{}
	join := func(left, right *slot) *slot {
		left.right, right.left = append(left.right, right), append(right.left, left)
		return right
	}
	for _, line := range d.Lines {
		from, span := line.From, depths[line.To]-depths[line.From]
		if passes[from] == nil {
			passes[from] = []*slot{slots[from]}
		}
		for n := len(passes[from]); n < span; n++ {
			passes[from] = append(passes[from], join(passes[from][n-1], add(&slot{column: depths[from] + n})))
		}
		if span > 0 {
			join(passes[from][span-1], slots[line.To])
		}
	}
	arrange(columns)
	d.place(columns, labels)
	d.route(columns, depths, passes, labels)
	d.placeLoose(loose)
}

func width(text string, letter float64) int {
	return int(float64(utf8.RuneCountInString(text)) * letter)
}

// depths gives each connected box a column. A line that closes a cycle is ignored.
func (d *Drawing) depths() map[*Box]int {
	into, outOf := map[*Box][]*Box{}, map[*Box][]*Box{}
	for _, line := range d.Lines {
		into[line.To], outOf[line.From] = append(into[line.To], line.From), append(outOf[line.From], line.To)
	}
	depths := map[*Box]int{}
	var visit func(*Box) int
	visit = func(box *Box) int {
		if _, seen := depths[box]; !seen {
			depths[box] = -1
			depth := 0
			for _, earlier := range into[box] {
				depth = max(depth, visit(earlier)+1)
			}
			depths[box] = depth
		}
		return depths[box]
	}
	for _, line := range d.Lines {
		visit(line.To)
	}
	// A box with no incoming line moves right, next to the first box that depends on it.
	for box, later := range outOf {
		if len(into[box]) == 0 {
			depths[box] = depths[slices.MinFunc(later, func(a, b *Box) int { return depths[a] - depths[b] })] - 1
		}
	}
	return depths
}

// arrange sweeps back and forth, and moves each slot towards the mean of its neighbours.
func arrange(columns []*column) {
	for _, c := range columns {
		spread(c.slots)
	}
	for sweep := range sweeps {
		for i := range columns {
			if sweep%2 == 0 {
				i = len(columns) - 1 - i
			}
			for _, s := range columns[i].slots {
				neighbours := s.left
				followsRight := sweep%2 == 0 && len(s.right) > 0
				if followsRight || len(s.left) == 0 {
					neighbours = s.right
				}
				sum := 0.0
				for _, n := range neighbours {
					sum += n.centre
				}
				if len(neighbours) > 0 {
					s.centre = sum / float64(len(neighbours))
				}
			}
			slices.SortStableFunc(columns[i].slots, func(a, b *slot) int { return cmp.Compare(a.centre, b.centre) })
			spread(columns[i].slots)
		}
	}
}

// spread moves slots as little as it can until none overlap, by pooling neighbours that do.
func spread(slots []*slot) {
	type pool struct{ sum, count float64 }
	var pools []pool
	offsets, end := make([]float64, len(slots)), 0.0
	for i, s := range slots {
		offsets[i], end = end+s.height/2, end+s.height+rowGap
		p := pool{s.centre - offsets[i], 1}
		for n := len(pools) - 1; n >= 0 && pools[n].sum/pools[n].count > p.sum/p.count; n-- {
			p, pools = pool{p.sum + pools[n].sum, p.count + pools[n].count}, pools[:n]
		}
		pools = append(pools, p)
	}
	i := 0
	for _, p := range pools {
		for range int(p.count) {
			slots[i].centre = p.sum/p.count + offsets[i]
			i++
		}
	}
}

func (d *Drawing) place(columns []*column, labels map[*Box][]*Label) {
	var tops []float64
	for _, c := range columns {
		for _, s := range c.slots {
			tops = append(tops, s.centre-s.height/2)
		}
	}
	x := margin
	for _, c := range columns {
		c.start, c.x = x, x
		for _, s := range c.slots {
			if s.box != nil {
				c.width = max(c.width, s.box.Width)
			}
			for _, label := range labels[s.box] {
				c.x = max(c.x, x+width(label.Text, smallLetter)+14)
			}
		}
		top := slices.Min(tops)
		for _, s := range c.slots {
			s.centre += margin - top
			d.Height = max(d.Height, int(s.centre+s.height/2)+margin)
			if s.box != nil {
				s.box.X, s.box.Y, s.box.Width = c.x, int(s.centre-s.height/2), c.width
			}
		}
		x, d.Width = c.x+c.width+bendWidth, c.x+c.width+margin
	}
}

func (d *Drawing) route(columns []*column, depths map[*Box]int, passes map[*Box][]*slot, labels map[*Box][]*Label) {
	way := func(line *Line) []*slot { return passes[line.From][:max(1, depths[line.To]-depths[line.From])] }
	// A box's labels are in the order in which their lines arrive.
	for _, line := range d.Lines {
		line.Label.Y = int(way(line)[len(way(line))-1].centre)
	}
	for box, own := range labels {
		slices.SortStableFunc(own, func(a, b *Label) int { return a.Y - b.Y })
		for i, label := range own {
			label.X, label.Y = box.X-10, box.Y+box.Height/2+(2*i+1-len(own))*labelHeight/2
		}
	}
	for _, line := range d.Lines {
		x, y := line.From.X+line.From.Width, line.From.Y+line.From.Height/2
		line.Path = fmt.Sprintf("M%d %d", x, y)
		bendTo := func(c *column, toY, toX int) {
			line.Path += fmt.Sprintf("C%d %d %d %d %d %dH%d", x+bendWidth/2, y, c.start-bendWidth/2, toY, c.start, toY, toX)
			x, y = toX, toY
		}
		for _, s := range way(line)[1:] {
			bendTo(columns[s.column], int(s.centre), columns[s.column].x+columns[s.column].width)
		}
		bendTo(columns[depths[line.To]], line.Label.Y, line.To.X-1)
	}
}

// placeLoose sets the boxes that have no line in rows below the rest.
func (d *Drawing) placeLoose(boxes []*Box) {
	const leastRow = 900
	x, y, limit := margin, d.Height+margin, max(d.Width, leastRow)
	for _, box := range boxes {
		if x+box.Width+margin > limit {
			x, y = margin, y+boxHeight+rowGap
		}
		box.X, box.Y = x, y
		x += box.Width + rowGap
		d.Width, d.Height = max(d.Width, box.X+box.Width+margin), y+boxHeight+margin
	}
}
