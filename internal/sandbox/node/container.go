package node

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	apply "k8s.io/client-go/applyconfigurations/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/internal/sandbox/queue"
)

const (
	firstBackOff   = 500 * time.Millisecond
	longestBackOff = 10 * time.Second
	// prepareRetry covers what no watch announces, such as a missing ServiceAccount.
	prepareRetry = time.Second
)

// container is one container of a Pod, through all of its restarts.
type container struct {
	pod    *pod
	spec   corev1.Container
	init   bool
	runner runner // Set before the Pod's chosen is closed.

	sourceChanged chan struct{}
	firstStarted  chan struct{} // Closed when a run first counts as started.

	recording sync.Mutex
	events    map[string]*apply.EventApplyConfiguration // By reason.

	mu            sync.Mutex
	status        corev1.ContainerStatus
	dial          dialFunc // Reaches the ports of the current run. It is nil unless a program runs.
	log, previous *log
	pullState     string // The reason of the Pod's PulledCondition, until the container has its image.
}

func newContainer(p *pod, spec corev1.Container, init bool) *container {
	return &container{
		pod: p, spec: spec, init: init, events: map[string]*apply.EventApplyConfiguration{},
		sourceChanged: make(chan struct{}, 1), firstStarted: make(chan struct{}),
		status: corev1.ContainerStatus{Name: spec.Name, Image: spec.Image, State: waiting("ContainerCreating", ""), Started: new(false)},
	}
}

func (c *container) sidecar() bool {
	return c.init && ptr.Deref(c.spec.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

// restartsAfter reports whether the container is started again after it has exited with a code.
func (c *container) restartsAfter(code int) bool {
	simulation, isSimulated := c.runner.(simulated)
	switch {
	case c.sidecar():
		return true
	case c.init && code == 0:
		return false
	case isSimulated:
		return simulation.restartPolicy() != corev1.RestartPolicyNever
	}
	return podutil.ContainerShouldRestart(c.spec, c.pod.object.Spec, int32(code))
}

// startSidecar runs the container until stop is called. It returns once the container has started, or the context has ended.
func (c *container) startSidecar(ctx context.Context) (stop func()) {
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var sidecar sync.WaitGroup
	sidecar.Go(func() { c.run(running) })
	select {
	case <-c.firstStarted:
	case <-ctx.Done():
	}
	return func() {
		cancel()
		sidecar.Wait()
	}
}

// run starts the container again as its policy says, and reports whether its last run exited with 0.
func (c *container) run(ctx context.Context) bool {
	nextDelay := backOff()
	for {
		end, delay := c.runner.run(ctx), nextDelay()
		final := ctx.Err() != nil || !c.restartsAfter(end.code)
		if !final {
			c.warningEvent(ctx, "BackOff", "Back-off restarting failed container "+c.spec.Name)
		}
		c.set(func(s *corev1.ContainerStatus) {
			s.State, s.Started = terminated(s.State, end), new(false)
			s.Ready = c.init && !c.sidecar() && end.code == 0 // An init container is ready once it has succeeded.
			if !final {
				s.LastTerminationState = s.State
				s.State = waiting("CrashLoopBackOff", fmt.Sprintf("back-off %s restarting failed container %s", delay, c.spec.Name))
			}
			c.dial = nil
			c.log.close()
		})
		if final {
			return end.code == 0
		}
		if !sleep(ctx, delay) {
			c.set(func(s *corev1.ContainerStatus) { s.State = s.LastTerminationState })
			return false
		}
	}
}

func backOff() wait.DelayFunc {
	return wait.Backoff{Duration: firstBackOff, Factor: 2, Steps: math.MaxInt, Cap: longestBackOff}.DelayFunc()
}

// prepare waits, as a kubelet does, until the container's volumes can be written and configure succeeds.
// It reports false if the context ends first.
func (c *container) prepare(ctx context.Context, configure func() error) bool {
	for ctx.Err() == nil {
		reason, event, err := "ContainerCreating", "FailedMount", c.writeVolumes(ctx)
		if err == nil {
			if err = configure(); err == nil {
				return true
			}
			reason, event = "CreateContainerConfigError", "Failed"
		}
		c.wait(ctx, reason, event, err.Error())
		select {
		case <-ctx.Done():
		case <-c.sourceChanged:
		case <-time.After(prepareRetry):
		}
	}
	return false
}

// wait says why the container does not start, in an Event and in its status.
func (c *container) wait(ctx context.Context, reason, event, message string) {
	c.warningEvent(ctx, event, message)
	c.set(func(s *corev1.ContainerStatus) { s.State = waiting(reason, message) })
}

// begin marks the container as running, and returns the log of this run.
func (c *container) begin(dial dialFunc) *log {
	log := newLog()
	c.set(func(s *corev1.ContainerStatus) {
		if s.LastTerminationState.Terminated != nil && s.State.Running == nil {
			s.RestartCount++
		}
		s.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now()}}
		c.log.close()
		c.dial, c.log, c.previous = dial, log, c.log
	})
	return log
}

// setStarted says that the container is past its postStart hook and its startup probe.
func (c *container) setStarted() {
	c.set(func(s *corev1.ContainerStatus) {
		s.Started = new(true)
		if !closed(c.firstStarted) {
			close(c.firstStarted)
		}
	})
}

func (c *container) setReady(ready bool) {
	c.set(func(s *corev1.ContainerStatus) { s.Ready = ready })
}

func (c *container) set(change func(*corev1.ContainerStatus)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.status)
	queue.Poke(c.pod.changed)
}

func (c *container) snapshot() corev1.ContainerStatus {
	c.mu.Lock()
	defer c.mu.Unlock()
	return *c.status.DeepCopy()
}

func waiting(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

func terminated(before corev1.ContainerState, end exit) corev1.ContainerState {
	reason := "Completed"
	if end.code != 0 {
		reason = cmp.Or(end.reason, "Error")
	}
	state := &corev1.ContainerStateTerminated{ExitCode: int32(end.code), Reason: reason, Message: end.message, FinishedAt: now()}
	if before.Running != nil {
		state.StartedAt = before.Running.StartedAt
	}
	return corev1.ContainerState{Terminated: state}
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
