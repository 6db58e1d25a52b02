package node

import (
	"context"
	"net"

	corev1 "k8s.io/api/core/v1"

	sandboxinfo "dunnage.dev/dunnage/internal/sandbox/info"
	"dunnage.dev/dunnage/internal/sandbox/pull"
)

// runner is how a container runs. It is simulated, a program or an image.
type runner interface {
	// run is one run of the container. It stops the container when the context ends.
	run(ctx context.Context) exit
}

// exit is how a run ended.
type exit struct {
	code            int
	reason, message string
}

// cannotStart is the exit code that container runtimes give a failed start.
const cannotStart = 128

// dialFunc connects to a port of a running container.
type dialFunc func(ctx context.Context, port int32) (net.Conn, error)

// chooseRunner sets the container's runner. If the context ends first, the container never runs.
func (c *container) chooseRunner(ctx context.Context) {
	n := c.pod.node
	info, simulation := n.host.Request.Info(), simulated{c}
	if i := info.Index(c.spec.Image); i >= 0 {
		c.runner = &program{container: c, command: n.host.Request.Run[i].Command}
		return
	}
	c.runner = simulation
	if sandboxinfo.Crashes(c.spec.Image) && simulation.restartPolicy() != corev1.RestartPolicyNever {
		c.set(func(s *corev1.ContainerStatus) { s.RestartCount = earlierCrashes })
	}
	if sandboxinfo.Crashes(c.spec.Image) || sandboxinfo.StaysPending(c.spec.Image) {
		return
	}
	for {
		wanted, err := pull.Wanted(ctx, n.client, info, &n.host.Given, c.pod.object, c.spec.Image)
		if wanted {
			c.runner = &image{container: c}
		}
		if err == nil || !sleep(ctx, retryDelay) {
			return
		}
	}
}

func (c *container) isSimulated() bool {
	_, ok := c.runner.(simulated)
	return ok
}
