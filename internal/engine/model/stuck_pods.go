package model

import (
	"dunnage.dev/dunnage/internal/engine/impact"
)

// DeleteStuckPod deletes a StatefulSet's Pod if that is still not ready, and its template is still out of date.
type DeleteStuckPod struct {
	StatefulSet *Item
	Pod         impact.Object
}

// Permissions implements Job.
func (j DeleteStuckPod) Permissions() []Permission {
	return []Permission{{Verbs: []string{"get", "delete"}, Resource: "pods", Namespace: j.Pod.Namespace, Need: UnlessMustFinish}}
}
