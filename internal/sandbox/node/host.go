package node

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"

	"dunnage.dev/dunnage/internal/sandbox/pull"
	"dunnage.dev/dunnage/internal/sandbox/runtime"
	"dunnage.dev/dunnage/internal/sandbox/wire"
)

// Host is the machine on which programs run.
type Host struct {
	Request wire.Request
	Environ []string    // What programs inherit.
	Output  io.Writer   // Gets each line with one Write.
	Images  pull.Puller // Nil unless the request picks some.
	Given   pull.Given  // What a bare --pull may pick from.

	mu        sync.Mutex
	closed    bool
	processes map[*process]struct{}
	seats     map[string]*seat
	network   *runtime.Node
}

// process is a program that runs outside any namespace, and its descendants.
//
// They share a process group with a guard, which kills the group when its
// standard input closes. So they end even if this process is killed, and the
// group's id cannot be reused while signals may still be sent to it.
type process struct {
	guard, program *exec.Cmd
	lifeline       io.Closer
	exited         chan struct{}
	code           int
}

var errStopping = errors.New("the sandbox is stopping")

const guardScript = `trap '' HUP INT TERM; read _; kill -s KILL 0`

// Serve runs a program of the control plane in the private directory, and says why it has ended.
func (h *Host) Serve(argv []string) error {
	var last atomic.Value
	p, err := h.start(h.Request.Dir, argv, os.Environ(), func(line string) { last.Store(line) })
	if err != nil {
		return err
	}
	<-p.exited
	return fmt.Errorf("%s exited with %d: %v", argv[0], p.code, last.Load())
}

// start runs a program, and calls output for each line that it prints.
func (h *Host) start(dir string, argv, env []string, output func(string)) (*process, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, errStopping
	}
	adoptOrphans()
	p := &process{guard: exec.Command("/bin/sh", "-c", guardScript), program: exec.Command(argv[0], argv[1:]...), exited: make(chan struct{})}
	p.guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var err error
	if p.lifeline, err = p.guard.StdinPipe(); err != nil {
		return nil, err
	}
	if err := p.guard.Start(); err != nil {
		return nil, err
	}
	writer, drain, err := pipeLines(output)
	if err == nil {
		p.program.Dir, p.program.Env, p.program.Stdout, p.program.Stderr = dir, env, writer, writer
		p.program.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: p.guard.Process.Pid}
		if err = p.program.Start(); err != nil {
			drain()
		}
	}
	if err != nil {
		_, _ = p.lifeline.Close(), p.guard.Wait()
		return nil, err
	}
	if h.processes == nil {
		h.processes = map[*process]struct{}{}
	}
	h.processes[p] = struct{}{}
	go h.wait(p, drain)
	return p, nil
}

func (h *Host) wait(p *process, drain func()) {
	_ = p.program.Wait()
	p.code = p.program.ProcessState.ExitCode()
	if status, ok := p.program.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		p.code = 128 + int(status.Signal())
	}
	h.mu.Lock()
	delete(h.processes, p)
	h.mu.Unlock()
	p.killGroup()
	_ = p.guard.Wait()
	go reapGroup(p.guard.Process.Pid)
	drain()
	close(p.exited)
}

// Wait waits for the program to end.
func (p *process) Wait() runtime.Exit {
	<-p.exited
	return runtime.Exit{Code: p.code}
}

// Signal sends a signal to the program, unless it has ended.
func (p *process) Signal(number syscall.Signal) { _ = p.program.Process.Signal(number) }

// Kill kills the program, and so its descendants.
func (p *process) Kill() { p.Signal(syscall.SIGKILL) }

func (p *process) killGroup() { _ = syscall.Kill(-p.guard.Process.Pid, syscall.SIGKILL) }

// startNetwork starts the namespaces in which Pods run.
func (h *Host) startNetwork(addresses runtime.Network) (_ *runtime.Node, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, errStopping
	}
	h.network, err = runtime.Start(addresses)
	return h.network, err
}

// Close kills every program with its descendants, and starts no more.
func (h *Host) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	if h.network != nil {
		h.network.Close()
	}
	for p := range h.processes {
		p.killGroup()
	}
	if h.processes != nil {
		killOrphans()
	}
}
