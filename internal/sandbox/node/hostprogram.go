package node

import (
	"context"
	"fmt"
	"net"
	"slices"
)

// runOnHost is one run of a program with no namespace around it. Its ports are those of the user's machine.
func (p *program) runOnHost(ctx context.Context) exit {
	var l *launch
	ports := newPorts(p.spec)
	if !p.prepare(ctx, func() (err error) {
		if l, err = p.newLaunch(ctx, false); err != nil {
			return err
		}
		return ports.rewrite(l.argv[1:], l.env)
	}) {
		return exit{code: cannotStart}
	}
	key := workload(p.pod.object) + "/" + p.spec.Name
	if len(ports.fixed) == 0 {
		key = string(p.pod.object.UID) + "/" + p.spec.Name // With no fixed port, the container shares its seat with no other.
	}
	seat := p.pod.node.host.seat(key)
	for displace := true; seat.take(ctx, displace); displace = false {
		seated, vacate := seat.hold(ctx)
		end := p.execute(seated, l, ports)
		if wasWanted := vacate(); !wasWanted {
			return end
		}
		message := "no argument or variable names port %d, so its Pods took turns at running one program"
		p.pod.node.notes.warn(p.pod.object, fmt.Sprintf(message, ports.fixed[0]))
		p.setReady(true)
	}
	return exit{}
}

// execute runs the program until it exits or the context ends.
func (p *program) execute(ctx context.Context, l *launch, ports *ports) exit {
	host := p.pod.node.host
	routes, busy := ports.routes()
	for _, port := range busy {
		message := fmt.Sprintf("port %d is not free on this machine, and no argument or variable names it, so calls to it fail", port)
		p.pod.node.notes.warn(p.pod.object, message)
	}
	dial := func(ctx context.Context, port int32) (net.Conn, error) {
		local, ok := routes[port]
		if !ok {
			return nil, p.pod.refused(port)
		}
		return (&net.Dialer{}).DialContext(ctx, "tcp", loopback(local))
	}
	output := p.printer(p.begin(dial))
	process, err := host.start(host.Request.WorkDir, l.argv, slices.Concat(l.inherited, l.env, l.own), output)
	if err != nil {
		return p.failedStart(ctx, err, output)
	}
	return p.supervise(ctx, &execution{task: process, dial: dial})
}
