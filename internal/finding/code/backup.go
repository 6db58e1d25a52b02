package code

import "dunnage.dev/dunnage/plan"

// Findings about rewriting stored objects.
const (
	RewriteDenied  plan.Code = "rewrite-denied"
	RewriteChanges plan.Code = "rewrite-changes"
	RewriteLoses   plan.Code = "rewrite-loses"
	RewriteFailed  plan.Code = "rewrite-failed"
)

// Findings about restoring a backup.
const (
	RestoreNoKind  plan.Code = "restore-no-kind"
	RestorePrunes  plan.Code = "restore-prunes"
	RestoreInvalid plan.Code = "restore-invalid"
	RestoreFailed  plan.Code = "restore-failed"
	OwnerGone      plan.Code = "owner-gone"
	ConverterGone  plan.Code = "converter-gone"
)
