package backup

import (
	"context"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// Info is plan.BackupInfo, for the callers that have yet to move.
type Info = plan.BackupInfo

// EnsureNamespace is kube.Cluster.EnsureNamespace, for the callers that have yet to move.
func EnsureNamespace(ctx context.Context, c *kube.Cluster, name string) error {
	return c.EnsureNamespace(ctx, name)
}
