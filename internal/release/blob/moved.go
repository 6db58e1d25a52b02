package blob

import "dunnage.dev/dunnage/internal/object/meta"

// Use is meta.StoreUse.
type Use = meta.StoreUse

// These are defined in package meta.
const (
	StoreLabel     = meta.StoreLabel
	OwnerLabel     = meta.StoreOwnerLabel
	PartLabel      = meta.StorePartLabel
	NamespaceLabel = meta.StoreNamespaceLabel
	Record         = meta.StoreRecord
	Backup         = meta.StoreBackup
	Lock           = meta.StoreLock
	Head           = meta.PartHead
	Chunk          = meta.PartChunk
	Key            = meta.PartKey
)
