package code

import "dunnage.dev/dunnage/plan"

// Findings about a change to a CRD.
const (
	FieldInUse      plan.Code = "field-in-use"
	ObjectsInvalid  plan.Code = "objects-invalid"
	StatusFieldLost plan.Code = "status-field-lost"
	DefaultChanges  plan.Code = "default-changes"
	NotScanned      plan.Code = "not-scanned"
	StaleOwner      plan.Code = "stale-owner"
	CRDImmutable    plan.Code = "crd-immutable"
)

// Findings about the write fence of a CRD.
const (
	NotFenced  plan.Code = "not-fenced"
	FenceStays plan.Code = "fence-stays"
)
