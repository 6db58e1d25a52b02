package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/show"
	"dunnage.dev/dunnage/plan"
)

func (a *app) listCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List releases",
		Example: `  dunnage list -n shop
  dunnage list -A -o json`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := a.conn.client()
			if err != nil {
				return err
			}
			namespace, where := a.conn.searched(all)
			// A record in a newer format is an error, which comes after the releases that can be read.
			releases, listErr := client.List(cmd.Context(), namespace)
			if listErr != nil && len(releases) == 0 {
				return listErr
			}
			if len(releases) == 0 && !a.json() {
				a.progress.Say("No releases in " + where + ".")
			}
			return errors.Join(a.print(report.Releases{Releases: append([]plan.Summary{}, releases...)}), listErr)
		},
	}
	bindAllNamespaces(cmd, &all)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}

func bindAllNamespaces(cmd *cobra.Command, all *bool) {
	cmd.Flags().BoolVarP(all, "all-namespaces", "A", false, "list those of every namespace")
}

// searched returns the namespace to list, which is empty for all of them, and how a message names it.
func (c *connection) searched(all bool) (namespace, words string) {
	if all {
		return "", "any namespace"
	}
	return c.namespace, "namespace " + c.namespace
}

func (a *app) statusCommand() *cobra.Command {
	return a.releaseViewCommand(&cobra.Command{
		Use:   "status RELEASE",
		Short: "Show the health of a release's objects",
		Long:  "Show the health of a release's objects, and which of them someone has edited.\nThe exit code is 0 whatever the health.",
		Example: `  dunnage status shop -n shop
  dunnage status shop -n shop -o json | jq -r .health`,
	}, func(ctx context.Context, client *dunnage.Client, release plan.Release) (report.Document, error) {
		status, err := client.Status(ctx, release)
		return report.Status{Cluster: a.conn.cluster, Status: status}, err
	})
}

func (a *app) historyCommand() *cobra.Command {
	return a.releaseViewCommand(&cobra.Command{
		Use:     "history RELEASE",
		Short:   "List the revisions of a release",
		Example: "  dunnage history shop -n shop",
	}, func(ctx context.Context, _ *dunnage.Client, release plan.Release) (report.Document, error) {
		c, err := a.conn.connect()
		if err != nil {
			return nil, err
		}
		revisions, err := show.History(ctx, c, release)
		return report.History{Release: release, Revisions: revisions}, err
	})
}

// releaseViewCommand completes a command that prints what it reads of one release.
func (a *app) releaseViewCommand(
	cmd *cobra.Command, read func(context.Context, *dunnage.Client, plan.Release) (report.Document, error),
) *cobra.Command {
	cmd.Args = arguments
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := a.conn.client()
		if err != nil {
			return err
		}
		release := a.conn.release(args[0])
		d, err := read(cmd.Context(), client, release)
		if err != nil {
			return a.conn.missing(release, err)
		}
		return a.print(d)
	}
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}
