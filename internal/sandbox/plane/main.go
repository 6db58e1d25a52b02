// Package plane is the child process of a sandbox: etcd, the API server, the
// controllers and the node. It owns its process, and changes process-wide
// state freely.
package plane

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"syscall"

	"k8s.io/klog/v2"

	"dunnage.dev/dunnage/internal/sandbox/node"
	"dunnage.dev/dunnage/internal/sandbox/pull"
	"dunnage.dev/dunnage/internal/sandbox/wire"
)

// Main serves until its standard input closes, which happens however the
// parent ends, and returns an exit code. Nothing is shut down in order: all of
// the state is thrown away.
func Main() int {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func run() error {
	// With the parent gone, a write to its pipes must not end the process
	// before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)

	var request wire.Request
	if err := json.NewDecoder(os.Stdin).Decode(&request); err != nil {
		return fmt.Errorf("%s is set, but no parent process sent a request: %w", wire.PlaneVariable, err)
	}
	if request.Peer == "" {
		defer Remove(request.Dir)
	}
	if err := os.Unsetenv(wire.PlaneVariable); err != nil {
		return err
	}
	host := &node.Host{Request: request, Environ: os.Environ(), Output: os.Stdout}
	defer host.Close()
	if request.Pull.Any() && request.Peer == "" {
		var err error
		if host.Images, err = pull.Connect(); err != nil {
			return err
		}
	}
	if err := prepareProcess(request.Dir); err != nil {
		return err
	}

	ended := make(chan error, 2)
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		ended <- err
	}()
	go func() {
		ready := os.NewFile(3, "ready")
		if request.Peer == "" {
			ended <- serve(host, ready)
		} else {
			ended <- servePeer(request, ready)
		}
	}()
	select {
	case err := <-ended:
		return err
	case <-signals:
		return nil
	}
}

func prepareProcess(dir string) error {
	// Start-up is mostly allocation; serve lowers this again.
	debug.SetGCPercent(400)
	// The API server takes its field manager from the program's name. Its writes must not pass for Dunnage's.
	os.Args[0] = "kube-apiserver"
	// A proxy would be unreachable: the API server's dialer refuses every address outside the sandbox.
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		if err := os.Unsetenv(name); err != nil {
			return err
		}
	}
	flags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(flags)
	if err := flags.Parse([]string{"-logtostderr=false", "-stderrthreshold=ERROR"}); err != nil {
		return err
	}
	klog.SetOutput(io.Discard)
	// Sockets are named relative to here: their paths are limited to about 100 bytes.
	return os.Chdir(dir)
}

// Remove removes a sandbox's directory. It tries again because etcd or a container that has not ended yet may add a file meanwhile.
func Remove(dir string) {
	for range 10 {
		if os.RemoveAll(dir) == nil {
			return
		}
		// A program may have made directories read-only, as Go does with its module cache.
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = os.Chmod(path, 0o700)
			}
			return nil
		})
	}
}
