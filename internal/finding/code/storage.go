package code

import "dunnage.dev/dunnage/plan"

const (
	// StoredUnencrypted is the finding about a record or backup of Dunnage 0.1.0 that a run could not encrypt.
	StoredUnencrypted plan.Code = "stored-unencrypted"
	// BackupIncomplete is the finding about the objects of a backup whose encryption key is not at hand.
	BackupIncomplete plan.Code = "backup-incomplete"
)
