package node

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// cannotStart is the exit code that container runtimes give a failed start.
	cannotStart = 128
	// prepareRetry covers what no watch announces, such as a missing ServiceAccount.
	prepareRetry = time.Second
)

// runProgram is one run of a container that has a program. It returns the exit code.
func (c *container) runProgram(ctx context.Context) int {
	mounts := &mounts{container: c, tokens: map[string]string{}}
	launch := c.prepare(ctx, mounts)
	if launch == nil {
		return cannotStart
	}
	key := workload(c.pod.object) + "/" + c.spec.Name
	if len(launch.ports.fixed) == 0 {
		key = string(c.pod.object.UID) + "/" + c.spec.Name // With no fixed port, the container shares its seat with no other.
	}
	seat := c.pod.node.host.seat(key)
	for displace := true; seat.take(ctx, displace); displace = false {
		code, successor := c.execute(ctx, launch, mounts, seat)
		seat.leave(successor)
		if successor == nil {
			return code
		}
		message := "no argument or variable names port %d, so its Pods took turns at running one program"
		c.pod.node.notes.warn(c.pod.object, fmt.Sprintf(message, launch.ports.fixed[0]))
		c.setReady(true)
	}
	return 0
}

// prepare waits, as a kubelet does, until all that the container needs exists.
// It returns nil if the context ends first.
func (c *container) prepare(ctx context.Context, mounts *mounts) *launch {
	for ctx.Err() == nil {
		reason, event, err := "ContainerCreating", "FailedMount", mounts.write(ctx)
		if err == nil {
			var launch *launch
			if launch, err = c.newLaunch(ctx, mounts); err == nil {
				return launch
			}
			reason, event = "CreateContainerConfigError", "Failed"
		}
		c.warningEvent(ctx, event, err.Error())
		c.set(func(s *corev1.ContainerStatus) { s.State = waiting(reason, err.Error()) })
		select {
		case <-ctx.Done():
		case <-c.sourceChanged:
		case <-time.After(prepareRetry):
		}
	}
	return nil
}

// execute runs the program until it exits, the context ends or a successor wants the seat.
func (c *container) execute(ctx context.Context, launch *launch, mounts *mounts, seat *seat) (code int, successor chan struct{}) {
	pod, host := c.pod.object, c.pod.node.host
	routes, busy := launch.ports.routes()
	for _, port := range busy {
		message := fmt.Sprintf("port %d is not free on this machine, and no argument or variable names it, so calls to it fail", port)
		c.pod.node.notes.warn(pod, message)
	}
	log := c.begin(routes)
	output := func(text string) {
		log.add(text)
		host.print(pod.Namespace+"/"+pod.Name, text)
	}
	process, err := host.start(host.Request.WorkDir, launch.argv, launch.env, output)
	if err != nil {
		output(err.Error())
		return cannotStart, nil
	}

	var helpers sync.WaitGroup
	running, end := context.WithCancel(ctx)
	helpers.Go(func() { c.probe(running) })
	helpers.Go(func() { mounts.follow(running) })
	select {
	case <-process.exited:
	case <-ctx.Done():
	case successor = <-seat.wanted:
	}
	end()
	helpers.Wait()
	process.stop(c.pod.grace(), c.pod.gone)
	return process.code, successor
}
