package meta

// The labels on the Secrets and Leases that Dunnage keeps for itself.
const (
	// StoreLabel is on all of them. Its value is a StoreUse.
	StoreLabel = "dunnage.dev/store"
	// StoreOwnerLabel has the name of the release or the backup.
	StoreOwnerLabel = "dunnage.dev/store-owner"
	// StorePartLabel has PartHead, PartChunk or PartKey.
	StorePartLabel = "dunnage.dev/store-part"
	// StoreNamespaceLabel is on an encryption key, and has the namespace of the key's release or backup.
	StoreNamespaceLabel = "dunnage.dev/store-namespace"
)

// StoreUse is what Dunnage keeps a Secret or a Lease for.
type StoreUse string

// The values of StoreLabel.
const (
	StoreRecord StoreUse = "record"
	StoreBackup StoreUse = "backup"
	StoreLock   StoreUse = "lock"
)

// The values of StorePartLabel.
const (
	// PartHead is the one Secret of a record or a backup that says which chunks are in use.
	PartHead = "head"
	// PartChunk is an immutable piece of the stored data.
	PartChunk = "chunk"
	// PartKey is a copy of an encryption key.
	PartKey = "key"
)
