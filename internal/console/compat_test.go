package console

import (
	"context"
	"testing"

	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/test/compat"
	"dunnage.dev/dunnage/plan"
)

func TestCompatibility(t *testing.T) {
	s := compat.Surface{}
	s.JSON(apiPrefix+" on failure", failure{})
	for _, route := range routesOf(blank{}) {
		if document, err := route.read(t.Context(), request{}); err == nil {
			s.JSON(apiPrefix+route.pattern, document)
		}
	}
	s.KeepUnlessExplained(t)
}

// blank shows which type each route answers with.
type blank struct{}

func (blank) Reachable(context.Context) bool                                                 { return true }
func (blank) Releases(context.Context, bool) (v *view.Releases, _ error)                     { return }
func (blank) Graph(context.Context, bool) (v *view.Graph, _ error)                           { return }
func (blank) Doctor(context.Context, bool) (v *view.Diagnosis, _ error)                      { return }
func (blank) Release(context.Context, plan.Release) (v *view.Release, _ error)               { return }
func (blank) History(context.Context, plan.Release, int, int) (v *view.History, _ error)     { return }
func (blank) Removal(context.Context, plan.Release, bool) (v *view.Removal, _ error)         { return }
func (blank) Kinds(context.Context, string, string, bool) (v *view.Kinds, _ error)           { return }
func (blank) Schema(context.Context, string, string) (v *view.Schema, _ error)               { return }
func (blank) Object(context.Context, string, string, string, bool) (v *view.Object, _ error) { return }
func (blank) ObjectList(context.Context, string, view.Query, int) (v *view.ObjectList, _ error) {
	return
}
