package node

import (
	"context"
	"fmt"
	"math"
	"path"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/internal/sandbox/queue"
)

// An image whose last path element starts with one of these misbehaves on purpose.
const (
	crashPrefix   = "dunnage-crash"
	pendingPrefix = "dunnage-pending"
)

const (
	firstBackOff   = 500 * time.Millisecond
	longestBackOff = 10 * time.Second
	// earlierCrashes is the restart count that a crashing image starts with, so that a client sees a crash loop at once.
	earlierCrashes = 5
)

// container is one container of a Pod, through all of its restarts.
type container struct {
	pod     *pod
	spec    corev1.Container
	init    bool
	command []string // Nil for a simulated container.

	sourceChanged chan struct{}
	events        map[string]*apply.EventApplyConfiguration // By reason. Only run uses it.

	mu            sync.Mutex
	status        corev1.ContainerStatus
	ports         map[int32]int32 // From the Pod's ports to the program's.
	log, previous *log
}

func newContainer(p *pod, spec corev1.Container, init bool) *container {
	c := &container{pod: p, spec: spec, init: init, sourceChanged: make(chan struct{}, 1), events: map[string]*apply.EventApplyConfiguration{}}
	c.status = corev1.ContainerStatus{Name: spec.Name, Image: spec.Image, State: waiting("ContainerCreating", "")}
	request := p.node.host.Request
	if i := request.Info().Index(spec.Image); i >= 0 {
		c.command = request.Run[i].Command
	} else if c.imageIs(crashPrefix) && c.restartPolicy() != corev1.RestartPolicyNever {
		c.status.RestartCount = earlierCrashes
	}
	return c
}

func (c *container) imageIs(prefix string) bool {
	return strings.HasPrefix(path.Base(c.spec.Image), prefix)
}

func (c *container) sidecar() bool {
	return c.init && ptr.Deref(c.spec.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

func (c *container) restartPolicy() corev1.RestartPolicy {
	switch policy := c.pod.object.Spec.RestartPolicy; {
	case c.sidecar():
		return corev1.RestartPolicyAlways
	case c.init && policy == corev1.RestartPolicyAlways:
		return corev1.RestartPolicyOnFailure
	case policy == corev1.RestartPolicyOnFailure && c.command == nil:
		// A simulated container that failed would fail again. Failing its Pod ends a Job sooner.
		return corev1.RestartPolicyNever
	default:
		return policy
	}
}

// run starts the container again as its policy says, and reports whether its last run exited with 0.
func (c *container) run(ctx context.Context) bool {
	attempt, policy := c.simulate, c.restartPolicy()
	if c.command != nil {
		attempt = c.runProgram
	}
	nextDelay := wait.Backoff{Duration: firstBackOff, Factor: 2, Steps: math.MaxInt, Cap: longestBackOff}.DelayFunc()
	for {
		code, delay := attempt(ctx), nextDelay()
		completed := policy == corev1.RestartPolicyOnFailure && code == 0
		final := ctx.Err() != nil || policy == corev1.RestartPolicyNever || completed
		if !final {
			c.warningEvent(ctx, "BackOff", "Back-off restarting failed container "+c.spec.Name)
		}
		c.set(func(s *corev1.ContainerStatus) {
			s.State = terminated(s.State, code)
			s.Ready = c.init && !c.sidecar() && code == 0 // An init container is ready once it has succeeded.
			if !final {
				s.LastTerminationState = s.State
				s.State = waiting("CrashLoopBackOff", fmt.Sprintf("back-off %s restarting failed container %s", delay, c.spec.Name))
			}
			c.log.close()
		})
		if final {
			return code == 0
		}
		if !sleep(ctx, delay) {
			c.set(func(s *corev1.ContainerStatus) { s.State = s.LastTerminationState })
			return false
		}
	}
}

// simulate is one run of a container that has no program. It returns the exit code.
func (c *container) simulate(ctx context.Context) int {
	if c.imageIs(pendingPrefix) {
		message := "image " + c.spec.Image + " never starts, on purpose"
		c.warningEvent(ctx, "Failed", message)
		c.set(func(s *corev1.ContainerStatus) { s.State = waiting("ContainerCreating", message) })
		<-ctx.Done()
		return cannotStart
	}
	log := c.begin(nil)
	if c.imageIs(crashPrefix) {
		log.add("fatal: image " + c.spec.Image + " crashes on purpose")
		return 1
	}
	log.add("the sandbox simulates image " + c.spec.Image + "; nothing runs")
	if c.restartPolicy() == corev1.RestartPolicyAlways {
		c.setReady(true)
		<-ctx.Done()
	}
	return 0
}

// begin marks the container as running, and returns the log of this run.
func (c *container) begin(ports map[int32]int32) *log {
	log := newLog()
	c.set(func(s *corev1.ContainerStatus) {
		if s.LastTerminationState.Terminated != nil && s.State.Running == nil {
			s.RestartCount++
		}
		s.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now()}}
		c.log.close()
		c.ports, c.log, c.previous = ports, log, c.log
	})
	return log
}

func (c *container) setReady(ready bool) {
	c.set(func(s *corev1.ContainerStatus) { s.Ready = ready })
}

func (c *container) set(change func(*corev1.ContainerStatus)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.status)
	c.status.Started = ptr.To(c.status.State.Running != nil)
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

func terminated(before corev1.ContainerState, code int) corev1.ContainerState {
	state := &corev1.ContainerStateTerminated{ExitCode: int32(code), Reason: "Completed", FinishedAt: now()}
	if code != 0 {
		state.Reason = "Error"
	}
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
