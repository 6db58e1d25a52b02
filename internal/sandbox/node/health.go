package node

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// eagerPeriod replaces a probe's delay and period while the container has not started or is not ready.
func eagerPeriod(probe *corev1.Probe) time.Duration {
	if probe.Exec != nil {
		return 500 * time.Millisecond // Each starts a program, which takes the processor from the one that is awaited.
	}
	return 100 * time.Millisecond
}

// watchHealth sets whether the container has started and is ready. It returns when the container must be restarted, or
// the context ends.
func (c *container) watchHealth(ctx context.Context, e *execution) {
	began := time.Now()
	if e.hasImage && !c.startUp(ctx, e) {
		return
	}
	c.setStarted()
	ctx, cancel := context.WithCancel(ctx)
	var readiness sync.WaitGroup
	defer readiness.Wait()
	defer cancel()
	readiness.Go(func() { c.watchReadiness(ctx, e) })
	if probe := c.spec.LivenessProbe; e.hasImage && probe != nil {
		c.watchLiveness(ctx, e, probe, began)
	} else {
		<-ctx.Done()
	}
}

// startUp runs the postStart hook, and waits for the startup probe as long as a kubelet would.
func (c *container) startUp(ctx context.Context, e *execution) bool {
	if hooks := c.spec.Lifecycle; hooks != nil && hooks.PostStart != nil {
		if err := c.runHook(ctx, e, hooks.PostStart); err != nil {
			c.warningEvent(ctx, "FailedPostStartHook", err.Error())
			return false
		}
	}
	probe := c.spec.StartupProbe
	if probe == nil {
		return true
	}
	deadline := time.Now().Add(seconds(probe.InitialDelaySeconds) + time.Duration(probe.FailureThreshold)*seconds(probe.PeriodSeconds))
	for {
		err := c.probe(ctx, e, probe)
		if err == nil {
			return true
		}
		if time.Now().After(deadline) {
			c.probeFailed(ctx, "Startup", err)
			return false
		}
		if !sleep(ctx, eagerPeriod(probe)) {
			return false
		}
	}
}

func (c *container) watchLiveness(ctx context.Context, e *execution, probe *corev1.Probe, began time.Time) {
	// A kubelet's first probe comes at some time within the first period. This takes the latest, for a busy machine.
	if !sleep(ctx, time.Until(began.Add(seconds(probe.InitialDelaySeconds)))) {
		return
	}
	for failures := int32(0); failures < probe.FailureThreshold && sleep(ctx, seconds(probe.PeriodSeconds)); {
		if err := c.probe(ctx, e, probe); err != nil {
			c.probeFailed(ctx, "Liveness", err)
			failures++
		} else {
			failures = 0
		}
	}
}

func (c *container) watchReadiness(ctx context.Context, e *execution) {
	probe := c.spec.ReadinessProbe
	switch {
	case c.init && !c.sidecar():
		return
	case probe == nil, probe.Exec != nil && !e.hasImage:
		c.setReady(true)
		return
	}
	// The eager probes between a kubelet's own are not worth an Event.
	nextEvent := time.Now().Add(seconds(probe.InitialDelaySeconds) + seconds(probe.PeriodSeconds))
	for ready, failures, successes := false, int32(0), int32(0); ; {
		err := c.probe(ctx, e, probe)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			failures, successes = 0, successes+1
		} else {
			failures, successes = failures+1, 0
		}
		if err != nil && time.Now().After(nextEvent) {
			c.probeFailed(ctx, "Readiness", err)
			nextEvent = time.Now().Add(seconds(probe.PeriodSeconds))
		}
		turnsReady, turnsUnready := !ready && successes >= probe.SuccessThreshold, ready && failures >= probe.FailureThreshold
		if turnsReady || turnsUnready {
			ready = turnsReady
			c.setReady(ready)
		}
		period := eagerPeriod(probe)
		if ready {
			period = seconds(probe.PeriodSeconds)
		}
		if !sleep(ctx, period) {
			return
		}
	}
}

func (c *container) probeFailed(ctx context.Context, kind string, err error) {
	c.warningEvent(ctx, "Unhealthy", fmt.Sprintf("%s probe failed: %v", kind, err))
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }
