package lock

import (
	"context"
	"fmt"
	"time"

	"dunnage.dev/dunnage/internal/kube"
)

// progressKey is the annotation of a Lease in which its run says how far it has got.
const progressKey = "dunnage.dev/progress"

// State is a release's lock as an onlooker sees it. The zero value is a free lock.
type State struct {
	// Holder is the identity under which the run acquired the lock.
	Holder string
	// Abandoned is only for display. It compares two clocks, which taking a lock over never does.
	Abandoned bool
	// Progress is what Options.Progress returned at the last renewal.
	Progress string
}

// Read returns the state of a release's lock.
func Read(ctx context.Context, c *kube.Cluster, namespace, name string) (State, error) {
	lease, err := readLease(ctx, c, holder{namespace: namespace, lease: leasePrefix + name})
	if err != nil {
		return State{}, fmt.Errorf("read the lock of release %s/%s: %w", namespace, name, err)
	}
	if lease == nil {
		return State{}, nil
	}
	return State{
		Holder:    runOf(identityOf(lease)),
		Abandoned: lease.Spec.RenewTime == nil || time.Since(lease.Spec.RenewTime.Time) > maxDuration,
		Progress:  lease.Annotations[progressKey],
	}, nil
}
