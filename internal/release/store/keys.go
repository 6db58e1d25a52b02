package store

import (
	"context"

	"dunnage.dev/dunnage/internal/release/record"
)

// SetDeletedNamespaces names the namespaces that the run deletes. Save then fails unless each of the record's keys has a copy elsewhere.
func (s *Store) SetDeletedNamespaces(namespaces []string) { s.bucket.SetDeletedNamespaces(namespaces) }

// RemoveOrphanedKeys deletes the keys of a record whose namespace is being deleted. likely names the keys to delete
// if the user may not search for them.
func (s *Store) RemoveOrphanedKeys(ctx context.Context, likely []record.Key) error {
	return s.bucket.RemoveOrphanedKeys(ctx, likely)
}
