package code

import "dunnage.dev/dunnage/plan"

// The findings of doctor about webhooks, APIServices and deletions. It also reports Finalizer.
const (
	NoBackend        plan.Code = "no-backend"
	BadCertificate   plan.Code = "bad-certificate"
	VolumeInUse      plan.Code = "volume-in-use"
	StuckDeletion    plan.Code = "stuck-deletion"
	NamespaceMissing plan.Code = "namespace-missing"
)
