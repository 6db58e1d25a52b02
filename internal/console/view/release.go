// Package view is what the console shows, as data. Each type is both the input
// of a page and the JSON under /api/v1.
package view

import (
	"time"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

// Releases is every release that the caller may read.
type Releases struct {
	Releases []ReleaseRow `json:"releases"`
	// OnlyNamespace is set for a caller who may not read all namespaces.
	OnlyNamespace string   `json:"onlyNamespace,omitempty"`
	Problems      []string `json:"problems,omitempty"`
	// FromLabels is set if some releases are known only from labels, or the caller may read no record at all.
	FromLabels bool `json:"fromLabels,omitempty"`
	// FailedInstalls are the recent ones of releases that do not exist now, the newest first.
	FailedInstalls []FailedInstall `json:"failedInstalls,omitempty"`
}

// FailedInstall is a first install that has failed, and was removed with its record.
type FailedInstall struct {
	Release plan.Release `json:"release"`
	Time    time.Time    `json:"time"`
	Message string       `json:"message"`
}

// ReleaseRow is a release in brief.
type ReleaseRow struct {
	plan.Summary
	// Health is empty while it has not been read.
	Health plan.Health `json:"health,omitempty"`
	// Ready counts the objects that are ready, of Total.
	Ready   int    `json:"ready"`
	Total   int    `json:"total"`
	Problem string `json:"problem,omitempty"`
	// RolledBack is the failed revision that the latest one rolls back, if there is one.
	RolledBack *plan.Revision `json:"rolledBack,omitempty"`
	// FromLabels is set for a caller who may not read the record. There is no revision then, and only the objects that they may read count.
	FromLabels bool `json:"fromLabels,omitempty"`
}

// Release is a release's objects, and how they depend on each other.
type Release struct {
	ReleaseRow
	Objects []plan.ObjectStatus `json:"objects"`
	Edges   []Edge              `json:"edges"`
	// Run is set while a run has the release's lock, or has left its revision pending.
	Run *Run `json:"run,omitempty"`
}

// Node is an object, or else a step that several objects wait for, which has a title.
type Node struct {
	Ref   bundle.Ref `json:"object,omitzero"`
	Title string     `json:"title,omitempty"`
}

// String returns the object's reference, or the title.
func (n Node) String() string {
	if n.Title != "" {
		return n.Title
	}
	return n.Ref.String()
}

// Edge says that an install applies To after From.
type Edge struct {
	From Node `json:"from"`
	To   Node `json:"to"`
	// Reason completes "after ...", as in "its CRD".
	Reason string `json:"reason"`
	Soft   bool   `json:"soft,omitempty"`
}

// Run is a run that has not ended.
type Run struct {
	plan.Run
	// Waits takes the place of the plain ones.
	Waits []Wait `json:"waits"`
}

// Wait is something that a run waits for.
type Wait struct {
	plan.StepWait
	// Health is terminating for a deletion, and otherwise progressing.
	Health plan.Health `json:"health"`
}

// History is a release's revisions, oldest first, and the difference between two of them.
type History struct {
	Release   plan.Release    `json:"release"`
	Revisions []plan.Revision `json:"revisions"`
	// From is zero for the time before the first revision.
	From        int          `json:"from"`
	To          int          `json:"to"`
	Differences []Difference `json:"differences"`
	// InputsDiffer is set when what is never shown differs, such as a chart's values.
	InputsDiffer bool   `json:"inputsDiffer,omitempty"`
	Problem      string `json:"problem,omitempty"`
}

// Difference is one object that differs between two revisions.
type Difference struct {
	Ref bundle.Ref `json:"object"`
	// Action is create, update or delete.
	Action  plan.Action   `json:"action"`
	Changes []plan.Change `json:"changes,omitempty"`
	Notes   []string      `json:"notes,omitempty"`
	// Patch is the unified diff of its YAML, with no value cut short. A Secret and a very large change have none.
	Patch string `json:"patch,omitempty"`
}

// Removal is a preview of deleting a release.
type Removal struct {
	Release plan.Release `json:"release"`
	CRDs    bool         `json:"crds"`
	Blocked bool         `json:"blocked"`
	// Deletes counts the objects that Dunnage itself would delete.
	Deletes int `json:"deletes"`
	// Takes counts the dependents that Kubernetes would delete along with those objects.
	Takes []plan.KindCount `json:"takes"`
	// Findings has the worst first. Each names all the objects that it affects.
	Findings plan.Findings `json:"findings"`
}
