package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"dunnage.dev/dunnage/internal/sandbox/runtime"
)

// shortestGrace is what a kubelet leaves a program after a preStop hook that took all of the grace period.
const shortestGrace = 2 * time.Second

// task is a program that has been started, with or without namespaces.
type task interface {
	Wait() runtime.Exit
	Signal(syscall.Signal)
	Kill()
}

// execution is one run of a program.
type execution struct {
	task
	dial dialFunc
	// hasImage is false for a local program. The commands of probes and hooks are then missing, and a developer who
	// pauses the program does not want it killed, so it gets only a readiness probe.
	hasImage   bool
	exec       func(ctx context.Context, argv []string) error
	stopSignal syscall.Signal // Zero is SIGTERM.
}

// runInNamespaces is one run of a program on the Pod's network. It fills in the execution's task.
func (c *container) runInNamespaces(ctx context.Context, spec runtime.Spec, e *execution) exit {
	output := c.printer(c.begin(e.dial))
	network, err := c.pod.network.open()
	if err != nil {
		return c.failedStart(ctx, err, output)
	}
	writer, drain, err := pipeLines(output)
	if err != nil {
		return c.failedStart(ctx, err, output)
	}
	defer drain()
	started, err := network.Start(spec, writer)
	if err != nil {
		return c.failedStart(ctx, err, output)
	}
	e.task, e.exec = started, func(ctx context.Context, argv []string) error { return execIn(ctx, started, argv) }
	return c.supervise(ctx, e)
}

// execIn runs the command of a probe or hook. If it fails, the error has the last line that it printed.
func execIn(ctx context.Context, c *runtime.Container, argv []string) error {
	printed := newLog()
	writer, drain, err := pipeLines(printed.add)
	if err != nil {
		return err
	}
	end, err := c.Exec(ctx, argv, writer)
	drain()
	if err != nil || end.Code == 0 {
		return err
	}
	problem := fmt.Sprintf("%s exited with %d", argv[0], end.Code)
	if lines, _, _ := printed.from(0); len(lines) > 0 {
		problem += fmt.Sprintf(": %.200s", strings.TrimSpace(lines[len(lines)-1].text))
	}
	return errors.New(problem)
}

func (c *container) failedStart(ctx context.Context, err error, output func(string)) exit {
	output(err.Error())
	c.warningEvent(ctx, "Failed", "Error: "+err.Error())
	return exit{code: cannotStart, reason: "StartError", message: err.Error()}
}

// supervise probes a program and keeps its volumes current. It stops the program when the context ends or a probe says so.
func (c *container) supervise(ctx context.Context, e *execution) exit {
	exited, markExited := context.WithCancel(context.WithoutCancel(ctx))
	running, end := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	helpers.Go(func() { c.followVolumes(running) })
	helpers.Go(func() {
		c.watchHealth(running, e)
		end()
		c.stop(exited, e)
	})
	result := e.Wait()
	markExited()
	end()
	helpers.Wait()
	switch {
	case result.OutOfMemory:
		return exit{code: result.Code, reason: "OOMKilled"}
	case result.TooManyThreads:
		return exit{code: result.Code, message: fmt.Sprintf("killed for having over %d processes and threads", runtime.MaxThreads)}
	}
	return exit{code: result.Code}
}

// stop runs the preStop hook and sends the stop signal. It kills the program after the grace period, or as soon as the
// Pod has gone. The context ends when the program has exited.
func (c *container) stop(exited context.Context, e *execution) {
	if exited.Err() != nil {
		return
	}
	defer e.Kill()
	stopping, abandon := context.WithCancel(exited)
	defer abandon()
	go func() {
		select {
		case <-c.pod.gone:
			abandon()
		case <-stopping.Done():
		}
	}()
	grace := c.pod.grace()
	if hooks := c.spec.Lifecycle; e.hasImage && hooks != nil && hooks.PreStop != nil && grace > 0 {
		deadline := time.Now().Add(grace)
		hook, cancel := context.WithDeadline(stopping, deadline)
		if err := c.runHook(hook, e, hooks.PreStop); err != nil {
			c.warningEvent(stopping, "FailedPreStopHook", err.Error())
		}
		cancel()
		grace = max(time.Until(deadline), shortestGrace)
	}
	e.Signal(cmp.Or(e.stopSignal, syscall.SIGTERM))
	sleep(stopping, grace)
}

func (c *container) runHook(ctx context.Context, e *execution, hook *corev1.LifecycleHandler) error {
	if hook.Sleep != nil {
		sleep(ctx, time.Duration(hook.Sleep.Seconds)*time.Second)
		return nil
	}
	if hook.Exec != nil {
		return e.exec(ctx, hook.Exec.Command)
	}
	if get := hook.HTTPGet; get != nil {
		_, err := c.httpGet(ctx, get, "lifecycle", e.dial) // A kubelet ignores a hook's status code.
		return err
	}
	return nil
}
