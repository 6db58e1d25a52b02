package lock

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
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

// String returns the value of meta.LockKey.
func (h holder) String() string { return h.namespace + "/" + h.lease + "/" + h.identity }

// resumed returns the name of a run that goes on for the nth time after its lock was not renewed in time.
// Others may have found its earlier names dead.
func (h holder) resumed(n int) holder {
	if n > 0 {
		h.identity += "+" + strconv.Itoa(n)
	}
	return h
}

// sameRun reports whether two holders are names of one run.
func (h holder) sameRun(other holder) bool {
	return h.namespace == other.namespace && h.lease == other.lease && runOf(h.identity) == runOf(other.identity)
}

// runOf returns the identity under which a holder's run acquired its lock.
func runOf(identity string) string {
	first, _, _ := strings.Cut(identity, "+")
	return first
}

func (h holder) release() string {
	return h.namespace + "/" + strings.TrimPrefix(h.lease, leasePrefix)
}

// run names the holder in a message.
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

// waiter is the state of one wait for a lock, which may pass from one holder to another meanwhile.
type waiter struct {
	subject  string
	onWait   func(string)
	timeout  time.Duration
	start    time.Time
	planning bool

	// version is the Lease's last seen resource version, and since is when that version was first seen.
	version string
	since   time.Time
	// alive is set once a Lease has been seen to change.
	alive     bool
	announced holder
	// circleSeenAt is the version of the Lease in which its run was first seen to wait for this one.
	circleSeenAt string
}

func newWaiter(subject string, opts Options) *waiter {
	return &waiter{
		subject: subject, onWait: opts.OnWait, timeout: cmp.Or(opts.Timeout, defaultTimeout), start: time.Now(), planning: opts.Planning,
	}
}

// expired notes a Lease that has just been read, and reports whether it has been unchanged for its whole duration.
func (w *waiter) expired(lease *coordinationv1.Lease) bool {
	if lease.ResourceVersion != w.version {
		w.alive = w.version != ""
		w.version, w.since = lease.ResourceVersion, time.Now()
	}
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return time.Since(w.since) >= min(cmp.Or(duration, defaultDuration), maxDuration)
}

// untilFree polls findHolder until it returns nil or an error. The wait fails after the timeout, but only if the holder has
// been seen to renew its Lease: otherwise the Lease is about to expire.
func (w *waiter) untilFree(ctx context.Context, findHolder func() (*holder, error)) error {
	paused := false
	err := kube.Backoff{First: pollInterval}.Poll(ctx, func() (bool, error) {
		paused = false
		h, err := findHolder()
		if h == nil || err != nil {
			return true, err
		}
		if w.alive && w.overdue() {
			return true, fmt.Errorf("%s is %w, %s: gave up after %s", w.subject, ErrLocked, h.run(), w.timeout)
		}
		w.announce(*h)
		paused = true
		return false, nil
	})
	if paused { // The context has ended between two polls.
		return fmt.Errorf("wait for %s: %w", w.subject, err)
	}
	return err
}

// announce tells the user of a holder, unless it is the same as last time.
func (w *waiter) announce(h holder) {
	if w.announced != h && w.onWait != nil {
		w.onWait(fmt.Sprintf("%s is locked by the run %s; waiting until that run finishes or its lock expires", w.subject, h.run()))
	}
	w.announced = h
}

func (w *waiter) overdue() bool { return time.Since(w.start) >= w.timeout }

func (w *waiter) waited() bool { return w.announced != holder{} }

// Holder returns the identity of the run that last took a release's lock, or ""
// if it is free. No two runs have the same identity.
func Holder(ctx context.Context, c *kube.Cluster, namespace, name string) (string, error) {
	state, err := Read(ctx, c, namespace, name)
	return state.Holder, err
}
