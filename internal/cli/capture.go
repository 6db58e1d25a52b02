package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/capture"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/printable"
	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/source"
)

// captureFlags are the flags of capture.
type captureFlags struct {
	sources         sourceFlags
	images          pullFlags
	with, groups    []string
	kubeVersion     string
	settle, timeout timeout
}

func (a *app) captureCommand() *cobra.Command {
	f := captureFlags{settle: timeout(capture.DefaultSettle), timeout: timeout(capture.DefaultTimeout)}
	format := choice{value: "yaml"}
	cmd := &cobra.Command{
		Use:   "capture [flags] {--pull SOURCE... | -- COMMAND...}",
		Short: "Print the CRDs that a controller registers",
		Long: `Start a controller against a throw-away control plane, wait until its CRDs have
settled, stop it, and print them. They are marked as seeds: apply creates each if
it is missing, and then leaves it to the controller.

With --pull, the controller is the workloads of a bundle, run from their own
images. A COMMAND runs with your own user's access to this machine.`,
		Example: `  dunnage capture --pull ./deploy > crds.yaml
  dunnage capture -- ./bin/manager > deploy/crds.yaml
  dunnage capture --with config/crd --with samples/toolkit.yaml -- go run ./cmd
  dunnage capture --from-cluster upgrade.example.com --context staging`,
		Args: func(cmd *cobra.Command, args []string) error { return f.check(cmd, args) },
		RunE: func(cmd *cobra.Command, args []string) error {
			crds, err := a.capture(cmd.Context(), f, args)
			if err != nil {
				return err
			}
			a.progress.End()
			a.progress.Print(report.Failure{Findings: a.warnings})
			a.warnings = nil
			if format.value == "json" {
				return report.List(a.Out, crds)
			}
			return printable.YAML(a.Out, crds)
		},
	}
	cmd.Flags().StringArrayVar(&f.with, "with", nil, "create the objects of this `source` for the controller to find; repeatable")
	cmd.Flags().StringSliceVar(&f.groups, "from-cluster", nil, "run nothing, and read the CRDs of this API `group` from a cluster; repeatable")
	cmd.Flags().Var(&f.settle, "settle", "how long the CRDs must stay as they are")
	cmd.Flags().Var(&f.timeout, "timeout", "longest time for the CRDs to settle")
	cmd.Flags().StringVar(&f.kubeVersion, "kube-version", "", "Kubernetes `version` to emulate, such as 1.34 (default: the newest)")
	f.images.bind(cmd)
	f.sources.bind(cmd)
	format.bind(cmd, "output", "o", "a stream of YAML documents, or one v1 List in JSON", "yaml", "json")
	a.conn.bind(cmd)
	cmd.Flags().Lookup("namespace").Usage = "`namespace` of the controller, and of the objects of --with (default \"default\")"
	return cmd
}

func (f *captureFlags) check(cmd *cobra.Command, args []string) error {
	pulls := sandbox.Pull(f.images.pull).Any()
	var forBundle string
	flagsIn(cmd, sourceSection).VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != remedy.PlainHTTP {
			forBundle = flag.Name
		}
	})
	if forBundle != "" && !pulls {
		return usagef("--%s needs --pull SOURCE", forBundle)
	}
	if cmd.Flags().Changed("from-cluster") {
		forRunning := []string{"with", "settle", "timeout", "kube-version", "namespace", "plain-http", "pull", "image-from"}
		if len(args) > 0 || slices.ContainsFunc(forRunning, cmd.Flags().Changed) {
			return usagef("--from-cluster takes no COMMAND, and none of the flags for running one")
		}
		if len(f.groups) == 0 || slices.Contains(f.groups, "") {
			return usagef("--from-cluster needs an API group, such as example.com")
		}
		return nil
	}
	hasSources, hasCommand := len(args) > 0 && cmd.ArgsLenAtDash() < 0, len(args) > 0 && cmd.ArgsLenAtDash() == 0
	if pulls && !hasSources {
		return usagef("--pull takes the SOURCE of the controller's bundle, and no COMMAND")
	}
	if !pulls && !hasCommand {
		return usagef("give --pull and the controller's bundle, or its command after --, or name a group with --from-cluster")
	}
	return noConnection(cmd, "--from-cluster")
}

// noConnection refuses the connection flags in a command that reads no cluster without the flag needed, so that nobody
// thinks that they had an effect.
func noConnection(cmd *cobra.Command, needed string) error {
	if name := connectionFlag(cmd); name != "" {
		return usagef("--%s needs %s; without it, no cluster is read", name, needed)
	}
	return nil
}

func (a *app) capture(ctx context.Context, f captureFlags, args []string) ([]bundle.Object, error) {
	if len(f.groups) > 0 {
		if err := a.conn.open(); err != nil {
			return nil, err
		}
		c, err := kube.New(a.conn.config)
		if err != nil {
			return nil, err
		}
		return capture.FromCluster(ctx, c, f.groups)
	}
	options := capture.Options{
		Namespace: cmp.Or(a.conn.overrides.Context.Namespace, "default"), Sandbox: sandbox.Options{KubeVersion: f.kubeVersion},
		Settle: time.Duration(f.settle), Timeout: time.Duration(f.timeout),
		OnProgress: func(state string) { a.progress.Update("capture", "capture", state) },
	}
	if err := checkNamespace(options.Namespace); err != nil {
		return nil, err
	}
	loading := f.sources.options
	loading.Release, loading.Namespace, loading.KubeVersion = "capture", options.Namespace, f.kubeVersion
	release, err := a.pullImages(f.images, loading.PlainHTTP, &options.Sandbox)
	if err != nil {
		return nil, err
	}
	defer release()
	if !options.Sandbox.Pull.Any() {
		options.Command = args
	} else if options.Bundle, err = a.loadObjects(ctx, args, loading); err != nil {
		return nil, err
	}
	if len(f.with) > 0 {
		loading.Chart, loading.WatchNamespaces = source.ChartOptions{}, nil
		loading.PatchFiles, loading.PostRenderer = nil, nil
		ofBundle := a.warnings
		if options.With, err = a.loadObjects(ctx, f.with, loading); err != nil {
			return nil, err
		}
		a.warnings = append(ofBundle, a.warnings...)
	}
	a.progress.Begin("Capturing", 0)
	return capture.Run(ctx, options)
}

// loadObjects loads sources with no cluster to ask, and merges their duplicates.
func (a *app) loadObjects(ctx context.Context, locations []string, options source.Options) ([]bundle.Object, error) {
	b, err := a.load(ctx, locations, options)
	if err != nil {
		return nil, err
	}
	objects, findings := planner.Render(b, options.Namespace)
	if findings.Refused() {
		return nil, exit(exitRefused, findings, refusal(findings))
	}
	return objects, nil
}
