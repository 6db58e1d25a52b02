package cli

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/plan"
)

func (a *app) testCommand() *cobra.Command {
	var filters []string
	var limit timeout
	var logs bool
	cmd := &cobra.Command{
		Use:   "test RELEASE",
		Short: "Run the test hooks of a release's chart",
		Long: `Run the hooks of the latest revision that have "helm.sh/hook: test", one at a
time by weight and name, and print their logs. The first that fails stops the
run, and the exit code is then 1. There is no prompt, and no new revision.`,
		Example: `  dunnage test shop -n shop
  dunnage test shop -n shop --filter '!name=shop-load-test' --timeout 10m`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := testOptions(filters)
			if err != nil {
				return err
			}
			client, err := a.conn.client()
			if err != nil {
				return err
			}
			walk := report.RunProgress{Progress: a.progress, Title: "Testing"}
			options.Timeout, options.ShowSecrets = time.Duration(limit), a.showSecrets
			options.OnEvent = func(e plan.Event) {
				if e.Type == plan.EventWalking {
					a.startWriting()
				}
				walk.Event(e)
			}
			release := a.conn.release(args[0])
			result, testErr := client.Test(cmd.Context(), release, options)
			for i := range result.Tests {
				if !logs {
					result.Tests[i].Logs = nil
				}
			}
			d := report.Tests{Cluster: a.conn.cluster, Release: release, TestResult: *result}
			switch {
			case testErr == nil:
				return a.print(d)
			case errors.Is(testErr, dunnage.ErrRefused):
				d.Error = refusal(result.Findings) + "\nNo test has run."
			default:
				d.Error = a.explain(cmd.Context(), a.conn.missing(release, testErr))
			}
			_ = a.print(d) // If stdout is broken, the failure still goes to stderr.
			return exit(exitRefused, d.Findings, d.Error)
		},
	}
	cmd.Flags().StringSliceVar(&filters, "filter", nil, "run only the hook `name=NAME`, or leave out !name=NAME; repeatable")
	cmd.Flags().BoolVar(&logs, "logs", true, "print the logs of the tests' Pods")
	cmd.Flags().BoolP("yes", "y", false, "accepted as by the other commands that write; there is no prompt to skip")
	limit.bind(cmd)
	bindShowSecrets(cmd, &a.showSecrets)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}

func testOptions(filters []string) (options dunnage.TestOptions, _ error) {
	for _, filter := range filters {
		attribute, name, _ := strings.Cut(filter, "=")
		switch {
		case name != "" && attribute == "name":
			options.Only = append(options.Only, name)
		case name != "" && attribute == "!name":
			options.Skip = append(options.Skip, name)
		default:
			return options, usagef("%q is not a filter: give name=NAME or !name=NAME", filter)
		}
	}
	return options, nil
}
