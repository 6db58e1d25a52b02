package node

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"dunnage.dev/dunnage/internal/sandbox/wire"
)

// longestLine is the length at which a line of a program's output is split.
const longestLine = 16 << 10

// Host is the machine on which programs run.
type Host struct {
	Request wire.Request
	Environ []string  // What programs inherit.
	Output  io.Writer // Gets each line with one Write.

	mu        sync.Mutex
	closed    bool
	processes map[*process]struct{}
	seats     map[string]*seat
}

// process is a program and its descendants.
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
		return nil, errors.New("the sandbox is stopping")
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
	reader, writer, err := os.Pipe()
	if err == nil {
		p.program.Dir, p.program.Env, p.program.Stdout, p.program.Stderr = dir, env, writer, writer
		p.program.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: p.guard.Process.Pid}
		err = p.program.Start()
		_ = writer.Close()
	}
	if err != nil {
		_, _, _ = reader.Close(), p.lifeline.Close(), p.guard.Wait()
		return nil, err
	}
	if h.processes == nil {
		h.processes = map[*process]struct{}{}
	}
	h.processes[p] = struct{}{}
	go h.wait(p, reader, output)
	return p, nil
}

func (h *Host) wait(p *process, reader *os.File, output func(string)) {
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		for lines := bufio.NewReaderSize(reader, longestLine); ; {
			text, _, err := lines.ReadLine()
			if err != nil {
				return
			}
			output(string(text))
		}
	}()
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
	// A descendant that left the group may keep the pipe open for ever.
	select {
	case <-drained:
	case <-time.After(time.Second):
	}
	_ = reader.Close()
	close(p.exited)
}

// stop asks the program to end, and kills it after grace or once abandon is closed.
func (p *process) stop(grace time.Duration, abandon <-chan struct{}) {
	_ = p.program.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-abandon:
	case <-time.After(grace):
	}
	_ = p.program.Process.Kill()
	<-p.exited
}

func (p *process) killGroup() { _ = syscall.Kill(-p.guard.Process.Pid, syscall.SIGKILL) }

func (h *Host) print(prefix, text string) {
	_, _ = fmt.Fprintf(h.Output, "%s: %s\n", prefix, text)
}

// Close kills every program with its descendants, and starts no more.
func (h *Host) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	for p := range h.processes {
		p.killGroup()
	}
	if h.processes != nil {
		killOrphans()
	}
}
