// Package drawing lays a release's objects out in columns, each to the right of what it comes after.
package drawing

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

const (
	// Large is the number of objects beyond which they are grouped unless the reader says otherwise.
	Large = 24
	// MaxBoxes is the most objects, of a release or of an opened kind, that are drawn one by one.
	MaxBoxes = 300
	// maxReasons bounds a line's text. A reason may name an object, so a line between two kinds can have thousands.
	maxReasons = 5
)

// Drawing is a graph with its coordinates, in pixels.
type Drawing struct {
	Width, Height int
	Boxes         []*Box
	Lines         []*Line
	Labels        []*Label
}

// Box is one object, all objects of a kind, or a step that several objects wait for.
type Box struct {
	view.Node
	ID string
	// Release is set in the graph between releases, where each box is one release.
	Release plan.Release
	// Count is the number of objects in the box. If it is more than 1, Ref has no name. Ready counts the ready ones.
	Count, Ready int
	// Health is the worst health among the objects. It is empty for a box that has none.
	Health plan.Health
	// Caption and Name are cut to fit.
	Caption, Name       string
	X, Y, Width, Height int
}

// Line stands for all edges from one box to another.
type Line struct {
	From, To *Box
	Reasons  []string
	Soft     bool
	Path     string
	Label    *Label
}

// addReason keeps the first distinct reasons, and ends them with an ellipsis if there are more.
func (l *Line) addReason(reason string) {
	switch {
	case slices.Contains(l.Reasons, reason):
	case len(l.Reasons) < maxReasons:
		l.Reasons = append(l.Reasons, reason)
	case len(l.Reasons) == maxReasons:
		l.Reasons = append(l.Reasons, "…")
	}
}

// Label is the text of a reason. It is drawn once, where the lines with that reason enter a box.
type Label struct {
	ID   string
	To   *Box
	Text string
	X, Y int
}

// Draw draws a release. If grouped, each kind but the open one is one box.
func Draw(release *view.Release, grouped bool, open schema.GroupKind) *Drawing {
	d, boxes := &Drawing{}, map[view.Node]*Box{}
	counts := map[schema.GroupKind]int{}
	for _, object := range release.Objects {
		counts[object.Ref.GroupKind()]++
	}
	boxOf := func(node view.Node) *Box {
		kind := node.Ref.GroupKind()
		expanded := kind == open && counts[kind] <= MaxBoxes
		if grouped && counts[kind] > 1 && !expanded {
			node.Ref.Namespace, node.Ref.Name = "", ""
		}
		if boxes[node] == nil {
			boxes[node] = &Box{Node: node, ID: "box-" + strconv.Itoa(len(d.Boxes))}
			d.Boxes = append(d.Boxes, boxes[node])
		}
		return boxes[node]
	}
	for _, object := range release.Objects {
		box := boxOf(view.Node{Ref: object.Ref})
		box.Count++
		if object.Health == plan.Ready {
			box.Ready++
		}
		if health.Badness(object.Health) > health.Badness(box.Health) {
			box.Health = object.Health
		}
	}
	d.connect(release.Edges, boxOf)
	for _, box := range d.Boxes {
		box.Caption, box.Name = cut(box.Ref.Kind, 30), cut(box.Ref.Name+box.Title, 26)
		if box.Count > 1 {
			box.Name = fmt.Sprintf("%d of %d ready", box.Ready, box.Count)
		}
	}
	d.layOut()
	return d
}

func (d *Drawing) connect(edges []view.Edge, boxOf func(view.Node) *Box) {
	lines := map[[2]*Box]*Line{}
	for _, edge := range edges {
		from, to := boxOf(edge.From), boxOf(edge.To)
		if from == to {
			continue
		}
		line := lines[[2]*Box{from, to}]
		if line == nil {
			line = &Line{From: from, To: to, Soft: true}
			lines[[2]*Box{from, to}], d.Lines = line, append(d.Lines, line)
		}
		line.Soft = line.Soft && edge.Soft
		line.addReason(edge.Reason)
	}
	// Nearly everything comes after its Namespace. That line is left out when it is implied by a path through another box.
	implied := map[*Line]bool{}
	for _, line := range d.Lines {
		for _, box := range d.Boxes {
			if meta.IsNamespace(box.Ref) && lines[[2]*Box{box, line.From}] != nil && lines[[2]*Box{line.To, line.From}] == nil {
				implied[lines[[2]*Box{box, line.To}]] = true
			}
		}
	}
	d.Lines = slices.DeleteFunc(d.Lines, func(line *Line) bool { return implied[line] })

	labels := map[Label]*Label{}
	for _, line := range d.Lines {
		key := Label{To: line.To, Text: cut(strings.Join(line.Reasons, "; "), 30)}
		if labels[key] == nil {
			labels[key] = &Label{ID: "reason-" + strconv.Itoa(len(d.Labels)), To: key.To, Text: key.Text}
			d.Labels = append(d.Labels, labels[key])
		}
		line.Label = labels[key]
	}
}

// cut takes the middle out of a long text, since names differ at either end.
func cut(text string, limit int) string {
	runes := []rune(text)
	if len(runes) <= limit {
		return text
	}
	return string(runes[:limit/2]) + "…" + string(runes[len(runes)-(limit-1)/2:])
}
