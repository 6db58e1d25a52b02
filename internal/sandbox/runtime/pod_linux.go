package runtime

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"
)

// Pod is the network, host name and IPC namespace that some containers share.
type Pod struct{ sockets }

// Close takes the Pod off the Node's network.
func (p *Pod) Close() { p.link.close() }

// Container is a running container.
type Container struct {
	life *link // To the keeper, which kills the init when this closes.
	init *link
	main *link // To the init, about the main process.
	wait func() Exit
}

// Start starts a container, whose main process prints to output.
func (p *Pod) Start(spec Spec, output *os.File) (*Container, error) {
	if len(spec.Argv) == 0 {
		return nil, errors.New("no command specified")
	}
	c, err := p.create(spec, output)
	if err != nil {
		return nil, err
	}
	if c.main, _, err = c.init.call(request{Run: spec.Argv}, output); err != nil {
		c.remove()
		return nil, err
	}
	c.wait = sync.OnceValue(func() Exit {
		defer c.remove()
		defer c.main.close()
		return c.main.exit()
	})
	return c, nil
}

func (p *Pod) create(spec Spec, output *os.File) (*Container, error) {
	near, far, err := newPair()
	if err != nil {
		return nil, err
	}
	life, _, err := p.link.call(request{Init: &user{spec.UID, spec.GID}}, far, output)
	_ = far.Close()
	if err != nil {
		near.close()
		return nil, err
	}
	c := &Container{life: life, init: near}
	if _, err := c.init.do(request{Setup: &spec}); err != nil {
		c.remove()
		return nil, err
	}
	return c, nil
}

// remove kills what is left of the container, and waits until it has gone.
func (c *Container) remove() {
	c.Kill()
	c.life.exit()
	c.life.close()
	c.init.close()
}

// Wait waits for the main process to end, and kills all others.
func (c *Container) Wait() Exit { return c.wait() }

// Signal sends a signal to the main process, unless that has ended.
func (c *Container) Signal(number syscall.Signal) { _ = c.main.send(number) }

// Kill kills every process of the container.
func (c *Container) Kill() { _ = c.life.conn.CloseWrite() }

// Exec runs a further process in the container, and kills it if the context ends first.
func (c *Container) Exec(ctx context.Context, argv []string, output *os.File) (Exit, error) {
	if len(argv) == 0 {
		return Exit{}, errors.New("no command specified")
	}
	process, _, err := c.init.call(request{Run: argv}, output)
	if err != nil {
		return Exit{}, err
	}
	defer process.close()
	defer context.AfterFunc(ctx, process.close)()
	return process.exit(), ctx.Err()
}
