package rehearse

import (
	"context"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

const (
	// maxChanges is how often a change of one object delays the end of the wait. Some operators write a heartbeat for ever.
	maxChanges = 4
	// looksPerSettle is how often the cluster is read within Options.Settle.
	looksPerSettle = 4
)

// leases are the Leases by which operators elect their leaders.
type leases map[bundle.Ref]coordinationv1.LeaseSpec

// settling is a wait for the cluster to stop changing.
type settling struct {
	// held are the Leases that the old operator held.
	held     leases
	versions map[bundle.Ref]string
	changes  map[bundle.Ref]int
	// podsGone is when a Pod was last seen terminating. Until then, the old operator may have renewed its Lease.
	podsGone time.Time
}

// settle returns once nothing has changed for Options.Settle. If that takes longer than Options.Timeout, it returns an
// object that is still changing.
func (r *rehearsal) settle(ctx context.Context, held leases) (busy bundle.Ref, _ error) {
	began := time.Now()
	s, quietSince := &settling{held: held, changes: map[bundle.Ref]int{}, podsGone: began}, began
	for {
		// The quiet time must have passed before the look starts, or a slow look would pass for one.
		looked := time.Now()
		objects, err := r.listMetadata(ctx)
		if err != nil {
			return busy, err
		}
		current, err := r.readLeases(ctx)
		if err != nil {
			return busy, err
		}
		first := s.versions == nil
		if active, ok := s.activity(objects, current, looked); ok || first {
			busy, quietSince = active, time.Now()
		}
		if looked.Sub(quietSince) >= r.Settle {
			return bundle.Ref{}, nil
		}
		if time.Since(began) > r.Timeout+r.Settle {
			return busy, nil
		}
		if err := kube.Sleep(ctx, r.Settle/looksPerSettle); err != nil {
			return busy, err
		}
	}
}

// activity returns an object that has changed since the last look, or that is about to.
func (s *settling) activity(objects map[bundle.Ref]listed, current leases, now time.Time) (active bundle.Ref, found bool) {
	versions := map[bundle.Ref]string{}
	for ref, object := range objects {
		versions[ref] = object.GetResourceVersion()
		// The time of deletion is the end of the grace period. After that, only a finalizer keeps the Pod.
		if deleted := object.GetDeletionTimestamp(); meta.Is(ref, "", "Pod") && deleted != nil && now.Before(deleted.Time) {
			active, found, s.podsGone = ref, true, now
		}
	}
	changed := map[bundle.Ref]bool{}
	for _, ref := range slices.Concat(slices.Collect(maps.Keys(versions)), slices.Collect(maps.Keys(s.versions))) {
		if s.versions != nil && versions[ref] != s.versions[ref] {
			changed[ref] = true
		}
	}
	for ref := range changed {
		s.changes[ref]++
		if s.changes[ref] <= maxChanges {
			active, found = ref, true
		}
	}
	s.versions = versions
	for ref, old := range s.held {
		if lease, exists := current[ref]; exists && s.awaitsLeader(old, lease, now) {
			active, found = ref, true
		}
	}
	return active, found
}

// awaitsLeader reports whether the new operator may still be waiting for the old one's Lease. It is ready meanwhile, and does
// nothing. A Lease that nobody has taken in twice its duration is one that the new operator does not use.
func (s *settling) awaitsLeader(old, lease coordinationv1.LeaseSpec, now time.Time) bool {
	hasLeader := ptr.Deref(lease.HolderIdentity, "") != "" && lease.RenewTime != nil
	if hasLeader && lease.RenewTime.After(s.podsGone) {
		return false
	}
	return now.Before(s.podsGone.Add(2 * durationOf(old)))
}

func durationOf(lease coordinationv1.LeaseSpec) time.Duration {
	return time.Duration(ptr.Deref(lease.LeaseDurationSeconds, 0)) * time.Second
}

// readLeases leaves out the Leases of Kubernetes and of Dunnage.
func (r *rehearsal) readLeases(ctx context.Context) (leases, error) {
	options := metav1.ListOptions{LabelSelector: "!apiserver.kubernetes.io/identity,!" + meta.StoreLabel}
	list, err := r.cluster.Core.CoordinationV1().Leases("").List(ctx, options)
	if err != nil {
		return nil, err
	}
	all := leases{}
	for _, lease := range list.Items {
		if lease.Namespace != corev1.NamespaceNodeLease {
			all[bundle.Ref{Group: coordinationv1.GroupName, Kind: "Lease", Namespace: lease.Namespace, Name: lease.Name}] = lease.Spec
		}
	}
	return all, nil
}

// held returns the Leases that have a holder now.
func (l leases) held(now time.Time) leases {
	held := maps.Clone(l)
	maps.DeleteFunc(held, func(_ bundle.Ref, lease coordinationv1.LeaseSpec) bool {
		return ptr.Deref(lease.HolderIdentity, "") == "" || lease.RenewTime == nil || now.Sub(lease.RenewTime.Time) > durationOf(lease)
	})
	return held
}

// isBookkeeping reports whether a kind's objects come and go with no meaning for a user.
func isBookkeeping(kind catalog.Kind) bool {
	ref := bundle.Ref{Group: kind.Group, Kind: kind.Kind}
	return meta.Is(ref, "", "Event", "Endpoints", "Node") || meta.Is(ref, "networking.k8s.io", "IPAddress") ||
		slices.Contains([]string{
			"events.k8s.io", coordinationv1.GroupName, "discovery.k8s.io", "certificates.k8s.io", "flowcontrol.apiserver.k8s.io",
		}, kind.Group)
}
