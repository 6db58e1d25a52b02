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

// Findings about what a real operator does after an upgrade.
const (
	WorkloadRestarts plan.Code = "workload-restarts"
	OperatorDeletes  plan.Code = "operator-deletes"
	UpdateRejected   plan.Code = "update-rejected"
	NoLongerReady    plan.Code = "no-longer-ready"
	ConversionLoses  plan.Code = "conversion-loses"
	ImpactUnchecked  plan.Code = "impact-unchecked"
)
