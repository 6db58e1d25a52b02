package runtime

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// initProcess is process 1 of a container. It stays, because probes have to be started in the container's
// user namespace, and a Go program cannot enter one.
type initProcess struct {
	env []string
	// confined is the thread that starts the container's processes. It has only the powers that they get.
	confined *thread

	mu       sync.Mutex
	main     int               // The first process that was started.
	running  map[int]chan Exit // By process ID.
	exceeded Exit              // The bounds that the container has passed.
}

func runInit(parent *link) error {
	if err := unix.CloseRange(parentFD, math.MaxInt32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return err
	}
	p := &initProcess{confined: newThread(), running: map[int]chan Exit{}}
	p.handleSignals()
	parent.serve(func(r request, caller *link, fds []int) error {
		switch {
		case r.Setup != nil:
			if err := p.setUp(*r.Setup); err != nil {
				return err
			}
			return caller.send(reply{})
		case r.Run != nil && len(fds) == 1:
			return p.run(r.Run, caller, fds[0])
		}
		return errUnexpected
	})
	return nil
}

func (p *initProcess) setUp(spec Spec) error {
	// If the machine runs out of memory, the kernel is to kill containers first.
	if err := os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0); err != nil {
		return err
	}
	// The container's processes have this one's user. This keeps them from tracing it, or opening its files through /proc.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	if !spec.Trusted {
		unix.Umask(0o022)
	}
	if err := buildRoot(spec); err != nil {
		return err
	}
	p.env = spec.Env
	for _, variable := range spec.Env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			if err := os.Setenv("PATH", path); err != nil {
				return err
			}
		}
	}
	if err := p.confined.do(dropCapabilities); err != nil || spec.Trusted {
		return err
	}
	if err := errors.Join(p.confined.do(filterSystemCalls), setLimits()); err != nil {
		return err
	}
	go p.enforceBounds(spec.Memory)
	return nil
}

// run starts a process, passes the caller's signals to it, and kills it once the caller has gone.
func (p *initProcess) run(argv []string, caller *link, output int) error {
	var pid int
	ended := make(chan Exit, 1)
	err := p.confined.do(func() (err error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if pid, err = p.start(argv, output); err != nil {
			return err
		}
		if p.main == 0 {
			p.main = pid
		}
		p.running[pid] = ended
		return nil
	})
	closeAll(output)
	if err != nil {
		return err
	}
	go func() {
		defer p.signal(pid, unix.SIGKILL)
		for {
			var number syscall.Signal
			if _, err := caller.receive(&number); err != nil {
				return
			}
			p.signal(pid, number)
		}
	}()
	return errors.Join(caller.send(reply{}), caller.send(reply{Exit: <-ended}))
}

func (p *initProcess) start(argv []string, output int) (pid int, err error) {
	program, err := exec.LookPath(argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return 0, err
	}
	input, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer func() { _ = input.Close() }()
	pid, err = syscall.ForkExec(program, argv, &syscall.ProcAttr{
		Env: p.env, Files: []uintptr{input.Fd(), uintptr(output), uintptr(output)}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return 0, fmt.Errorf("exec %s: %w", program, err)
	}
	return pid, nil
}

func (p *initProcess) signal(pid int, number syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running[pid] != nil {
		_ = unix.Kill(pid, number)
	}
}

// handleSignals collects every process that ends, orphans too. It passes other signals on to the main process, which a
// script such as "kill -HUP 1" takes for process 1.
func (p *initProcess) handleSignals() {
	children, others := make(chan os.Signal, 1), make(chan os.Signal, 8)
	signal.Notify(children, unix.SIGCHLD)
	signal.Notify(others, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2)
	go func() {
		for {
			select {
			case <-children:
				p.reap()
			case number := <-others:
				p.mu.Lock()
				main := p.main
				p.mu.Unlock()
				p.signal(main, number.(syscall.Signal))
			}
		}
	}()
}

func (p *initProcess) reap() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
		if err != nil || pid == 0 {
			return
		}
		ended := p.running[pid]
		if ended == nil {
			continue
		}
		exit := p.exceeded
		exit.Code = status.ExitStatus()
		if status.Signaled() {
			exit.Code = 128 + int(status.Signal())
		}
		delete(p.running, pid)
		ended <- exit
	}
}
