package node

import (
	"context"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/internal/sandbox/queue"
)

const (
	// statusDelay lets the containers of a simulated Pod start, so that one write reports them all.
	statusDelay = 5 * time.Millisecond
	retryDelay  = 200 * time.Millisecond
)

// pod is one Pod on the node.
type pod struct {
	node       *Node
	object     *corev1.Pod // As first seen.
	ip         netip.Addr
	dir        string // For its volumes and other files.
	since      metav1.Time
	sources    map[source]bool
	containers []*container // Init containers first.
	volumes    volumes
	network    podNetwork

	latest  atomic.Pointer[corev1.Pod]
	expired atomic.Bool // Set if activeDeadlineSeconds has stopped the Pod.
	changed chan struct{}
	chosen  chan struct{}      // Closed when each container has its runner.
	stop    context.CancelFunc // Ends the containers.
	stopped chan struct{}      // Closed when no container runs or will run again.
	gone    <-chan struct{}    // Closed when the object no longer exists.
	forget  context.CancelFunc // Closes gone.
}

func startPod(ctx context.Context, n *Node, object *corev1.Pod, ip netip.Addr) *pod {
	p := &pod{
		node: n, object: object, ip: ip, since: now(), sources: sourcesOf(object),
		dir:     filepath.Join(n.host.Request.Dir, "pods", ip.String()),
		changed: make(chan struct{}, 1), chosen: make(chan struct{}), stopped: make(chan struct{}),
	}
	p.volumes.pod, p.network.pod = p, p
	for i, spec := range slices.Concat(object.Spec.InitContainers, object.Spec.Containers) {
		p.containers = append(p.containers, newContainer(p, spec, i < len(object.Spec.InitContainers)))
	}
	exists, forget := context.WithCancel(ctx)
	running, stop := context.WithCancel(exists)
	p.gone, p.forget, p.stop = exists.Done(), forget, stop
	p.update(object)
	go func() {
		for _, c := range p.containers {
			c.chooseRunner(running)
		}
		close(p.chosen)
		n.notes.admit(p)
		go p.report(exists)
		p.runContainers(running)
	}()
	return p
}

func (p *pod) update(object *corev1.Pod) {
	before := p.latest.Swap(object)
	if object.DeletionTimestamp != nil {
		p.stop()
	}
	var earlier *int64
	if before != nil {
		earlier = before.Spec.ActiveDeadlineSeconds
	}
	// A deadline can only be set or brought forward, so no timer needs to be stopped.
	if limit := object.Spec.ActiveDeadlineSeconds; limit != nil && !ptr.Equal(limit, earlier) {
		time.AfterFunc(time.Until(p.since.Add(time.Duration(*limit)*time.Second)), p.expire)
	}
	if before != nil && !sameDownwardFields(before, object) {
		p.sourceChanged()
	}
	queue.Poke(p.changed)
}

func (p *pod) expire() {
	if !closed(p.stopped) {
		p.expired.Store(true)
		p.stop()
	}
}

// sameDownwardFields compares the fields that a downward API volume shows and that can change.
func sameDownwardFields(a, b *corev1.Pod) bool {
	return maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations)
}

func (p *pod) sourceChanged() {
	for _, c := range p.containers {
		queue.Poke(c.sourceChanged)
	}
}

// runContainers runs the init containers one by one, then the others side by side. Sidecars are stopped last, in reverse.
func (p *pod) runContainers(ctx context.Context) {
	var main sync.WaitGroup
	var sidecarStops []func()
	for _, c := range p.containers {
		if ctx.Err() != nil {
			break
		}
		switch {
		case c.sidecar():
			sidecarStops = append(sidecarStops, c.startSidecar(ctx))
		case !c.init:
			main.Go(func() { c.run(ctx) })
		case !c.run(ctx):
			p.stop()
		}
	}
	main.Wait()
	p.stop()
	for _, stop := range slices.Backward(sidecarStops) {
		stop()
	}
	p.network.close()
	_ = os.RemoveAll(p.dir) // Whatever remains is removed with the sandbox.
	close(p.stopped)
	queue.Poke(p.changed)
}

// report keeps the Pod object in step with the containers, for as long as it exists.
func (p *pod) report(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.changed:
		}
		time.Sleep(statusDelay)
		// After a conflict the watch delivers a newer Pod, which starts the next sync.
		if err := p.sync(ctx); err != nil && !apierrors.IsConflict(err) {
			time.AfterFunc(retryDelay, func() { queue.Poke(p.changed) })
		}
	}
}

func (p *pod) sync(ctx context.Context) error {
	object, pods := p.latest.Load(), p.node.client.CoreV1().Pods(p.object.Namespace)
	if object.Spec.NodeName == "" {
		if object.DeletionTimestamp != nil {
			return nil
		}
		return pods.Bind(ctx, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: object.Name, UID: object.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: Name},
		}, metav1.CreateOptions{})
	}
	stopped := closed(p.stopped)
	if status := p.status(object, stopped); !equality.Semantic.DeepEqual(status, object.Status) {
		next := object.DeepCopy()
		next.Status = status
		_, err := pods.UpdateStatus(ctx, next, metav1.UpdateOptions{})
		return err
	}
	if stopped && ptr.Deref(object.DeletionGracePeriodSeconds, 0) > 0 {
		return pods.Delete(ctx, object.Name, metav1.DeleteOptions{
			GracePeriodSeconds: ptr.To[int64](0),
			Preconditions:      metav1.NewUIDPreconditions(string(object.UID)),
		})
	}
	return nil
}

// grace is how long a program has between SIGTERM and SIGKILL.
func (p *pod) grace() time.Duration {
	object := p.latest.Load()
	return time.Duration(ptr.Deref(object.DeletionGracePeriodSeconds, ptr.Deref(object.Spec.TerminationGracePeriodSeconds, 0))) * time.Second
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// now has the precision that survives the API server, so that a status compares equal.
func now() metav1.Time { return metav1.Now().Rfc3339Copy() }
