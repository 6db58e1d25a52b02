package lock

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/internal/kube"
)

const (
	pollInterval = 250 * time.Millisecond
	// maxDuration bounds how long a Lease can make others wait without renewing.
	maxDuration = time.Minute
)

// holder is one run, and the Lease that shows whether it is alive.
type holder struct{ namespace, lease, identity string }

// String returns the value of Annotation.
func (h holder) String() string { return h.namespace + "/" + h.lease + "/" + h.identity }

func (h holder) release() string {
	return h.namespace + "/" + strings.TrimPrefix(h.lease, leasePrefix)
}

// run names the holder for a reader.
func (h holder) run() string {
	if strings.HasPrefix(h.lease, leasePrefix+crdPrefix) {
		return fmt.Sprintf("%q", h.identity)
	}
	return fmt.Sprintf("%q of release %s", h.identity, h.release())
}

func parseHolder(value string) (holder, bool) {
	parts := strings.SplitN(value, "/", 3)
	if len(parts) != 3 || len(validation.IsDNS1123Label(parts[0])) > 0 || len(validation.IsDNS1123Subdomain(parts[1])) > 0 {
		return holder{}, false
	}
	return holder{parts[0], parts[1], parts[2]}, true
}

// waiter is one wait, through however many holders.
type waiter struct {
	subject string
	onWait  func(string)
	timeout time.Duration
	start   time.Time

	// version is the Lease's as last seen, and since is when it was first seen.
	version string
	since   time.Time
	// alive is set once a Lease has been seen to change.
	alive     bool
	announced holder
}

func newWaiter(subject string, opts Options) *waiter {
	return &waiter{subject: subject, onWait: opts.OnWait, timeout: cmp.Or(opts.Timeout, defaultTimeout), start: time.Now()}
}

// expired takes in a Lease that has just been read, and reports whether it has
// stood still for its whole duration.
func (w *waiter) expired(lease *coordinationv1.Lease) bool {
	if lease.ResourceVersion != w.version {
		w.alive = w.version != ""
		w.version, w.since = lease.ResourceVersion, time.Now()
	}
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return time.Since(w.since) >= min(cmp.Or(duration, defaultDuration), maxDuration)
}

// pause waits a moment for a holder. It fails after the timeout, but only for
// one that has shown itself alive.
func (w *waiter) pause(ctx context.Context, h holder) error {
	if w.alive && w.overdue() {
		return fmt.Errorf("%s is %w, %s: gave up after %s", w.subject, ErrHeld, h.run(), w.timeout)
	}
	if w.announced != h {
		w.announced = h
		if w.onWait != nil {
			w.onWait(fmt.Sprintf("%s is held by the run %s; waiting for it to finish or to prove dead", w.subject, h.run()))
		}
	}
	if err := kube.Sleep(ctx, pollInterval); err != nil {
		return fmt.Errorf("wait for %s: %w", w.subject, err)
	}
	return nil
}

func (w *waiter) overdue() bool { return time.Since(w.start) >= w.timeout }

func (w *waiter) waited() bool { return w.announced != holder{} }

// Holder returns the identity of the run that last took a release's lock, or ""
// if it is free. No two runs have the same identity.
func Holder(ctx context.Context, c *kube.Cluster, namespace, name string) (string, error) {
	lease, err := readLease(ctx, c, holder{namespace: namespace, lease: leasePrefix + name})
	if err != nil {
		return "", fmt.Errorf("read the lock of release %s/%s: %w", namespace, name, err)
	}
	if lease == nil {
		return "", nil
	}
	return identityOf(lease), nil
}
