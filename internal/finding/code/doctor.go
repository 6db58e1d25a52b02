package code

import "dunnage.dev/dunnage/plan"

// The findings of doctor about versions, schemas, controllers and Helm releases.
const (
	OldStoredVersion plan.Code = "old-stored-version"
	OldManagedFields plan.Code = "old-managed-fields"
	OldOwnerVersion  plan.Code = "old-owner-version"
	DanglingOwner    plan.Code = "dangling-owner"
	InvalidObjects   plan.Code = "invalid-objects"
	NoController     plan.Code = "no-controller"
	HelmCRDsBehind   plan.Code = "helm-crds-behind"
	HelmPending      plan.Code = "helm-pending"
)
