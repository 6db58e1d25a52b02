package code

import "dunnage.dev/dunnage/plan"

// Findings of a rehearsal.
const (
	NotRepeatable     plan.Code = "not-repeatable"
	LeftBehind        plan.Code = "left-behind"
	NotCreated        plan.Code = "not-created"
	ObjectLost        plan.Code = "object-lost"
	FieldLost         plan.Code = "field-lost"
	StandInConversion plan.Code = "stand-in-conversion"
	NotCompared       plan.Code = "not-compared"
)

// UnlikeCluster is a way in which a rehearsal's copy of a cluster differs from the cluster.
const UnlikeCluster plan.Code = "unlike-cluster"
