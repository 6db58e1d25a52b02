//go:build unix

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/kubeconfig"
)

// plane is a new sandbox, and a folder that is the home of the tools that are run against it.
type plane struct {
	*kube.Cluster
	dir string
}

// inSandbox calls measure with a sandbox that the tools reach with an added round trip.
func (b *bench) inSandbox(ctx context.Context, roundTrip time.Duration, measure func(*plane) error) error {
	dir, err := os.MkdirTemp("", "dunnage-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	p := &plane{dir: dir}
	admin, stop, err := startSandbox(ctx, b.dunnage, filepath.Join(dir, "admin.kubeconfig"))
	if err != nil {
		return err
	}
	defer stop()
	if p.Cluster, err = kube.New(admin); err != nil {
		return err
	}
	user, err := p.countedUser(ctx, admin)
	if err != nil {
		return fmt.Errorf("set up the account: %w", err)
	}
	if roundTrip > 0 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer listener.Close()
		go relay(listener, strings.TrimPrefix(admin.Host, "https://"), roundTrip)
		user.Host = "https://" + listener.Addr().String()
	}
	data, err := kubeconfig.Encode(user, "default")
	if err == nil {
		err = p.write("kubeconfig", string(data))
	}
	if err != nil {
		return err
	}
	return measure(p)
}

func startSandbox(ctx context.Context, dunnage, path string) (config *rest.Config, stop func(), err error) {
	var log bytes.Buffer
	cmd := exec.Command(dunnage, "sandbox", "--write-kubeconfig", path)
	cmd.Stderr = &log
	if err := cmd.Start(); err != nil {
		return nil, nil, err
	}
	running, ended := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() { done <- cmd.Wait(); ended() }()
	stop = func() {
		_ = cmd.Process.Signal(os.Interrupt) // It may have ended.
		<-done
	}
	err = await(running, func(context.Context) (bool, error) {
		_, err := os.Stat(path)
		return !errors.Is(err, os.ErrNotExist), nil
	})
	if err == nil {
		config, err = clientcmd.BuildConfigFromFlags("", path)
	}
	if err != nil {
		stop()
		return nil, nil, fmt.Errorf("start a sandbox: %w\n%s", err, &log)
	}
	return config, stop, nil
}

func await(ctx context.Context, done wait.ConditionWithContextFunc) error {
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 10*time.Minute, true, done)
}

func (p *plane) write(name, text string) error {
	path := filepath.Join(p.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o600)
}

// run measures commands that together are one step, and returns what they print.
func (p *plane) run(ctx context.Context, commands ...[]string) (c cost, printed string, _ error) {
	before, err := p.requests(ctx)
	if err != nil {
		return c, "", err
	}
	if c, printed, err = p.measure(ctx, commands...); err != nil {
		return c, "", err
	}
	after, err := p.requests(ctx)
	c.requests = after - before
	return c, printed, err
}

// measure is run for commands that use no cluster of the benchmark's.
func (p *plane) measure(ctx context.Context, commands ...[]string) (c cost, printed string, _ error) {
	var output bytes.Buffer
	for _, args := range commands {
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		// Nothing else is passed on: other variables could point a tool at a real cluster.
		cmd.Env = []string{
			"KUBECONFIG=" + filepath.Join(p.dir, "kubeconfig"), "HOME=" + p.dir, "TMPDIR=" + os.TempDir(), "PATH=" + os.Getenv("PATH"),
		}
		cmd.Dir, cmd.Stdout, cmd.Stderr = p.dir, &output, &output
		forgetPeak()
		start := time.Now()
		if err := cmd.Run(); err != nil {
			return c, "", fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, output.Bytes()[max(0, output.Len()-2000):])
		}
		c.add(time.Since(start), cmd.ProcessState)
	}
	return c, output.String(), nil
}
