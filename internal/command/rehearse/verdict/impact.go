package verdict

import (
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

// Impact is what a real operator did after an upgrade, beyond what the upgrade's plan shows. Every list is sorted.
type Impact struct {
	Restarts []Restart `json:"restarts,omitempty"`
	// Deleted includes an object that was then created again, unless it is a workload.
	Deleted []bundle.Ref `json:"deleted,omitempty"`
	// Rejected are the custom resources that could be updated as they are before the upgrade, and cannot after it.
	Rejected []Problem `json:"rejected,omitempty"`
	// NoLongerReady are the custom resources that were ready under the old operator or that only the old one watched,
	// and the operator's own workloads if they have crashed.
	NoLongerReady []Problem `json:"noLongerReady,omitempty"`
	// NeverReady are the custom resources that were ready under neither operator, perhaps for lack of a network.
	NeverReady []Problem `json:"neverReady,omitempty"`
	Lost       []Loss    `json:"lost,omitempty"`
}

// Restart is a workload whose Pods are replaced.
type Restart struct {
	Ref   bundle.Ref   `json:"object"`
	Cause RestartCause `json:"cause"`
	// Changes are the fields that cause it.
	Changes []plan.Change `json:"changes,omitempty"`
}

// RestartCause is why a workload's Pods are replaced.
type RestartCause string

// The causes of a restart.
const (
	TemplateChanged RestartCause = "template"
	// TemplateHeld is a new template in a workload that is paused, or whose strategy is OnDelete.
	TemplateHeld RestartCause = "template-held"
	Recreated    RestartCause = "recreated"
	PodsDeleted  RestartCause = "pods-deleted"
)

// Problem is an object, and what the server or the operator says is wrong with it.
type Problem struct {
	Ref     bundle.Ref `json:"object"`
	Message string     `json:"message,omitempty"`
}

// Loss is the values that a custom resource loses when it is converted to another version and back.
type Loss struct {
	Ref     bundle.Ref `json:"object"`
	CRD     string     `json:"crd"`
	Through string     `json:"through"`
	// Stored is set if Through is the storage version, so that any write of the object loses the values.
	Stored bool     `json:"stored"`
	Fields []string `json:"fields"`
}
