package work

import (
	"dunnage.dev/dunnage/internal/crd/fence"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Route is the way from a live CRD to another form of it.
type Route struct {
	Live *meta.CRD
	Diff crdschema.Diff
	// Stages is empty for a change that only widens.
	Stages []Stage
	// Early is set when only the controller that runs now knows both versions,
	// so that objects migrate before it is replaced.
	Early bool
	// Dropped lists the versions that go. Rewrites is set if objects are stored in one.
	Dropped  []string
	Rewrites bool
	// Objects is how many the scan found, and Lossy says that it found some that are hurt.
	Objects int
	Lossy   bool
	// Fence stays up after the last stage, because another installer narrows the CRD later, with no scan.
	Fence fence.Fence
}

// IsLast reports whether no stage follows one of the route's.
func (r *Route) IsLast(stage Stage) bool { return stage.Action == r.Stages[len(r.Stages)-1].Action }

// Stage is one step of a route, and the form that the CRD has after it.
type Stage struct {
	Action plan.Action
	CRD    *meta.CRD
}
