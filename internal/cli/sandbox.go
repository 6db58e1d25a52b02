package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/sandbox"
)

const runHelp = `By default no image runs: Pods are reported as ready, and webhooks allow
everything. --pull runs the real images, with no Docker, on Linux. --run starts
a local program in place of an image.`

// programs is the flag --run.
type programs []sandbox.Run

func (p *programs) bind(cmd *cobra.Command) {
	cmd.Flags().Var(p, "run", "start a local program for each Pod with this image; repeatable")
}

func (p *programs) String() string { return "" }
func (p *programs) Type() string   { return "IMAGE=COMMAND" }

func (p *programs) Set(value string) error {
	run, err := sandbox.ParseRun(value)
	*p = append(*p, run)
	return err
}

// unconfined is the flag --unconfined.
type unconfined struct{ options *sandbox.Options }

func (u unconfined) String() string {
	return strconv.FormatBool(u.options.Confinement == sandbox.Unconfined)
}
func (u unconfined) Type() string     { return "bool" }
func (u unconfined) IsBoolFlag() bool { return true }

func (u unconfined) Set(value string) error {
	on, err := strconv.ParseBool(value)
	u.options.Confinement = sandbox.OwnNetwork
	if on {
		u.options.Confinement = sandbox.Unconfined
	}
	return err
}

func bindSandbox(cmd *cobra.Command, options *sandbox.Options) {
	(*programs)(&options.Run).bind(cmd)
	const usage = "give the programs of --run your network, files and credentials"
	cmd.Flags().VarPF(unconfined{options}, "unconfined", "", usage).NoOptDefVal = "true"
	cmd.Flags().StringVar(&options.KubeVersion, "kube-version", "", "Kubernetes `version` to emulate, such as 1.34 (default: the newest)")
}

func (a *app) sandboxCommand() *cobra.Command {
	var options sandbox.Options
	var path string
	var withConsole, plainHTTP bool
	var images pullFlags
	cmd := &cobra.Command{
		Use:   "sandbox",
		Short: "Run a throw-away control plane",
		Long: `Run a real Kubernetes control plane on loopback until interrupted. Its objects
and its kubeconfig are deleted when it ends.

` + runHelp,
		Example: `  dunnage sandbox --write-kubeconfig sandbox.kubeconfig --console
  dunnage sandbox --pull --image-from example.com/operator:2=./image.tar
  dunnage sandbox --kube-version 1.34 --run example.com/operator=./bin/manager`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			release, err := a.pullImages(images, plainHTTP, &options)
			if err != nil {
				return err
			}
			defer release()
			absolute, tidy, err := kubeconfigPath(path)
			if err != nil {
				return err
			}
			defer tidy()
			options.Output = &report.Lines{Progress: a.progress}
			return a.serveSandbox(cmd.Context(), options, absolute, withConsole)
		},
	}
	cmd.Flags().StringVar(&path, "write-kubeconfig", "",
		"write the kubeconfig to this `file` once the sandbox is ready (default: a temporary one)")
	cmd.Flags().BoolVar(&withConsole, "console", false, "also serve the sandbox's console, on a free port of loopback")
	bindSandbox(cmd, &options)
	images.bind(cmd)
	bindPlainHTTP(cmd.Flags(), &plainHTTP)
	a.bindOutput(cmd)
	return cmd
}

func (a *app) serveSandbox(ctx context.Context, options sandbox.Options, path string, withConsole bool) error {
	a.progress.Begin("Starting the sandbox", 0)
	s, err := sandbox.Start(ctx, options)
	if err != nil {
		return err
	}
	defer s.Stop()
	if err := keepSandboxOpen(ctx, s, path, withConsole, func(d report.Sandbox) error { return a.print(d) }); err != nil {
		return err
	}
	simulated, err := s.Report(context.WithoutCancel(ctx))
	if err == nil {
		a.progress.Print(report.Simulated(simulated))
	}
	return err
}

// keepSandboxOpen opens a sandbox to the user, announces it, and waits for an interrupt.
func keepSandboxOpen(
	ctx context.Context, s *sandbox.Sandbox, path string, withConsole bool, announce func(report.Sandbox) error,
) (err error) {
	d := report.Sandbox{Server: s.Config().Host, Kubeconfig: path}
	if withConsole {
		if d.Console, d.ConsoleToken, err = sandboxConsole(ctx, s); err != nil {
			return err
		}
	}
	if err := s.WriteKubeconfig(path); err != nil {
		return err
	}
	defer func() {
		// Another sandbox may have written its own kubeconfig to the same path since.
		if sandboxIn(path) == d.Server {
			_ = os.Remove(path)
		}
	}()
	if err := announce(d); err != nil {
		return err
	}
	select {
	case <-s.Done():
		return errors.New("the control plane stopped unexpectedly")
	case <-ctx.Done():
		return nil
	}
}

// kubeconfigPath returns a free place for a sandbox's kubeconfig: the one named, or else one in a folder that tidy removes.
func kubeconfigPath(path string) (absolute string, tidy func(), err error) {
	if path == "" {
		dir, err := os.MkdirTemp("", "dunnage-kubeconfig-")
		if err != nil {
			return "", nil, err
		}
		absolute, err = filepath.Abs(filepath.Join(dir, "config"))
		return absolute, func() { _ = os.Remove(dir) }, err
	}
	if absolute, err = filepath.Abs(path); err == nil {
		err = clearKubeconfig(absolute)
	}
	return absolute, func() {}, err
}

// clearKubeconfig removes the file at path, so that a script can wait for the sandbox's kubeconfig to appear. It refuses
// any file but an empty one, or the kubeconfig of another sandbox.
func clearKubeconfig(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("--write-kubeconfig: %w", err)
		}
		return nil
	case err != nil:
		return fmt.Errorf("--write-kubeconfig: %w", err)
	case !isReplaceable(path, info):
		return fmt.Errorf("%s exists, and is not the kubeconfig of a sandbox\nName another file with --write-kubeconfig", path)
	}
	return os.Remove(path)
}

func isReplaceable(path string, info fs.FileInfo) bool {
	if !info.Mode().IsRegular() {
		return false
	}
	return info.Size() == 0 || sandboxIn(path) != ""
}

// sandboxIn returns the server of a kubeconfig that describes a sandbox and nothing else, or "".
func sandboxIn(path string) string {
	config, err := clientcmd.LoadFromFile(path)
	if err != nil || len(config.Clusters) != 1 || len(config.AuthInfos) != 1 || config.Clusters["sandbox"] == nil {
		return ""
	}
	server := config.Clusters["sandbox"].Server
	if address, err := url.Parse(server); err != nil || !net.ParseIP(address.Hostname()).IsLoopback() {
		return ""
	}
	return server
}
