package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/capture"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/printable"
	"dunnage.dev/dunnage/source"
)

// captureFlags are the flags of capture.
type captureFlags struct {
	plainHTTP       bool
	with, groups    []string
	kubeVersion     string
	settle, timeout timeout
}

func (a *app) captureCommand() *cobra.Command {
	f := captureFlags{settle: timeout(capture.DefaultSettle), timeout: timeout(capture.DefaultTimeout)}
	format := choice{value: "yaml"}
	cmd := &cobra.Command{
		Use:   "capture [flags] -- COMMAND...",
		Short: "Print the CRDs that a controller registers",
		Long: `Start a controller against a throw-away control plane, wait until its CRDs have
settled, stop it, and print them. They are marked as seeds: apply creates each if
it is missing, and then leaves it to the controller. The command runs with your
own user's access to this machine, and is not confined.`,
		Example: `  dunnage capture -- ./bin/manager > deploy/crds.yaml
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
	bindPlainHTTP(cmd.Flags(), &f.plainHTTP)
	format.bind(cmd, "output", "o", "a stream of YAML documents, or one v1 List in JSON", "yaml", "json")
	a.conn.bind(cmd)
	cmd.Flags().Lookup("namespace").Usage = "`namespace` of the controller, and of the objects of --with (default \"default\")"
	return cmd
}

func (f *captureFlags) check(cmd *cobra.Command, args []string) error {
	if cmd.Flags().Changed("from-cluster") {
		forRunning := []string{"with", "settle", "timeout", "kube-version", "namespace", "plain-http"}
		if len(args) > 0 || slices.ContainsFunc(forRunning, cmd.Flags().Changed) {
			return usagef("--from-cluster takes no COMMAND, and none of the flags for running one")
		}
		if len(f.groups) == 0 || slices.Contains(f.groups, "") {
			return usagef("--from-cluster needs an API group, such as example.com")
		}
		return nil
	}
	if len(args) == 0 || cmd.ArgsLenAtDash() != 0 {
		return usagef("give the controller's command after --, or name a group with --from-cluster")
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

func (a *app) capture(ctx context.Context, f captureFlags, command []string) ([]bundle.Object, error) {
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
		Command: command, Namespace: cmp.Or(a.conn.overrides.Context.Namespace, "default"), KubeVersion: f.kubeVersion,
		Settle: time.Duration(f.settle), Timeout: time.Duration(f.timeout),
		OnProgress: func(state string) { a.progress.Update("capture", "capture", state) },
	}
	if err := checkNamespace(options.Namespace); err != nil {
		return nil, err
	}
	if len(f.with) > 0 {
		b, err := a.load(ctx, f.with, source.Options{
			Release: "capture", Namespace: options.Namespace, KubeVersion: f.kubeVersion, PlainHTTP: f.plainHTTP,
		})
		if err != nil {
			return nil, err
		}
		objects, findings := planner.Render(b, options.Namespace)
		if findings.Refused() {
			return nil, exit(exitRefused, findings, refusal(findings))
		}
		options.With = objects
	}
	a.progress.Begin("Capturing", 0)
	return capture.Run(ctx, options)
}
