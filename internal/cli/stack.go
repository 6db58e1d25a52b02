package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/command/stack/stackfile"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/source/load"
	"dunnage.dev/dunnage/plan"
)

const stackHelp = `FILE is a stack file, or the output of 'helmfile build --embed-values', or - for
stdin. A release that names no namespace gets that of -n.`

func (a *app) stackCommand() *cobra.Command {
	return family(&cobra.Command{
		Use:   "stack",
		Short: "Work on many releases, with one plan and one prompt",
		Long: `Work on the releases of one file, with one plan and one prompt. They are checked
together before the first write, and their order comes from their objects.

` + stackHelp,
		Example: `  dunnage stack apply stack.yaml -e prod
  helmfile build --embed-values | dunnage stack plan -`,
	}, a.stackPlanCommand(), a.stackApplyCommand(), a.stackDeleteCommand(), a.stackForgetCommand(), a.stackStatusCommand(),
		a.stackRenderCommand(), a.stackRehearseCommand())
}

// stackFlags are the flags that say which releases of a stack a command is for, and how their sources are loaded.
type stackFlags struct {
	environment nonEmpty
	name        nonEmpty
	selectors   selectors
	prune       bool
	loading     load.Options
}

func (f *stackFlags) bind(cmd *cobra.Command) {
	cmd.Flags().VarP(&f.environment, "environment", "e", "apply the overrides of the environment with this `name`")
	cmd.Flags().VarP(&f.selectors, "selector", "l",
		"take only the releases with these labels, such as tier=base or name=shop; repeat it to take more")
}

// bindLoading binds the flags of a command that loads the releases' sources.
func (f *stackFlags) bindLoading(cmd *cobra.Command) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	bindVerifyKey(flags, &f.loading.VerifyKey)
	bindPlainHTTP(flags, &f.loading.PlainHTTP)
	addSection(cmd, sourceSection, flags)
}

func (f *stackFlags) bindPrune(cmd *cobra.Command, verb string) {
	cmd.Flags().BoolVar(&f.prune, remedy.Prune, false, "also "+verb+" the releases that have left the file, or are disabled in it")
	f.bindName(cmd)
}

func (f *stackFlags) bindName(cmd *cobra.Command) {
	cmd.Flags().Var(&f.name, "name", "the stack's `name`, in place of the file's; it tells two stacks in one cluster apart")
}

// bindDefaultNamespace binds -n for a command that reads no kubeconfig.
func bindDefaultNamespace(cmd *cobra.Command, namespace *string) {
	cmd.Flags().StringVarP(namespace, "namespace", "n", "default", "`namespace` of a release that names none")
}

// nonEmpty is a flag that refuses "", so that a variable which is not set does not choose the default.
type nonEmpty string

func (n *nonEmpty) String() string { return string(*n) }
func (n *nonEmpty) Type() string   { return "string" }

func (n *nonEmpty) Set(value string) error {
	if value == "" {
		return errors.New("it cannot be empty")
	}
	*n = nonEmpty(value)
	return nil
}

// selectors is the flag --selector.
type selectors []labels.Selector

func (s *selectors) String() string { return "" }
func (s *selectors) Type() string   { return "selector" }

func (s *selectors) Set(value string) error {
	selector, err := labels.Parse(value)
	if err != nil {
		return err
	}
	if selector.Empty() { // "-l $UNSET" must not take every release.
		return errors.New("it cannot be empty")
	}
	*s = append(*s, selector)
	return nil
}

// readStack reads a stack's file, and keeps its warnings for the report.
func (a *app) readStack(location, environment, namespace string) (*stackfile.File, error) {
	if info, err := os.Stat(location); err == nil && info.IsDir() && location != "-" {
		return nil, usagef("%s is a folder: name a stack file, or pipe in the output of 'helmfile build --embed-values' and pass -", location)
	}
	file, findings, err := stackfile.Read(location, stackfile.Options{Stdin: a.In, Environment: environment, Namespace: namespace})
	a.warnings = append(a.warnings, findings...)
	if err == nil && findings.Refused() {
		err = exit(exitRefused, nil, refusal(findings))
	}
	return file, err
}

// openStack reads the kubeconfig and a stack's file, and refuses a context that the stack is not for. It makes no request.
func (a *app) openStack(location string, f *stackFlags) (*stack.Cluster, *stack.Stack, error) {
	if err := a.conn.open(); err != nil {
		return nil, nil, err
	}
	file, err := a.readStack(location, string(f.environment), a.conn.namespace)
	if err != nil {
		return nil, nil, err
	}
	if file.Context != "" && file.Context != a.conn.cluster.Context {
		findings := plan.Findings{{
			Severity: plan.Error, Code: code.WrongContext, Origin: file.ContextOrigin,
			Summary: fmt.Sprintf("the stack is for the context %s, and this run would go to %s", file.Context, a.conn.cluster),
			Hint:    "Choose that context with --context, or another environment with -e",
		}}
		return nil, nil, exit(exitRefused, findings, refusal(findings)+nothingChanged)
	}
	file.Name = cmp.Or(string(f.name), file.Name)
	cluster, err := stack.Connect(a.conn.config)
	return cluster, file.Stack, err
}

func (a *app) stackStatusCommand() *cobra.Command {
	var flags stackFlags
	cmd := &cobra.Command{
		Use:   "status FILE",
		Short: "Show the health of a stack's releases",
		Long: `Show the health of a stack's releases, and their objects that are not ready or
that someone has edited. The exit code is 0 whatever the health, and 1 if a
release is not installed.

` + stackHelp,
		Example: `  dunnage stack status stack.yaml -e prod
  dunnage stack status stack.yaml -o json | jq -r .health`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			cluster, s, err := a.openStack(args[0], &flags)
			if err != nil {
				return err
			}
			releases, err := cluster.Status(cmd.Context(), s, flags.selectors)
			if err != nil {
				return err
			}
			d := report.StackStatus{
				StackHeading: a.stackHeading(cmp.Or(s.Name, s.File), &flags), Health: stack.HealthOf(releases),
				Releases: append([]stack.ReleaseStatus{}, releases...),
			}
			var missing []string
			for _, release := range releases {
				if release.Status == nil && !release.Left {
					missing = append(missing, release.Release.String())
				}
			}
			if len(missing) > 0 {
				d.Error = "not installed: " + strings.Join(missing, ", ")
			}
			if err := a.print(d); err != nil || d.Error == "" {
				return err
			}
			return exit(exitRefused, nil, d.Error)
		},
	}
	flags.bind(cmd)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}

func (a *app) stackHeading(name string, f *stackFlags) report.StackHeading {
	return report.StackHeading{Cluster: a.conn.cluster, Stack: name, Environment: string(f.environment)}
}
