package code

import "dunnage.dev/dunnage/plan"

const (
	// StoredUnencrypted is the finding about a record or backup of Dunnage 0.1.0 that a run could not encrypt.
	StoredUnencrypted plan.Code = "stored-unencrypted"
	// BackupIncomplete is the finding about the objects of a backup whose encryption key cannot be read.
	BackupIncomplete plan.Code = "backup-incomplete"
)

// DamagedRecord is the finding about a release's record that cannot be read in full.
const DamagedRecord plan.Code = "damaged-record"
