package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/rehearse"
	"dunnage.dev/dunnage/internal/command/stack"
)

func (a *app) stackRehearseCommand() *cobra.Command {
	var f rehearseFlags
	var releases stackFlags
	var from nonEmpty
	var namespace string
	cmd := &cobra.Command{
		Use:   "rehearse FILE",
		Short: "Take a stack through its whole lifecycle in a sandbox",
		Long: `Install a stack in a throw-away control plane, apply it again and expect no
write, then delete it and expect nothing left. With --from, install the old
stack first, and upgrade. If real operators run, report what the new ones do to
the objects that the old ones made. An environment's context is not used.

` + runHelp + "\n\n" + stackHelp,
		Example: `  dunnage stack rehearse stack.yaml -e prod
  dunnage stack rehearse stack.yaml --from old/stack.yaml --pull`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if args[0] == "-" && from == "-" {
				return usagef("only one of FILE and --from can be stdin")
			}
			options := f.options()
			if err := cmp.Or(checkNamespace(namespace), f.like.check(cmd, &a.conn, options)); err != nil {
				return err
			}
			options.Stack = &rehearse.Stack{Loading: releases.loading, Observe: func(p *stack.Plan) stack.Observer {
				return report.NewStackProgress(a.progress, "Rehearsing", p).Observer()
			}}
			if cmd.Flags().Changed("timeout") {
				options.Stack.Timeout = options.Timeout
			}
			if options.Stack.New, err = a.readSelected(args[0], &releases, namespace); err != nil {
				return err
			}
			if from != "" {
				if options.Stack.From, err = a.readSelected(string(from), &releases, namespace); err != nil {
					return err
				}
			}
			if err := a.showFindings(nil); err != nil {
				return err
			}
			f.sources.options.PlainHTTP = releases.loading.PlainHTTP // It also counts for images.
			return a.performRehearsal(cmd, &f, options)
		},
	}
	cmd.Flags().Var(&from, "from", "install the stack of this old `file` first, and upgrade from it")
	bindDefaultNamespace(cmd, &namespace)
	releases.bind(cmd)
	releases.bindLoading(cmd)
	f.bind(cmd)
	f.like.bindJUnit(cmd)
	a.bindOutput(cmd, "markdown")
	return cmd
}

// readSelected reads a stack's file, and leaves out the releases that the selectors do not match.
func (a *app) readSelected(location string, f *stackFlags, namespace string) (*stack.Stack, error) {
	file, err := a.readStack(location, string(f.environment), namespace)
	if err != nil {
		return nil, err
	}
	return file.Select(f.selectors)
}
