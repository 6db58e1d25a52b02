package code

import "dunnage.dev/dunnage/plan"

// Findings about patches.
const (
	InvalidPatch   plan.Code = "invalid-patch"
	UnmatchedPatch plan.Code = "unmatched-patch"
	PatchDropped   plan.Code = "patch-dropped"
)

// Encrypted is the finding about a file or a value that SOPS has encrypted, and that is not decrypted.
const Encrypted plan.Code = "encrypted"
