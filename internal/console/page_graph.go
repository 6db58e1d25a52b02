package console

import (
	"dunnage.dev/dunnage/internal/console/drawing"
	"dunnage.dev/dunnage/internal/console/view"
)

// picture is the input of the template "drawing".
type picture struct {
	*drawing.Drawing
	Page page
}

// Picture joins a drawing with the page whose address its links build on.
func (p page) Picture(d *drawing.Drawing) picture { return picture{d, p} }

// DrawReleases draws the graph between releases, or returns nil if it is too large.
func (page) DrawReleases(graph *view.Graph) *drawing.Drawing { return drawing.DrawReleases(graph) }

// Needs returns the requested page of what releases need of each other.
func (p page) Needs(graph *view.Graph) paged[view.Need] { return pageOf(p, graph.Needs) }
