//go:build !nosandbox && unix

package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"dunnage.dev/dunnage/internal/sandbox/plane"
	"dunnage.dev/dunnage/internal/sandbox/pull"
	"dunnage.dev/dunnage/internal/sandbox/runtime"
	"dunnage.dev/dunnage/internal/sandbox/wire"
)

// Available reports whether this build has the control plane.
const Available = true

// stopTimeout is how long the control plane may take to clean up before it is killed.
const stopTimeout = 5 * time.Second

// Child runs the control plane or a part of its container runtime, and exits, if this process was started as one.
// Otherwise it returns. Call it first in main and in TestMain.
func Child() {
	runtime.Child()
	if os.Getenv(wire.PlaneVariable) != "" {
		os.Exit(plane.Main())
	}
}

// Start returns a control plane that is ready for use. The context bounds only
// the start: the sandbox lives until Stop, or until this process ends.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	if os.Getenv(wire.PlaneVariable) != "" {
		return nil, errors.New("start the sandbox: this program does not call sandbox.Child first")
	}
	request, err := newRequest(options)
	if err != nil {
		return nil, err
	}
	if err := checkConfinement(request); err != nil {
		return nil, err
	}
	if request.Dir, err = privateDir(); err != nil {
		return nil, fmt.Errorf("start the sandbox: %w", err)
	}
	// The control plane removes its files itself, unless it crashes.
	s, err := launch(ctx, request, options.Output, options.Images, func() { plane.Remove(request.Dir) })
	if err != nil {
		return nil, fmt.Errorf("start the sandbox: %w", errors.Join(err, os.RemoveAll(request.Dir)))
	}
	return s, nil
}

// checkConfinement refuses to start what must be confined and cannot be.
func checkConfinement(request wire.Request) error {
	confinesPrograms := len(request.Run) > 0 && request.Confinement == Confined
	if !request.Pull.Any() && !confinesPrograms {
		return nil
	}
	switch err := runtime.Check(); {
	case err == nil:
		return nil
	case request.Pull.Any():
		return fmt.Errorf("--pull runs images only confined, and %w\nOr leave out --pull, and containers are simulated", err)
	default:
		return fmt.Errorf("--run would act on copies of your cluster's objects with your files and credentials, because %w\n"+
			"Or pass --unconfined, if the program changes nothing outside the cluster", err)
	}
}

// Launch starts the child process that a request describes, and calls ended once that process has exited.
// It checks and prepares nothing: a new sandbox needs Start.
func Launch(ctx context.Context, request wire.Request, output io.Writer, ended func()) (*Sandbox, error) {
	return launch(ctx, request, output, nil, ended)
}

func launch(ctx context.Context, request wire.Request, output io.Writer, images pull.Puller, ended func()) (*Sandbox, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	answers, answer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = answers.Close() }()

	var log tail
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), wire.PlaneVariable+"=1")
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = output, &log, []*os.File{answer}
	// A session of its own keeps the terminal's signals away, so that the
	// parent still has a cluster while it handles Ctrl-C.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stopPulls := func() {}
	lifeline, err := cmd.StdinPipe()
	if err == nil && images != nil && request.Pull.Any() {
		var connection *os.File
		connection, stopPulls, err = serveImages(images)
		cmd.ExtraFiles = append(cmd.ExtraFiles, connection)
	}
	if err == nil {
		err = cmd.Start()
	}
	for _, file := range cmd.ExtraFiles {
		_ = file.Close()
	}
	if err != nil {
		return nil, err
	}

	s := &Sandbox{request: request, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		stopPulls()
		ended()
		close(s.done)
	}()
	s.stop = sync.OnceFunc(func() {
		_ = lifeline.Close()
		kill := time.AfterFunc(stopTimeout, func() { _ = cmd.Process.Kill() })
		<-s.done
		kill.Stop()
	})

	defer context.AfterFunc(ctx, s.stop)()
	if err = json.NewEncoder(lifeline).Encode(request); err == nil {
		err = json.NewDecoder(answers).Decode(&s.ready)
	}
	switch {
	case ctx.Err() != nil:
		s.Stop()
		return nil, context.Cause(ctx)
	case err != nil:
		s.Stop()
		return nil, fmt.Errorf("the control plane ended (%s):\n%s", cmd.ProcessState, log)
	}
	return s, nil
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const keep = 4096
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-keep):]
	return len(p), nil
}
